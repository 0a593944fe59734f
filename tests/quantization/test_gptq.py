"""Rounding that learns from data."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorkiln
from checkpoints import config_of, logits_in_pieces, write_checkpoint

RANDOM = np.random.default_rng(0)
DEPTH = 70
DAMPING = 0.4
WEIGHTS = RANDOM.standard_normal((DEPTH, 45), np.float32)
MIXING = RANDOM.standard_normal((12, DEPTH), np.float32) * RANDOM.uniform(0.2, 3, DEPTH).astype(np.float32)
FLAGS = ["--backend=cpu", "--effort=0", "--quantize-weights=int4"]


def inputs(count):
    """They lie near a space of 12 dimensions."""
    return RANDOM.standard_normal((count, 12), np.float32) @ MIXING + RANDOM.standard_normal((count, DEPTH), "f") / 9


def save(nodes="y = MatMul(x, w)"):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
        graph (float[n, {DEPTH}] x) => (float[n, 45] y) {{ {nodes} }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, "model.onnx")
    return "model.onnx"


def weights_in(engine):
    return engine.run({"x": np.eye(DEPTH, dtype=np.float32)})["y"]


def test_the_weights_are_those_of_the_paper(kiln):
    """The paper goes from the first weight on, with the inverse of the moments."""
    x = inputs(200)
    engine = tensorkiln.build(
        save(),
        backend="cpu",
        quantize_weights="int8",
        settings={"quantize.group": 0},
        calibration=[x],
        shape={"x": "1x70:50x70:70x70"},
    )
    moments = x.T.astype(np.float64) @ x
    energies = np.diag(moments) + DAMPING * np.sort(np.diag(moments))[DEPTH // 2]
    np.fill_diagonal(moments, energies * (1 + DAMPING))
    order = np.argsort(-energies)
    upper = np.linalg.cholesky(np.linalg.inv(moments[np.ix_(order, order)])).T
    low, high = WEIGHTS.min(0), WEIGHTS.max(0)
    scales = (high - low) / 255
    zeros = np.rint(-low / scales)
    expected = WEIGHTS[order].astype(np.float64)
    for k in range(DEPTH):
        rounded = (np.clip(np.rint(expected[k] / scales) + zeros, 0, 255) - zeros) * scales
        expected[k:] -= np.outer(upper[k, k:] / upper[k, k], expected[k] - rounded)
    # A weight that lies on a tie changes the rest of its column.
    assert np.isclose(weights_in(engine)[order], expected, rtol=0, atol=1e-5).all(axis=0).sum() >= 43


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("kind", ["int4", "int8", "fp8"])
def test_unseen_inputs_get_half_the_error(kiln, backend, kind):
    kiln.skip_without(backend)
    np.save("data.npy", inputs(300))
    Path("kiln.toml").write_text('[quantize]\nrounding = "gptq"\n[calibration]\ndata = "data.npy"\n')
    x = inputs(60)

    def error(*flags):
        y = kiln.run(save(), "--backend", backend, "--effort=0", "--quantize-weights", kind, *flags, x=x)["y"]
        return np.linalg.norm(y - x @ WEIGHTS)

    assert error("--config=kiln.toml") < error() / 2


def test_every_profile_gets_the_same_weights_from_an_iterator(kiln):
    x = inputs(64)
    shapes = [{"x": (8, DEPTH)}, {"x": (DEPTH, DEPTH)}]
    keywords = {"backend": "cpu", "effort": 0, "quantize_weights": "int4"}
    both = tensorkiln.build(save(), calibration=iter(np.split(x, 8)), shape=shapes, **keywords)
    np.testing.assert_allclose(both.run({"x": x[:8]})["y"], x[:8] @ weights_in(both), atol=1e-3)


def test_inputs_that_the_data_leaves_at_zero_keep_their_weights(kiln):
    x = inputs(3)
    x[:, :50] = 0
    for data in (x, x * 0):
        engine = tensorkiln.build(save(), backend="cpu", effort=0, quantize_weights="int8", calibration=[data])
        np.testing.assert_allclose(weights_in(engine)[:50], WEIGHTS[:50], rtol=0, atol=np.ptp(WEIGHTS) / 510)


def test_what_the_data_cannot_serve_is_said(kiln):
    np.save("data.npy", inputs(4))
    np.save("nan.npy", inputs(4) * np.nan)
    assert "it needs calibration data" in kiln.error("inspect", save(), *FLAGS, "--set=quantize.rounding=gptq")
    assert "the calibration data makes the tensor" in kiln.error(
        "inspect", save(), *FLAGS, "--calibration-data=nan.npy"
    )
    flags = [*FLAGS, "--calibration-data=data.npy"]
    assert kiln("inspect", save(), *flags).stderr == ""
    assert "has no effect" in kiln("inspect", save(), *flags, "--set=quantize.rounding=nearest").stderr
    branches = """s = ReduceSum<keepdims = 0>(x) c = Cast<to = 9>(s) y = If(c) <
        then_branch = a () => (float[n, 45] p) { p = MatMul(x, w) },
        else_branch = b () => (float[n, 45] q) { r = Relu(x) q = MatMul(r, w) }>"""
    assert "rounded to nearest, as its input lies in a branch" in kiln("inspect", save(branches), *flags).stderr


def test_a_language_model_learns_from_token_ids(kiln):
    config = config_of("llama")
    folder = write_checkpoint("model", config)
    rows = [RANDOM.integers(0, 20, length) for length in (300, 7, 40, 290)]
    mask = np.arange(300) < np.array([[len(row)] for row in rows])
    padded = np.full(mask.shape, 100)
    padded[mask] = np.concatenate(rows)
    np.savez("ids.npz", input_ids=padded, attention_mask=mask)
    kiln("build", folder, "-o", "model.plan", *FLAGS, "--calibration-data=ids.npz")
    tokens = RANDOM.integers(0, 20, 60)

    def logits(**keywords):
        return logits_in_pieces(tensorkiln.build(folder, backend="cpu", effort=0, **keywords), config, tokens, [60])

    learned = logits(quantize_weights="int4", calibration=[row.tolist() for row in rows])
    np.testing.assert_array_equal(logits_in_pieces(tensorkiln.load("model.plan"), config, tokens, [60]), learned)
    assert np.linalg.norm(learned - logits()) < 0.8 * np.linalg.norm(logits(quantize_weights="int4") - logits())
    with pytest.raises(tensorkiln.Error, match="index 101 is out of range"):
        logits(quantize_weights="int4", calibration=[[1, 101]])
    Path("text.txt").write_text("Some words.")
    assert "give text as `calibration` in Python" in kiln.error(
        "inspect", folder, *FLAGS, "--calibration-data=text.txt"
    )
