"""Hugging Face folders as models."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorkiln
from checkpoints import (
    FAMILIES,
    config_of,
    empty_caches,
    logits_in_pieces,
    safetensors_of,
    step_inputs,
    weights_of,
    write_checkpoint,
)
from plain_decoder import plain_logits

TOKENS = np.random.RandomState(1).randint(0, 101, 60)
PIECES = [19, 1, 1, 27, 12]
CONFIG = config_of("llama")
NORM = "model.norm.weight"


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_across_pages_and_windows(kiln, family, backend):
    kiln.skip_without(backend)
    config = config_of(family)
    engine = tensorkiln.build(write_checkpoint("model", config), backend=backend, effort=0)
    expected = plain_logits(config, weights_of(config), TOKENS)
    np.testing.assert_allclose(logits_in_pieces(engine, config, TOKENS, PIECES), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_shards_and_odd_sizes(kiln, dtype):
    config = config_of("qwen2", hidden_size=40, intermediate_size=50, head_dim=6)
    weights = weights_of(config, dtype)
    kiln("build", write_checkpoint("my model é", config, weights, shards=3), "-o", "model.plan", "--backend=cpu")
    actual = logits_in_pieces(tensorkiln.load("model.plan"), config, TOKENS, PIECES)
    np.testing.assert_allclose(actual, plain_logits(config, weights, TOKENS), rtol=0, atol=1e-4)


def test_a_step_has_few_kernels_and_no_copy(kiln):
    steps = kiln.json("inspect", write_checkpoint("model", CONFIG), "--backend=cpu")["profiles"][0]["steps"]
    ops = [step["op"] for step in steps]
    assert "convert" not in ops and ops.count("pointwise") <= 4
    assert [ops.count(op) for op in ("linear", "rotary", "cacheWrite", "pagedAttention")] == [11, 2, 2, 2]


@pytest.mark.parametrize("family", FAMILIES)
def test_fused_products_mean_the_same(kiln, family):
    """The precision brings the fusions, and the CPU runs their expansions in FP32."""
    config = config_of(family)
    folder = write_checkpoint("model", config)
    log = kiln("build", folder, "-o", "a.plan", "--backend=cpu", "--precision=bf16", "-v").stderr
    assert log.count("'gate-into-linear' changed") == 2 and "'norm-into-fused-linear' changed" in log
    expected = plain_logits(config, weights_of(config), TOKENS)
    actual = logits_in_pieces(tensorkiln.load("a.plan"), config, TOKENS, PIECES)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_a_layer_on_a_gpu_is_four_products_and_attention(kiln, architecture):
    kiln.skip_unless_built("cuda")
    flags = ["--backend=cuda", f"--set=cuda.offline={architecture}", "--precision=bf16", "--effort=0"]
    folder = write_checkpoint("model", config_of("llama", head_dim=64))
    steps = kiln.json("inspect", folder, *flags, "--shape=tokens=1")["profiles"][0]["steps"]
    layer = ["fusedLinear", "pagedAttention", "linear", "fusedLinear", "linear"]
    assert [step["op"] for step in steps[-13:]] == [*layer, *layer, "gatherNormalize", "linear", "sample"]


def refusal(kiln, folder="model", *flags):
    return kiln.error("build", folder, "-o", "model.plan", "--backend=cpu", *flags)


def test_a_build_fails_where_the_cache_would_be_copied(kiln):
    error = refusal(kiln, write_checkpoint("model", CONFIG), "--set=disable-tactics=cpu.cacheWrite")
    assert "output 'next_cache.0' cannot update input 'cache.0' in place" in error and "would need a copy" in error


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_experts": 8}, "has the settings [num_experts], which Kiln does not know"),
        ({"final_logit_softcapping": 30.0}, "[final_logit_softcapping]"),
        ({"quantization_config": {"bits": 4}}, "[quantization_config]"),
        ({"auto_map": {"AutoModel": "code.Model"}}, "[auto_map]"),
        ({"model_type": "mamba"}, "'model_type' is \"mamba\"; it must be one of [llama, mistral"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "'architectures' is"),
        ({"rope_scaling": {"type": "yarn", "factor": 4.0}}, "'type' is \"yarn\""),
        ({"rope_scaling": {"type": "linear", "factor": 4.0, "beta": 2}}, "[beta]"),
        ({"rope_interleaved": True}, "'rope_interleaved' is true; it must be false"),
        ({"hidden_act": "relu"}, "'hidden_act' is \"relu\""),
        ({"hidden_size": None}, "'hidden_size' is null; it must be a whole number"),
        ({"num_key_value_heads": 3}, "'num_key_value_heads' is 3"),
        ({"num_hidden_layers": 3}, "lack the tensor 'model.layers.2.input_layernorm.weight'"),
        ({"mlp_bias": False}, "down_proj.bias', for which config.json has no place"),
        ({"intermediate_size": 64}, "has the shape [96, 64], but config.json makes it [64, 64]"),
    ],
)
def test_a_setting_is_refused_by_name(kiln, change, cause):
    assert cause in refusal(kiln, write_checkpoint("model", CONFIG | change, weights_of(CONFIG)))


def lying(**entry):
    return safetensors_of(weights_of(CONFIG), lambda header: header[NORM].update(entry))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: b"", "is cut short: it has 0 bytes"),
        (lambda file: file[:100], "it has 100 bytes, and claims a header of"),
        (lambda file: file[:-1], "is cut short: the tensor 'lm_head.weight' ends at"),
        (lambda file: file + b"more", "its header accounts for"),
        (lambda file: file[:9] + b"\xff" + file[10:], "is not valid JSON"),
        (lambda file: b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (lambda file: (9000).to_bytes(8, "little") + b"[" * 9000, "nests more than"),
        (lambda file: lying(shape=[65]), f"the tensor '{NORM}' of"),
        (lambda file: lying(shape=[2**62, 2**62]), f"the tensor '{NORM}' of"),
        (lambda file: lying(shape=[-64]), "'shape' is [-64]"),
        (lambda file: lying(data_offsets=[0, 128]), "'data_offsets' is"),
        (lambda file: lying(dtype="I16"), f"'{NORM}' is I16; it must be F32, F16 or BF16"),
    ],
)
def test_damaged_weights(kiln, damage, cause):
    path = write_checkpoint("model", CONFIG) / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refusal(kiln)


def test_missing_files(kiln):
    folder = write_checkpoint("model", CONFIG, shards=2)
    (folder / "model-00002-of-00002.safetensors").rename("elsewhere.safetensors")
    assert "the shard 'model-00002-of-00002.safetensors' is missing" in refusal(kiln)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {NORM: "../elsewhere.safetensors"}}))
    assert "the name of a file in the same folder" in refusal(kiln)
    index.unlink()
    assert "has neither model.safetensors nor" in refusal(kiln)
    assert "is a folder with no config.json" in refusal(kiln, ".")


def test_a_plan_never_replaces_the_weights(kiln):
    weights = write_checkpoint("model", CONFIG) / "model.safetensors"
    before = weights.read_bytes()
    assert str(weights) in kiln.error("build", "model", "-o", weights, status=2)
    assert Path(weights).read_bytes() == before


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_an_index_out_of_range_fails_the_step(kiln, backend):
    kiln.skip_without(backend)
    engine = tensorkiln.build(write_checkpoint("model", CONFIG), backend=backend, effort=0)
    for name, number, cause in [
        ("tokens", 101, "index 101 is out of range"),
        ("slots", 32, "a slot is past the end"),
        ("pages", 2, "page is out of range"),
        ("positions", 32, "position or page is out of range"),
        ("sequences", 3, "sequence, position or page"),
    ]:
        inputs = step_inputs([1, 2, 3], 0, [0, 1]) | empty_caches(CONFIG, 2, fill=0)
        inputs[name].flat[0] = number
        with pytest.raises(tensorkiln.Error, match=cause):
            engine.run(inputs)
