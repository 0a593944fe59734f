"""Whole networks through torch.compile, with random weights and changing shapes. No node may stay in PyTorch."""

import pytest
from compiling import compiled, device, engines, fresh_compiler, torch  # noqa: F401
from gates import needs

# ruff: noqa: F811

PICTURES = {
    "torchvision": "resnet50 mobilenet_v3_small efficientnet_b0 shufflenet_v2_x0_5 squeezenet1_1 alexnet"
    " regnet_y_400mf",
    "timm": "convnext_atto vit_tiny_patch16_224 swin_tiny_patch4_window7_224 poolformer_s12 ghostnet_050 mixer_s16_224",
}
#: These take pictures of one size, and have keywords that make them small.
ONE_SIZE = {
    "vit_tiny_patch16_224": {"depth": 2},
    "swin_tiny_patch4_window7_224": {"window_size": 4, "depths": (2, 2), "num_heads": (3, 6)},
    "mixer_s16_224": {"num_classes": 0},  # Its head starts as zeros.
}
SIDES = (64, 96, 128)
#: What makes a transformer small, under each name that it goes by.
SMALL = {
    **{"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 99, "pad_token_id": 1},
}
ENCODERS = "bert roberta distilbert albert electra mpnet modernbert deberta-v2"
DECODERS = "gpt2 llama qwen2 qwen3 gemma2 gpt_neox"

pytestmark = [needs("KILN_TEST_TORCH"), pytest.mark.parametrize("mode", ["no_grad", "inference_mode", "autocast"])]


def check(model, calls, mode, device, engines):
    def result_of(function, inputs):
        output = function(**inputs) if isinstance(inputs, dict) else function(inputs)
        return (output if torch.is_tensor(output) else output[0]).float()

    fast = compiled(model)
    for number, inputs in enumerate(calls):
        exact = result_of(model, inputs)
        with torch.autocast(device) if mode == "autocast" else getattr(torch, mode)():
            found, eager = result_of(fast, inputs), result_of(model, inputs)
        assert (found - exact).norm() < max(1e-4 * exact.norm(), 2 * (eager - exact).norm())
        assert len(engines) == min(number + 1, 2)


@pytest.mark.parametrize(
    ("library", "name"), [(key, name) for key, names in PICTURES.items() for name in names.split()]
)
def test_pictures(device, engines, mode, library, name):
    package = pytest.importorskip(library)
    keywords = {"img_size": SIDES[0], **ONE_SIZE[name]} if name in ONE_SIZE else {}
    model = package.create_model(name, **keywords) if library == "timm" else package.models.get_model(name)
    # Random weights need statistics of their own, or every picture gives the same result.
    for norm in (each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        norm.momentum = 1.0
    model.to(device).train()(torch.randn(8, 3, SIDES[0], SIDES[0], device=device))
    sides = SIDES[:1] * 3 if name in ONE_SIZE else SIDES
    calls = [torch.randn(batch, 3, side, side, device=device) for batch, side in zip((2, 3, 4), sides, strict=True)]
    check(model.eval(), calls, mode, device, engines)


@pytest.mark.parametrize("name", [*ENCODERS.split(), *DECODERS.split()])
def test_texts(device, engines, mode, name):
    transformers = pytest.importorskip("transformers")
    kind = transformers.AutoModelForCausalLM if name in DECODERS.split() else transformers.AutoModel
    model, calls = kind.from_config(transformers.AutoConfig.for_model(name, **SMALL)).to(device).eval(), []
    for batch, length in ((2, 9), (3, 17), (5, 6)):
        mask = torch.arange(length, device=device) < length - torch.arange(batch, device=device)[:, None]
        tokens = torch.randint(3, 99, (batch, length), device=device)
        calls.append({"input_ids": tokens, "attention_mask": mask.long()})
    check(model, calls, mode, device, engines)
