"""Networks from torchvision, timm and transformers. Each library is imported only where it is needed."""

from typing import Any

from torch import Tensor, nn

from benchmarks import llama
from benchmarks.pytorch.networks.samples import SMALL_LENGTH

TOKEN_INPUTS = ("input_ids", "attention_mask")


class Pick(nn.Module):
    """Calls a network with named inputs, and gives one member of its result."""

    def __init__(self, net: nn.Module, *names: str, member: str = "last_hidden_state") -> None:
        super().__init__()
        self.net, self.names, self.member = net, names, member

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.net(**dict(zip(self.names, inputs, strict=True)))[self.member]


def from_timm(name: str, small: dict[str, object], is_small: bool) -> nn.Module:
    import timm

    return timm.create_model(name, **(small if is_small else {}))


def resnet50(is_small: bool) -> nn.Module:
    from torchvision.models import resnet

    return resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1], width_per_group=8) if is_small else resnet.resnet50()


class ResNetOnBytes(nn.Module):
    """Takes its pictures as a decoder gives them, with a quarter of the bytes."""

    def __init__(self, is_small: bool) -> None:
        super().__init__()
        self.net = resnet50(is_small)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.net(pixels.to(self.net.fc.weight.dtype) / 64 - 2)


def deeplabv3(is_small: bool) -> nn.Module:
    from torchvision.models import segmentation

    return Pick(segmentation.deeplabv3_resnet50(weights_backbone=None), "x", member="out")


def bert(layers: int, width: int, is_small: bool) -> nn.Module:
    from transformers import BertConfig, BertModel

    layers, width = (1, 96) if is_small else (layers, width)
    config = BertConfig(num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width)
    return Pick(BertModel(config, add_pooling_layer=False), *TOKEN_INPUTS)


def gpt2(is_small: bool) -> nn.Module:
    from transformers import GPT2Config, GPT2Model

    small = {"n_layer": 1, "n_embd": 96} if is_small else {}
    return Pick(GPT2Model(GPT2Config(use_cache=False, **small)), *TOKEN_INPUTS)


def t5_encoder(is_small: bool) -> nn.Module:
    from transformers import T5Config, T5EncoderModel

    layers, width = (1, 96) if is_small else (12, 768)
    return Pick(T5EncoderModel(T5Config(d_model=width, d_ff=4 * width, num_layers=layers, num_heads=12)), *TOKEN_INPUTS)


def whisper_encoder(is_small: bool) -> nn.Module:
    from transformers import WhisperConfig, WhisperModel

    layers, width, length = (1, 96, SMALL_LENGTH) if is_small else (12, 768, 1500)
    encoder = {"encoder_layers": layers, "encoder_attention_heads": 12, "encoder_ffn_dim": 4 * width}
    decoder = {"decoder_layers": 1, "decoder_attention_heads": 12}
    config = WhisperConfig(d_model=width, max_source_positions=length, **encoder, **decoder)
    return Pick(WhisperModel(config).encoder, "input_features")


def wav2vec2(is_small: bool) -> nn.Module:
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    small = {"num_hidden_layers": 1, "hidden_size": 96, "conv_dim": [32] * 7} if is_small else {}
    return Pick(Wav2Vec2Model(Wav2Vec2Config(**small)), "input_values")


def llama_config(is_small: bool, use_cache: bool) -> Any:
    from transformers import LlamaConfig

    settings = llama.size_of("llama-1b", is_small).settings()
    return LlamaConfig(max_position_embeddings=8192, use_cache=use_cache, **settings)


def llama_prefill(is_small: bool) -> nn.Module:
    from transformers import LlamaModel

    return Pick(LlamaModel(llama_config(is_small, use_cache=False)), *TOKEN_INPUTS)


class LlamaStep(nn.Module):
    """Llama 1B in FP16 as exporters write it: past keys and values go in, and longer ones come out."""

    def __init__(self, is_small: bool) -> None:
        from transformers import LlamaForCausalLM

        super().__init__()
        self.net = LlamaForCausalLM(llama_config(is_small, use_cache=True)).half()

    def forward(self, token: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        from transformers import DynamicCache

        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.net(input_ids=token, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))
