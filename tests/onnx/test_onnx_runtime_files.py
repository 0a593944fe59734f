"""The operators that ONNX Runtime's optimiser and quantisers save, judged by ONNX Runtime."""

import math

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorkiln
from onnxruntime import quantization

RANDOM = np.random.default_rng(0)


def codes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


NETWORK = """(float[2, 3, 8, 8] x) => (float[2, 5] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w, b) l = LeakyRelu<alpha = 0.2>(a) c = Conv(l, v) s = Sigmoid(c) m = Mul(c, s)
    r = Add(m, l) p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(r) q = MaxPool<kernel_shape = [5, 5]>(l)
    j = Concat<axis = 1>(p, q) g = GlobalAveragePool(j) f = Flatten(g) e = Gemm<transB = 1>(f, u, d) y = Tanh(e) }"""


@pytest.fixture
def network(model, floats):
    weights = {
        "w": floats(4, 3, 3, 3) / 4,
        "b": floats(4),
        "v": floats(4, 4, 1, 1),
        "u": floats(5, 8) / 8,
        "d": floats(5),
    }
    return lambda opset: model(NETWORK, opset, **weights)


def operators_of(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def test_an_optimised_network(network, floats, matches_onnx_runtime):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = "saved.onnx"
    onnxruntime.InferenceSession(network(18), options)
    assert {"FusedConv", "FusedGemm"} <= operators_of("saved.onnx")
    matches_onnx_runtime("saved.onnx", x=floats(2, 3, 8, 8))


def test_a_network_that_is_saved_for_one_processor_is_refused_with_advice(kiln, model):
    path = model("(float[1, 8, 2, 2] x) => (float[] y) { y = com.microsoft.nchwc.GlobalAveragePool(x) }")
    assert "ORT_ENABLE_EXTENDED" in kiln.error("build", path, "-o", "a.plan")


@pytest.mark.parametrize(
    "attributes", ["transBatchA = 1", "transBatchB = 1, transA = 1", "transBatchA = 1, transBatchB = 1, transB = 1"]
)
def test_a_matmul_with_a_transposed_batch(model, floats, matches_onnx_runtime, attributes):
    node = f"com.microsoft.FusedMatMul<alpha = 0.5, {attributes}>(a, b)"
    path = model(f"(float[3, 3, 3, 3] a, float[3, 3, 3, 3] b) => (float[] y) {{ y = {node} }}")
    matches_onnx_runtime(path, a=floats(3, 3, 3, 3), b=floats(3, 3, 3, 3))


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.samples = [{"x": x}]

    def get_next(self):
        return self.samples.pop() if self.samples else None


@pytest.mark.parametrize(
    ("opset", "form", "activations", "written", "tolerance"),
    [
        (18, "QOperator", "QUInt8", {"QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearSigmoid", "QGemm"}, 0.02),
        (21, "QDQ", "QUInt16", {"QuantizeLinear"}, 2e-4),
        (18, "QDQ", "QInt16", {"QuantizeLinear"}, 2e-4),
    ],
)
def test_a_quantised_network(kiln, network, floats, opset, form, activations, written, tolerance):
    x = floats(2, 3, 8, 8)
    quantization.quantize_static(
        network(opset), "saved.onnx", OneSample(x), quantization.QuantFormat[form], per_channel=True, reduce_range=True,
        activation_type=quantization.QuantType[activations], extra_options={"UseQDQContribOps": opset < 21},
    )  # fmt: skip
    assert written <= operators_of("saved.onnx")
    (expected,) = onnxruntime.InferenceSession("saved.onnx").run(None, {"x": x})
    # A sum that lies between two steps may round either way.
    np.testing.assert_allclose(kiln.run("saved.onnx", x=x)["y"], expected, atol=tolerance)


def test_sixteen_bit_integers_cannot_be_outputs(kiln, model):
    path = model("(float[2] x) => (int16[2] y) { y = QuantizeLinear(x, s, z) }", 21, s=np.float32(1), z=np.int16(0))
    assert "'y' is of type int16" in kiln.error("inspect", path)


def test_a_dynamically_quantised_lstm(model, floats, matches_onnx_runtime):
    node = 'y = LSTM<hidden_size = 4, direction = "bidirectional">(x, w, r, b)'
    weights = {"w": floats(2, 16, 6), "r": floats(2, 16, 4), "b": floats(2, 32)}
    path = model(f"(float[3, 1, 6] x) => (float[3, 2, 1, 4] y) {{ {node} }}", **weights)
    quantization.quantize_dynamic(path, "saved.onnx", per_channel=True, reduce_range=True)
    assert "DynamicQuantizeLSTM" in operators_of("saved.onnx")
    matches_onnx_runtime("saved.onnx", x=floats(3, 1, 6))


NODES = [
    "q, s, z = DynamicQuantizeLinear(x) y = com.microsoft.QAttention<num_heads = 2>(q, w, b, s, ws, lengths, z)",
    "y = com.microsoft.MatMulNBits<K = 40, N = 3, bits = 4, block_size = 16>(x, nibbles, scales)",
    'y = com.microsoft.MatMulNBits<K = 40, N = 3, bits = 4, block_size = 16>(x, nibbles, scales, zeros, "", bias)',
    "y = com.microsoft.MatMulNBits<K = 40, N = 3, bits = 4, block_size = 16>(x, nibbles, scales, scales)",
    "t = com.microsoft.GatherBlockQuantized<block_size = 16>(table, rows, scales) y = Neg(t)",
    "t = com.microsoft.GatherBlockQuantized<block_size = 16>(table, rows, scales, zeros) y = Neg(t)",
]


@pytest.mark.parametrize("nodes", NODES)
def test_operators_on_quantised_weights(model, floats, matches_onnx_runtime, nodes):
    path = model(
        f"(float[2, 3, 40] x) => (float[] y) {{ {nodes} }}",
        w=(floats(40, 24) * 15).astype(np.int8), b=floats(24), ws=np.float32(0.01), lengths=np.int32([3, 2]),
        nibbles=codes(3, 3, 8), scales=floats(3, 3) / 8, zeros=codes(3, 2), bias=floats(3), table=codes(3, 24),
        rows=np.int64([[2, 0], [-1, 1]]),
    )  # fmt: skip
    matches_onnx_runtime(path, x=floats(2, 3, 40))


@pytest.mark.parametrize(
    ("count", "past", "ends", "attributes"),
    [
        (1, 3, [4, 2], "scale = 0.5"),
        (1, 8, [4, 6], "do_rotary = 1"),
        (4, 0, [4, 4], "do_rotary = 1, rotary_interleaved = 1, local_window_size = 2"),
        (2, 3, [5], "softcap = 2.0"),
        (2, 3, [5], "smooth_softmax = 1"),
    ],
)
def test_group_query_attention(model, floats, matches_onnx_runtime, count, past, ends, attributes):
    tables = ", cos, sin" if "rotary" in attributes else ""
    path = model(
        f"""(float[b, n, 128] x, float[b, 2, p, 16] k, float[b, 2, p, 16] v, int32[b] last, int32 total)
            => (float[] y, float[] keys, float[] values) {{
            y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>
                (x, "", "", k, v, last, total{tables}) }}""",
        cos=floats(9, 8), sin=floats(9, 8),
    )  # fmt: skip
    batch = len(ends)
    cache = {name: floats(batch, 2, past, 16) for name in "kv"}
    lengths = {"last": np.int32(ends) - 1, "total": np.array(max(ends), np.int32)}
    matches_onnx_runtime(path, x=floats(batch, count, 128), **cache, **lengths)


@pytest.mark.parametrize("attributes", ["local_window_size = 2", "softcap = 2.0"])
def test_attention_with_sinks(model, floats, matches_onnx_runtime, attributes):
    path = model(
        f"""(float[1, 2, 128] x, float[1, 2, 3, 16] k, float[1, 2, 3, 16] v) => (float[] y) {{
            y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>
                (x, "", "", k, v, last, total, "", "", "", "", sinks) }}""",
        last=np.int32([4]), total=np.int32(5), sinks=np.float32([3, -1, 0.5, 1]),
    )  # fmt: skip
    matches_onnx_runtime(path, x=floats(1, 2, 128), k=floats(1, 2, 3, 16), v=floats(1, 2, 3, 16))


def test_blocks_along_the_axis_that_is_gathered(model, floats, matches_onnx_runtime):
    node = "com.microsoft.GatherBlockQuantized<block_size = 16, quantize_axis = 0>(table, rows, scales, zeros)"
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    table, zeros = (RANDOM.integers(-8, 8, (rows, 6)).astype(int4) for rows in (40, 3))
    path = model(
        f"(int64[2, 2] rows) => (float[] y) {{ y = {node} }}", 21, table=table, zeros=zeros, scales=floats(3, 6)
    )
    matches_onnx_runtime(path, rows=np.int64([[0, 17], [-1, 31]]))


GROUPED = """(float[b, n, 128] x, float[b, 2, p, w] k, float[b, 2, p, w] v, int32[b] last, int32 total)
    => (float[] y, float[] keys, float[] values) {{
    y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1, {}>
        (x, "", "", k, v, last, total, cos, sin{}) }}"""


@pytest.mark.parametrize("capacity", [4, 7])
def test_a_windowed_cache(model, floats, capacity):
    text = GROUPED.format("local_window_size = 4, sliding_window_cache = 1", "")
    path = model(text, cos=floats(40, 8), sin=floats(40, 8))
    engine, session = tensorkiln.build(path, backend="cpu", effort=0), onnxruntime.InferenceSession(path)
    past, total = dict.fromkeys("kv", np.zeros((1, 2, capacity, 16), np.float32)), 0
    for count in (3, 1, 1, 1, 1, 1, 1, 11, 1, 2):
        total += count
        inputs = past | {"x": floats(1, count, 128), "last": np.int32([total - 1]), "total": np.array(total, np.int32)}
        actual, (y, keys, values) = engine.run(inputs), session.run(None, inputs)
        held = total - math.ceil(max(total - capacity, 0) / (capacity - 3)) * (capacity - 3)
        np.testing.assert_allclose(actual["y"], y, atol=1e-5)
        np.testing.assert_allclose(actual["keys"][:, :, :held], keys[:, :, :held], atol=1e-5)
        np.testing.assert_array_equal(actual["values"][:, :, :held], values[:, :, :held])
        past = {"k": actual["keys"], "v": actual["values"]}


def test_normalized_heads_and_a_past_that_is_too_short(kiln, model, floats):
    """ONNX Runtime normalizes on a GPU alone."""
    weights = {"cos": floats(9, 8), "sin": floats(9, 8), "g": floats(16), "h": floats(16)}
    inputs = {name: floats(1, 2, 3, 16) for name in "kv"} | {"last": np.int32([4]), "total": np.array(5, np.int32)}
    heads = floats(1, 2, 8, 16)
    normal = heads / np.sqrt(np.mean(heads**2, -1, keepdims=True) + 0.25)
    normal = np.concatenate([normal[:, :, :4] * weights["g"], normal[:, :, 4:6] * weights["h"], heads[:, :, 6:]], 2)
    session = onnxruntime.InferenceSession(model(GROUPED.format("scale = 0.25", ""), **weights))
    expected = session.run(None, inputs | {"x": normal.reshape(1, 2, 128)})
    path = model(GROUPED.format("qk_norm_epsilon = 0.25", ', "", "", "", "", "", g, h'), **weights)
    engine = tensorkiln.build(path, backend="cpu", effort=0)
    inputs["x"] = heads.reshape(1, 2, 128)
    for actual, wanted in zip(engine.run(inputs).values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-5)
    with pytest.raises(tensorkiln.Error, match="past the end of the cache"):
        engine.run(inputs | {"last": np.int32([5]), "total": np.array(6, np.int32)})


def test_the_operators_of_a_diffusion_model(kiln, model, floats):
    """ONNX Runtime runs most of them on a GPU alone."""
    weights = {"g": floats(8), "b": floats(8), "skip": floats(2, 8), "w": floats(8, 1, 1, 8), "shape": [2, 6, 1, 2, 2]}
    path = model(
        """(float[2, 3, 2, 8] x) => (float[] n, float[] sum, float[] c, float[] gated, float[] y) {
            n, sum = com.microsoft.SkipGroupNorm<activation = 1, groups = 2>(x, g, b, skip, g)
            c = com.microsoft.NhwcConv(x, w, b)
            gated = com.microsoft.BiasSplitGelu(x, b)
            packed = Reshape(gated, shape)
            y = com.microsoft.MultiHeadAttention<num_heads = 1>(q, packed) }""",
        **weights, q=np.zeros((2, 1, 2), "f"),
    )  # fmt: skip
    x = floats(2, 3, 2, 8)
    out = kiln.run(path, x=x)
    total = x + weights["skip"][:, None, None] + weights["g"]
    groups = total.reshape(2, 6, 2, 4)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    normal = normal.reshape(x.shape) * weights["g"] + weights["b"]
    linear, gate = np.split(x + weights["b"], 2, -1)
    gated = linear * gate * (1 + np.vectorize(math.erf)(gate / 2**0.5)) / 2
    expected = {
        "sum": total, "n": normal / (1 + np.exp(-normal)), "c": x @ weights["w"][:, 0, 0].T + weights["b"],
        "gated": gated, "y": gated.reshape(2, 6, 4)[..., 2:].mean(1, keepdims=True),
    }  # fmt: skip
    for name, value in expected.items():
        np.testing.assert_allclose(out[name], value, atol=1e-5, err_msg=name)
