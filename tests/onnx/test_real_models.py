"""Whole networks with dynamic axes, against ONNX Runtime on the CPU.

KILN_TEST_DOWNLOADS=1 fetches the trained ones. KILN_TEST_TORCH=1 adds those that PyTorch has to export, which
need torch, torchvision, timm and transformers.
"""

import numpy as np
import onnxruntime
import pytest
from gates import needs
from huggingface_hub import hf_hub_download

needs_downloads = needs("KILN_TEST_DOWNLOADS")
needs_torch = needs("KILN_TEST_TORCH")


@pytest.fixture
def engine(kiln):
    """Builds one plan, and gives a function that runs it beside ONNX Runtime."""

    def build(path, *shapes, tolerance=1e-4):
        flags = [word for shape in shapes for word in ("--shape", shape)]
        kiln("build", path, "-o", "model.plan", "--backend", "cpu", "--effort", "0", *flags)
        peer = onnxruntime.InferenceSession(path)

        def run(**inputs):
            actual = kiln.run("model.plan", "--backend", "cpu", **inputs)
            for output, expected in zip(peer.get_outputs(), peer.run(None, inputs), strict=True):
                assert actual[output.name].shape == expected.shape
                assert np.linalg.norm(actual[output.name] - expected) <= tolerance * np.linalg.norm(expected)
            return actual

        return run

    return build


