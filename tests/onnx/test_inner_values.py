"""Whatever one operator computes on its way is FP32: in a float16 model, and under --precision fp16."""

import numpy as np
import onnx
import onnx.reference
import pytest
from text_models import build_model

RANDOM = np.random.default_rng(0)


def large(*shape, size=300):
    return size * (1 + RANDOM.random(shape))


def noise(*shape):
    return RANDOM.standard_normal(shape)


IMAGE = large(2, 4, 3, 3)
ROWS = large(4, 16)

# Every input and every right output fits float16, but something between them does not.
OPERATORS = {
    "LRN<size = 3>(x)": {"x": large(4, 4, 2, 2)},
    "LpNormalization(x)": {"x": ROWS},
    "ReduceL2(x)": {"x": ROWS},
    "ReduceLogSum(x)": {"x": ROWS * 100},
    "MeanVarianceNormalization(x)": {"x": IMAGE * 10},
    "LpPool<kernel_shape = [2, 2]>(x)": {"x": IMAGE},
    "Mean(x, x, x)": {"x": ROWS * 100},
    "Celu<alpha = 0.00001>(x)": {"x": ROWS},
    "Gemm<alpha = 0.000001, transB = 1>(x, w)": {"x": ROWS, "w": large(3, 16)},
    "Gemm<alpha = 0.001, transB = 1>(x, x)": {"x": ROWS},
    'Einsum<equation = "ij,kj,kl->il">(x, x, w)': {"x": ROWS, "w": large(4, 2, size=1e-3)},
    "BatchNormalization(x, g, b, m, v)": {
        "x": 1000 + noise(2, 2, 3), "g": np.ones(2), "b": np.zeros(2), "m": np.full(2, 1000.0), "v": np.full(2, 1e-4)
    },
    "NegativeLogLikelihoodLoss(x, t)": {"x": ROWS * 100, "t": np.arange(4)},
    "Attention<softcap = 30.0, scale = 1.0>(x, x, w)": {"x": IMAGE, "w": noise(2, 4, 3, 2)},
    "Det(x)": {"x": np.diag([300.0, 400.0, 1e-3])},
    "AffineGrid(x, s)": {"x": np.eye(2, 3)[None], "s": np.array([1, 1, 1, 40000])},
    "Pow(x, w)": {"x": ROWS, "w": np.float32(1.7003)},
    'RNN<hidden_size = 1, activations = ["Tanh"]>(x, w, r)': {
        "x": np.full((2, 1, 1), 300.0), "w": np.full((1, 1, 1), 300.0), "r": np.full((1, 1, 1), -0.5)
    },
}  # fmt: skip


def graph_of(node, arrays, type):
    """The model, with its float64 arrays in `type`, and its input."""
    arrays = {name: x.astype("e").astype(type) if x.dtype == "d" else x for name, x in arrays.items()}
    x = arrays.pop("x")
    word = {"e": "float16", "f": "float"}[type]
    return build_model(f"({word}{list(x.shape)} x) => ({word}[] y) {{ y = {node} }}", 23, **arrays), x


@pytest.mark.parametrize(
    ("backend", "type", "precision"),
    [("cpu", "e", "fp32"), ("cuda", "e", "fp32"), ("cuda", "e", "fp16"), ("cuda", "f", "fp16")],
)
@pytest.mark.parametrize("node", OPERATORS)
def test_nothing_overflows_inside_an_operator(kiln, node, backend, type, precision):
    kiln.skip_without(backend)
    exact, x = graph_of(node, OPERATORS[node], "f")
    (expected,) = onnx.reference.ReferenceEvaluator(exact).run(None, {"x": x})
    model, x = graph_of(node, OPERATORS[node], type)
    onnx.save(model, "model.onnx")
    y = kiln.run("model.onnx", "--backend", backend, "--precision", precision, "--effort", "0", x=x)["y"]
    assert y.dtype == type
    np.testing.assert_allclose(y, expected, 2e-3, 2e-3 * np.abs(expected).mean())


