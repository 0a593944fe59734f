"""The networks of the benchmarks, at the sizes that people deploy, with seeded random weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import nn

from benchmarks.pytorch.networks import libraries, samples
from benchmarks.pytorch.networks.detector import Detector
from benchmarks.pytorch.networks.recommender import Recommender
from benchmarks.pytorch.networks.recurrent import Recurrent
from benchmarks.pytorch.networks.samples import Inputs
from benchmarks.pytorch.networks.unet import UNet
from benchmarks.pytorch.networks.upscaler import Upscaler

#: The batch from which batch norms take their statistics.
NORM_SAMPLES = 8


@dataclass(frozen=True)
class Network:
    """Both functions take, as their last argument, whether to be small."""

    module: Callable[[bool], nn.Module]
    inputs: Callable[[int, bool], Inputs]
    has_free_batch: bool = False
    #: The axes that an export for any size leaves free, in each input that has them.
    size_axes: dict[int, str] = field(default_factory=dict)


def from_timm(name: str, has_free_batch: bool = False, **small: object) -> Network:
    return Network(partial(libraries.from_timm, name, small), partial(samples.images, 224), has_free_batch)


NETWORKS = {
    "resnet50": Network(libraries.resnet50, partial(samples.images, 224), True, {2: "height", 3: "width"}),
    "resnet50-bytes": Network(libraries.ResNetOnBytes, partial(samples.pixels, 224), True),
    "bert-base": Network(partial(libraries.bert, 12, 768), partial(samples.tokens, 128), True, {1: "length"}),
    "minilm": Network(partial(libraries.bert, 6, 384), partial(samples.tokens, 128), True, {1: "length"}),
    "gpt2": Network(libraries.gpt2, partial(samples.tokens, 512), True),
    "vit-b16": from_timm("vit_base_patch16_224", True, img_size=samples.SMALL_SIDE, depth=1),
    "mobilenetv3": from_timm("mobilenetv3_large_100", True),
    "convnext-tiny": from_timm("convnext_tiny", True, depths=(1, 1, 1, 1)),
    "efficientnet-b0": from_timm("efficientnet_b0"),
    "swin-tiny": from_timm(
        "swin_tiny_patch4_window7_224", img_size=samples.SMALL_SIDE, window_size=4, depths=(2, 2, 1, 1)
    ),
    "densenet121": from_timm("densenet121", block_config=(2, 2, 2, 2)),
    "detector": Network(Detector, partial(samples.images, 640)),
    "deeplabv3": Network(libraries.deeplabv3, partial(samples.images, 512)),
    "edsr": Network(Upscaler, partial(samples.images, 256)),
    "sd-unet": Network(UNet, samples.latents),
    "whisper-small-encoder": Network(libraries.whisper_encoder, samples.spectrograms),
    "wav2vec2-base": Network(libraries.wav2vec2, samples.waveforms),
    "lstm": Network(Recurrent, samples.frames),
    "t5-base-encoder": Network(libraries.t5_encoder, partial(samples.tokens, 512)),
    "llama-1b-prefill": Network(libraries.llama_prefill, partial(samples.tokens, 2048)),
    "llama-1b-step": Network(libraries.LlamaStep, samples.token_and_past, size_axes={2: "past"}),
    "dlrm": Network(Recommender, samples.clicks),
}


@torch.no_grad()
def make(network: Network, batch: int, is_small: bool) -> tuple[nn.Module, Inputs]:
    torch.manual_seed(0)
    net = network.module(is_small).eval()
    for parameter in net.parameters():
        if parameter.dim() == 1:  # Zero biases and unit gains would hide a term that a fusion drops.
            parameter += 0.1 * torch.randn_like(parameter)
    if norms := [module for module in net.modules() if isinstance(module, nn.BatchNorm2d)]:
        for norm in norms:  # With real statistics, activations keep a usual size.
            norm.train().momentum = 1.0
        net(*network.inputs(NORM_SAMPLES, is_small).values())
    return net.eval(), network.inputs(batch, is_small)