def export(network, call, inputs, axes, dynamo=True, outputs=None):
    """`call(network, *tensors)` as model.onnx. `axes` has each input's dynamic axes, by name."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, *tensors):
            return call(self.network, *tensors)

    names = list(inputs)
    dynamic = {"dynamic_shapes": (tuple(axes),)} if dynamo else {"dynamic_axes": dict(zip(names, axes, strict=True))}
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    with torch.no_grad():
        torch.onnx.export(
            Wrapper().eval(), tensors, "model.onnx", input_names=names, output_names=outputs, dynamo=dynamo, **dynamic
        )
    return "model.onnx"


@needs_downloads
def test_piper_voice_without_noise(engine):
    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    speak = engine(path, "input=1x4:1x20:1x100", tolerance=1e-3)
    letters = [1, 20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17]
    hello_world = [token for letter in letters for token in (letter, 0)] + [2]
    for phonemes in (hello_world, hello_world[:14] + [2]):
        speak(input=np.array([phonemes]), input_lengths=np.array([len(phonemes)]), scales=np.float32([0, 1, 0]))


@needs_downloads
@needs_torch
def test_distilgpt2_generates_with_its_cache(engine):
    import transformers

    def step(network, tokens, *past):
        cache = transformers.DynamicCache()
        for layer in range(6):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = network(tokens, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    def caches(length):
        return {f"past{index}": np.zeros((1, 12, length, 64), np.float32) for index in range(12)}

    network = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    prompt = tokenizer("The kiln has to cool before", return_tensors="pt").input_ids
    outputs = ["logits", *(f"next_{name}" for name in caches(0))]
    path = export(
        network, step, {"tokens": prompt.numpy(), **caches(3)}, [{1: "length"}] + [{2: "seen"}] * 12, outputs=outputs
    )
    run = engine(path, "tokens=1x1:1x1:1x32", "past0=1x12x0x64:1x12x16x64:1x12x64x64")
    tokens, past, generated = prompt.numpy(), caches(0), []
    for _ in range(20):
        results = run(tokens=tokens, **past)
        tokens, past = results["logits"][:, -1:].argmax(2), {name: results[f"next_{name}"] for name in past}
        generated.append(tokens.item())
    assert generated == network.generate(prompt, max_new_tokens=20, do_sample=False)[0, prompt.shape[1] :].tolist()


@needs_downloads
@needs_torch
def test_whisper_encoder(engine):
    import transformers

    tones = np.sin(np.outer([0.1, 0.2], np.arange(32000)) ** 1.1)
    features = transformers.WhisperFeatureExtractor()(
        list(tones), sampling_rate=16000, return_tensors="np"
    ).input_features
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    path = export(encoder, lambda network, x: network(x).last_hidden_state, {"x": features}, [{0: "batch"}])
    run = engine(path, "x=1x80x3000:1x80x3000:2x80x3000")
    run(x=features)
    run(x=features[1:])


SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 99}
PICTURES = ("f", [2, 3, 64, 96], [1, 3, 128, 64], {0: "batch", 2: "height", 3: "width"})
SQUARES = ("f", [2, 3, 224, 224], [3, 3, 224, 224], {0: "batch"})
TOKENS = ("i", [2, 9], [3, 21], {0: "batch", 1: "length"})

# Each has its library, its name there, its settings, and its input: a kind, two shapes and the dynamic axes.
ARCHITECTURES = [
    ("torchvision", "shufflenet_v2_x0_5", {}, PICTURES),
    ("torchvision", "lraspp_mobilenet_v3_large", {"weights_backbone": None}, PICTURES),
    ("torchvision", "r2plus1d_18", {}, ("f", [2, 3, 4, 32, 32], [1, 3, 6, 32, 32], {0: "batch", 2: "frames"})),
    ("timm", "convnextv2_atto", {}, PICTURES),
    ("timm", "swin_tiny_patch4_window7_224", {"embed_dim": 24, "depths": (2, 2, 2, 1)}, SQUARES),
    ("timm", "mobilevit_xxs", {}, SQUARES),
    ("transformers", "llama", {**SMALL, "num_key_value_heads": 2, "use_cache": False}, TOKENS),
    (
        "transformers",
        "t5",
        {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 2, "vocab_size": 99, "use_cache": False},
        TOKENS,
    ),
    (
        "transformers",
        "deberta-v2",
        {**SMALL, "relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_buckets": 8},
        TOKENS,
    ),
    (
        "transformers",
        "wav2vec2",
        {**SMALL, "conv_dim": [16] * 7},
        ("f", [2, 4000], [1, 7001], {0: "batch", 1: "samples"}),
    ),
    ("transformers", "segformer", {"depths": [1] * 4}, PICTURES),
]


def untrained(library, name, settings):
    import timm
    import torch
    import torchvision
    import transformers

    torch.manual_seed(0)
    if library == "transformers":
        return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **settings))
    return (timm.create_model if library == "timm" else torchvision.models.get_model)(name, **settings)


def first_output(network, x):
    result = network(x, decoder_input_ids=x) if type(network).__name__ == "T5Model" else network(x)
    return next(iter(result.values())) if isinstance(result, dict) else result


@needs_torch
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize(
    ("library", "name", "settings", "described"), ARCHITECTURES, ids=[row[1] for row in ARCHITECTURES]
)
def test_architectures(engine, library, name, settings, described, dynamo):
    import torch

    if name == "llama" and not dynamo:
        pytest.skip("the TorchScript exporter lacks aten::diff")
    kind, *shapes, axes = described
    generator = np.random.default_rng(0)
    samples = [
        generator.integers(0, 99, shape) if kind == "i" else generator.standard_normal(shape, np.float32)
        for shape in shapes
    ]
    network = untrained(library, name, settings)
    # Batch norms get real statistics. With their initial ones, the signal fades away.
    torch.optim.swa_utils.update_bn([torch.from_numpy(samples[0])], network)
    path = export(network, first_output, {"x": samples[0]}, [axes], dynamo)
    bounds = [np.min(shapes, 0), shapes[0], np.max(shapes, 0)]
    run = engine(path, "x=" + ":".join("x".join(map(str, bound)) for bound in bounds))
    for sample in samples:
        run(x=sample)


@needs_torch
def test_two_stage_detector(engine):
    settings = {
        "weights_backbone": None,
        "num_classes": 3,
        "min_size": 96,
        "rpn_score_thresh": 0,
        "box_detections_per_img": 5,
    }
    network = untrained("torchvision", "fasterrcnn_mobilenet_v3_large_320_fpn", settings)
    pictures = [np.random.default_rng(0).random(shape, np.float32) for shape in [(3, 90, 120), (3, 140, 100)]]
    path = export(
        network,
        lambda network, x: tuple(network([x])[0].values()),
        {"x": pictures[0]},
        [{1: "height", 2: "width"}],
        False,
    )
    run = engine(path, "x=3x64x64:3x96x96:3x160x160")
    for picture in pictures:
        assert all(len(found) == 5 for found in run(x=picture).values())