@pytest.mark.parametrize("way", ["folded", "reference"])
@pytest.mark.parametrize("node", OPERATORS)
def test_nothing_overflows_without_fusion(kiln, node, way):
    exact, x = graph_of(node, OPERATORS[node], "f")
    (expected,) = onnx.reference.ReferenceEvaluator(exact).run(None, {"x": x})
    model, x = graph_of(node, OPERATORS[node], "e")
    if way == "folded":
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, model.graph.input.pop().name))
    onnx.save(model, "model.onnx")
    flags, inputs = ([], {}) if way == "folded" else (["--set=reference=true"], {"x": x})
    y = kiln.run("model.onnx", "--backend=cpu", *flags, **inputs)["y"]
    np.testing.assert_allclose(y, expected, 2e-3, 2e-3 * np.abs(expected).mean())


def test_a_product_of_constants_is_scaled_before_it_is_rounded(kiln):
    arrays = {"x": np.ones((2, 2)), "w": np.full((2, 8), 200.0)}
    model, x = graph_of("Add(p, x) p = Gemm<alpha = 0.001, transB = 1>(w, w)", arrays, "e")
    onnx.save(model, "model.onnx")
    assert kiln.run("model.onnx", "--backend=cpu", x=x)["y"].tolist() == [[321, 321]] * 2


def test_a_sum_of_constants_is_normalized_before_it_is_rounded(kiln):
    arrays = {"x": np.ones((1, 1, 2)), "w": np.array([[[40000.0, 60000.0]]]), "g": np.ones(2)}
    model, x = graph_of("Add(p, x) p = com.microsoft.SkipLayerNormalization(w, w, g)", arrays, "e")
    onnx.save(model, "model.onnx")
    assert kiln.run("model.onnx", "--backend=cpu", x=x)["y"].tolist() == [[[0, 2]]]


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_projections_of_an_attention_operator_do_not_overflow(kiln, backend):
    kiln.skip_without(backend)
    # Queries and keys of 8 * 300 * 300 are equal for all tokens, so each gets the mean of the values, 8 * 300 / 100.
    weights = np.concatenate([np.full((8, 16), 300.0), np.full((8, 8), 0.01)], 1)
    arrays = {"x": np.full((1, 3, 8), 300.0), "w": weights, "b": np.zeros(24)}
    model, x = graph_of("com.microsoft.Attention<num_heads = 2>(x, w, b)", arrays, "e")
    onnx.save(model, "model.onnx")
    np.testing.assert_allclose(kiln.run("model.onnx", "--backend", backend, x=x)["y"], 24, 2e-3)


def steps_on_a_gpu(kiln, nodes, type, **arrays):
    """The op of each step, and the type in which it writes."""
    kiln.skip_unless_built("cuda")
    onnx.save(graph_of(nodes, arrays, type)[0], "model.onnx")
    flags = "--backend=cuda", "--set=cuda.offline=sm_90", "--precision=fp16", "--effort=0"
    steps = kiln.json("inspect", "model.onnx", *flags)["profiles"][0]["steps"]
    return [(step["op"], step["outputs"][0]["type"]) for step in steps if step["op"] != "convert"]


@pytest.mark.parametrize("type", "ef")
def test_only_what_fusion_leaves_is_stored_in_fp32(kiln, type):
    nodes = "Relu(t) c = Conv(x, w, b) n = BatchNormalization(c, v, b, b, v) l = LayerNormalization(n, v, b)"
    arrays = {"x": noise(1, 8, 8, 8), "w": noise(8, 8, 1, 1), "b": noise(8), "v": large(8, size=1)}
    assert steps_on_a_gpu(kiln, nodes + " t = LRN<size = 3>(l)", type, **arrays) == [
        ("conv", "float16"),
        ("normalize", "float16"),
        ("pointwise", "float32"),
        ("pool", "float32"),
        ("pointwise", {"e": "float16", "f": "float32"}[type]),
    ]


def test_a_float16_batch_norm_goes_into_the_weights(kiln):
    arrays = {"x": noise(1, 4, 3, 3), "w": noise(4, 4, 1, 1), "b": noise(4), "v": large(4, size=1)}
    nodes = "BatchNormalization(c, v, b, b, v) c = Conv(x, w, b)"
    model, x = graph_of(nodes, arrays, "e")
    onnx.save(model, "model.onnx")
    log = kiln("inspect", "model.onnx", "--backend=cpu", "--verbose").stderr
    assert log.count("'affine-into-conv'") == 2 and "keep-inner-values" not in log
    expected = kiln.run("model.onnx", "--backend=cpu", "--set=reference=true", x=x)["y"]
    np.testing.assert_allclose(kiln.run("model.onnx", "--backend=cpu", x=x)["y"], expected, 4e-3, 4e-3)
