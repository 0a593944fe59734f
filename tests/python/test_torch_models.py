"""Whole networks through torch.compile, with random weights and changing shapes. No node may stay in PyTorch."""

import pytest
from compiling import compiled, device, engines, fresh_compiler, torch  # noqa: F401
from gates import needs

# ruff: noqa: F811

PICTURES = {
    "torchvision": "resnet50 mobilenet_v3_small efficientnet_b0 shufflenet_v2_x0_5 squeezenet1_1 regnet_y_400mf",
    "timm": "convnext_atto vit_tiny_patch16_224 mobilevit_xxs poolformer_s12 levit_128s ghostnet_050",
}
TEXTS = "bert roberta distilbert albert electra mpnet gpt2 llama qwen2 gpt_neox"
#: What makes a transformer small, under each name that it goes by.
SMALL = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 99,
}

pytestmark = needs("KILN_TEST_TORCH")


def check(model, calls, engines, pick=lambda output: output):
    fast = compiled(model)
    for number, inputs in enumerate(calls):
        found, expected = pick(fast(*inputs[0], **inputs[1])), pick(model(*inputs[0], **inputs[1]))
        assert (found - expected).norm() < 1e-4 * expected.norm()
        assert len(engines) == min(number + 1, 2)


@pytest.mark.parametrize(
    ("library", "name"), [(key, name) for key, names in PICTURES.items() for name in names.split()]
)
def test_pictures(device, engines, library, name):
    package = pytest.importorskip(library)
    model = package.create_model(name) if library == "timm" else package.models.get_model(name)
    size = 224 if name.startswith(("vit", "levit")) else 64
    # Random weights need statistics of their own, or every picture gives the same result.
    for _ in range(3):
        model.to(device).train()(torch.randn(2, 3, size, size, device=device))
    check(model.eval(), [([torch.randn(batch, 3, size, size, device=device)], {}) for batch in (2, 3, 5)], engines)


@pytest.mark.parametrize("name", TEXTS.split())
def test_texts(device, engines, name):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(name, **SMALL, intermediate_size=128, use_cache=False)
    model, calls = transformers.AutoModel.from_config(config).to(device).eval(), []
    for batch, length in ((2, 9), (3, 17), (5, 6)):
        mask = torch.arange(length, device=device) < length - torch.arange(batch, device=device)[:, None]
        calls.append(([torch.randint(3, 99, (batch, length), device=device)], {"attention_mask": mask.long()}))
    check(model, calls, engines, lambda output: output.last_hidden_state)
