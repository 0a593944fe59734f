"""What the node suite leaves out: older opsets, rare attributes, and com.microsoft."""

import numpy as np
import onnx
import pytest

IMAGE = "(float[2, 4, 5, 6] x) => (float[] y)"


def ints(*numbers):
    return np.array(numbers, np.int64)


OPSET_NODES = [
    (7, "y = Clip<min = -0.5, max = 0.25>(x)"),
    (7, "y = Pad<pads = [0, 0, 1, -1, 0, 0, 2, 0], value = 3.0>(x)"),
    (7, "y = Slice<starts = [1, -4], ends = [99, -1], axes = [1, 3]>(x)"),
    (7, "a, b = Split<axis = 2, split = [2, 3]>(x) y = Concat<axis = 2>(b, a)"),
    (7, "a = Unsqueeze<axes = [0, 3]>(x) y = Squeeze<axes = [3]>(a)"),
    (7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]>(x)'),
    (7, "y, i = TopK<k = 2, axis = 2>(x)"),
    (7, "y = Dropout<ratio = 0.3>(x)"),
    (7, "y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]>(x)"),
    (7, "y = Crop<border = [1, 2, 0, 1]>(x)"),
    (7, "a = Affine<alpha = 2.0, beta = 0.5>(x) y = ScaledTanh<alpha = 3.0, beta = 0.25>(a)"),
    (
        11,
        "p, i = MaxPool<kernel_shape = [2, 4], strides = [2, 4]>(x) s = Shape(x)"
        " y = MaxUnpool<kernel_shape = [2, 4], strides = [2, 4]>(p, i, s)",
    ),
    (10, "s = Constant<value = float[4] {1, 1, 0.7, 0.6}>() y = Resize(x, s)"),
    (10, "s = Constant<value = float[4] {1, 1, 1.4, 2.5}>() y = Resize(x, s)"),
    (10, "s = Constant<value = float[4] {1, 1, 0.6, 2}>() y = Resize(x, s)"),
    (
        10,
        "n = Constant<value = float[4] {2, 4, 2, 12}>() d = Shape(x) f = Cast<to = 1>(d) s = Div(n, f)"
        " y = Resize(x, s)",
    ),
    (11, "y = Softmax<axis = 1>(x)"),
    (11, "y = LogSoftmax(x)"),
    (11, "y = Hardmax<axis = 2>(x)"),
    (11, "y = ReduceSum<axes = [-1, 1], keepdims = 0>(x)"),
    (13, "y = ReduceL2<axes = [2]>(x)"),
    (13, "y = GlobalLpPool<p = 3>(x)"),
    (13, "y = LRN<size = 3, alpha = 0.5>(x)"),
    (13, "y = LpNormalization<p = 1, axis = 1>(x)"),
    (13, 'y = MaxPool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(x)'),
    (18, "y = LpPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>(x)"),
    (
        18,
        "s = SplitToSequence<axis = 1, keepdims = 0>(x) r = SequenceErase(s)"
        " y = ConcatFromSequence<axis = -1, new_axis = 1>(r)",
    ),
    (
        18,
        "s = SequenceConstruct(x) n = Neg(x) i = Constant<value_int = -1>() r = SequenceInsert(s, n, i)"
        " y = ConcatFromSequence<axis = 0>(r)",
    ),
]


@pytest.mark.parametrize(("opset", "nodes"), OPSET_NODES)
def test_each_opset_has_its_own_rules(model, floats, matches_onnx_runtime, opset, nodes):
    matches_onnx_runtime(model(f"{IMAGE} {{ {nodes} }}", opset), x=floats(2, 4, 5, 6))


@pytest.mark.parametrize(
    "attributes",
    [
        "pads = [1, 0, 0, 1], output_padding = [1, 0]",
        'auto_pad = "SAME_UPPER"',
        'auto_pad = "SAME_LOWER"',
        "output_shape = [10, 11]",
    ],
)
def test_transposed_convolution_pads(model, floats, matches_onnx_runtime, attributes):
    nodes = f"y = ConvTranspose<strides = [2, 2], group = 2, {attributes}>(x, w, b)"
    matches_onnx_runtime(model(f"{IMAGE} {{ {nodes} }}", w=floats(4, 3, 3, 3), b=floats(6)), x=floats(2, 4, 5, 6))


@pytest.mark.parametrize(
    ("pads", "expected"), [((-4, 2), [9]), ((6, -5), [9, 9, 9, 9]), ((-2, 2), [3, 9, 9]), ((1, -1), [9, 1, 2])]
)
def test_a_crop_may_reach_into_a_constant_border(kiln, model, pads, expected):
    path = model("(float[n] x) => (float[] y) { y = Pad(x, pads, fill) }", pads=ints(*pads), fill=np.float32(9))
    kiln("build", path, "--shape", "x=3", "-o", "fixed.plan")
    kiln("build", path, "-o", "any.plan")
    for plan in ("fixed.plan", "any.plan"):
        assert kiln.run(plan, x=np.float32([1, 2, 3]))["y"].tolist() == expected


def test_group_norm_of_opset_18_has_a_gain_for_each_group(kiln, model, floats):
    x, gain, bias = floats(2, 4, 5, 6), floats(2), floats(2)
    groups = x.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    path = model(f"{IMAGE} {{ y = GroupNormalization<num_groups = 2>(x, g, b) }}", g=gain, b=bias)
    expected = (normal * gain[:, None] + bias[:, None]).reshape(x.shape)
    np.testing.assert_allclose(kiln.run(path, x=x)["y"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bqhk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,jk,kl->li", [(3, 3, 4), (4, 5), (5, 2)]),
        ("ab,cd->dacb", [(2, 3), (4, 5)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("iji->", [(3, 2, 3)]),
        ("bA", [(2, 3)]),
    ],
)
def test_einsum(kiln, model, floats, equation, shapes):
    inputs = {f"x{index}": floats(*shape) for index, shape in enumerate(shapes)}
    declared = ", ".join(f"float{list(array.shape)} {name}" for name, array in inputs.items())
    path = model(f'({declared}) => (float[] y) {{ y = Einsum<equation = "{equation}">({", ".join(inputs)}) }}')
    np.testing.assert_allclose(
        kiln.run(path, **inputs)["y"], np.einsum(equation, *inputs.values()), atol=1e-5, strict=True
    )


@pytest.mark.parametrize(
    ("cell", "gates", "attributes"),
    [
        ("RNN", 1, 'activations = ["Relu", "LeakyRelu"], activation_alpha = [0.3]'),
        ("GRU", 3, "linear_before_reset = 0"),
        ("GRU", 3, "linear_before_reset = 1, clip = 0.7"),
        ("LSTM", 4, "input_forget = 0"),
        ("LSTM", 4, "input_forget = 1, clip = 0.7"),
    ],
)
def test_recurrent_layers_in_both_directions(model, floats, matches_onnx_runtime, cell, gates, attributes):
    weights = {"w": floats(2, 4 * gates, 3), "r": floats(2, 4 * gates, 4) / 2, "b": floats(2, 8 * gates)}
    outputs, states = (["y", "h", "c"], "h0, h0, p") if cell == "LSTM" else (["y", "h"], "h0")
    node = f'{cell}<hidden_size = 4, direction = "bidirectional", {attributes}>(x, w, r, b, n, {states})'
    path = model(
        f"(float[5, 3, 3] x, int32[3] n, float[2, 3, 4] h0) => (float[] {', float[] '.join(outputs)})"
        f"{{ {', '.join(outputs)} = {node} }}",
        **weights,
        p=floats(2, 12),
    )
    matches_onnx_runtime(path, x=floats(5, 3, 3), n=np.array([5, 2, 1], np.int32), h0=floats(2, 3, 4))


@pytest.mark.parametrize(
    ("cell", "gates", "attributes"),
    [("RNN", 1, 'activations = ["Relu", "Tanh"]'), ("GRU", 3, "linear_before_reset = 1"), ("LSTM", 4, "layout = 0")],
)
def test_usual_recurrent_layers_are_one_op(kiln, model, floats, matches_onnx_runtime, cell, gates, attributes):
    weights = {"w": floats(2, 4 * gates, 3), "r": floats(2, 4 * gates, 4) / 2, "b": floats(2, 8 * gates)}
    outputs, states = (["y", "h", "c"], "h0, h0") if cell == "LSTM" else (["y", "h"], "h0")
    node = f'{cell}<hidden_size = 4, direction = "bidirectional", {attributes}>(x, w, r, b, n, {states})'
    path = model(
        f"(float[5, 3, 3] x, int32[3] n, float[2, 3, 4] h0) => (float[] {', float[] '.join(outputs)})"
        f"{{ {', '.join(outputs)} = {node} }}",
        **weights,
    )
    matches_onnx_runtime(path, x=floats(5, 3, 3), n=np.array([5, 2, 1], np.int32), h0=floats(2, 3, 4))
    steps = kiln("inspect", path, "--backend=cpu", "--set=reference=true").stdout
    assert steps.count("\nrecurrent ") == 2 and "\nloop " not in steps
    plan = f"{path}.plan"
    kiln("build", path, "-o", plan, "--backend=cpu")
    assert kiln("inspect", plan).stderr == ""


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_integer_products_stay_exact_beyond_float32(kiln, model, precision):
    generator = np.random.default_rng(0)
    a, b = generator.integers(200, 256, (3, 1001), np.uint8), generator.integers(200, 256, (1001, 4), np.uint8)
    zero = np.array([0, 1, 2, 3], np.uint8)
    path = model('(uint8[3, 1001] a) => (int32[] y) { y = MatMulInteger(a, b, "", zero) }', b=b, zero=zero)
    expected = a.astype(np.int32) @ (b.astype(np.int32) - zero)
    assert expected.min() > 2**24
    np.testing.assert_array_equal(kiln.run(path, "--precision", precision, a=a)["y"], expected, strict=True)


def test_integer_convolution_over_many_channels(model, matches_onnx_runtime):
    generator = np.random.default_rng(0)
    weights = generator.integers(0, 256, (2, 70, 3, 3), np.uint8)
    nodes = "y = ConvInteger<pads = [1, 1, 1, 1]>(x, w, zero)"
    path = model(f"(uint8[1, 70, 4, 4] x) => (int32[] y) {{ {nodes} }}", w=weights, zero=np.uint8(9))
    matches_onnx_runtime(path, x=generator.integers(0, 256, (1, 70, 4, 4), np.uint8))


def test_four_bit_weights_in_blocks(kiln, model):
    weights = (np.arange(15).reshape(3, 5) - 8).astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
    text = "(float[3, 3] s) => (float[] y) { y = DequantizeLinear<axis = 1, block_size = 2>(w, s) }"
    scales = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    expected = weights.astype(np.float32) * scales.repeat(2, 1)[:, :5]
    np.testing.assert_array_equal(kiln.run(model(text, 21, w=weights), s=scales)["y"], expected)


def test_determinants_need_pivots(kiln, model, floats):
    x = floats(3, 4, 4)
    x[0, 0, 0] = x[1, :, 1] = 0
    y = kiln.run(model("(float[3, 4, 4] x) => (float[] y) { y = Det(x) }"), x=x)["y"]
    np.testing.assert_allclose(y, np.linalg.det(x), atol=1e-5)


def test_noise_has_the_asked_distribution(kiln, model):
    path = model(
        "(float[20000] p) => (float[] a, float[] b, float[] u, float[] c) {"
        " a = RandomNormalLike<mean = 3.0, scale = 2.0>(p) b = RandomNormalLike(p)"
        " u = RandomUniform<shape = [20000], low = 1.0, high = 5.0>() c = Bernoulli(p) }"
    )
    out = kiln.run(path, p=np.full(20000, 0.2, np.float32))
    measured = [out["a"].mean(), out["a"].std(), out["u"].min(), out["u"].max(), out["c"].mean() * 4]
    np.testing.assert_allclose([*measured, np.corrcoef(out["a"], out["b"])[0, 1]], [3, 2, 1, 5, 0.8, 0], atol=0.06)


def test_dropout_in_training_and_drawn_classes(kiln, model):
    path = model(
        "(float[20000] x, bool trains) => (float[] y, bool[] kept, int32[] drawn)"
        "{ y, kept = Dropout(x, ratio, trains) drawn = Multinomial<sample_size = 20000>(logits) }",
        ratio=np.float32(0.75),
        logits=np.float32([[np.log(0.1), -np.inf, np.log(0.3), np.log(0.6)]]) + 5,
    )
    x = np.ones(20000, np.float32)
    out = kiln.run(path, x=x, trains=np.array(True))
    np.testing.assert_array_equal(out["y"], 4 * out["kept"])
    shares = [out["kept"].mean(), *np.bincount(out["drawn"][0]) / 20000]
    np.testing.assert_allclose(shares, [0.25, 0.1, 0, 0.3, 0.6], atol=0.02)
    np.testing.assert_array_equal(kiln.run(path, x=x, trains=np.array(False))["y"], x)


def test_log1p_and_expm1_keep_the_digits_of_small_numbers(kiln, model):
    x = np.float32([1e-20, -1e-8, 1e-4, 0.3, -0.49, 0.6, 40, np.inf])
    out = kiln.run(model("(float[8] x) => (float[] a, float[] b) { a = Log1p(x) b = Expm1(x) }", 29), x=x)
    np.testing.assert_allclose([out["a"], out["b"]], [np.log1p(x), np.expm1(x)], 2e-6)


def test_each_call_of_a_function_draws_its_own_noise(kiln, model):
    path = model(
        """(float[20000] x) => (float[] a, float[] b) { a = example.Noise(x) b = example.Noise(x) }
        <domain: "example", opset_import: ["": 18]> Noise (x) => (y) { y = RandomNormalLike(x) }"""
    )
    out = kiln.run(path, x=np.zeros(20000, np.float32))
    assert abs(np.corrcoef(out["a"], out["b"])[0, 1]) < 0.06


MICROSOFT_NODES = [
    "y = com.microsoft.FastGelu(x, b)",
    "y = com.microsoft.BiasGelu(x, b)",
    "y = com.microsoft.QuickGelu(x)",
    "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, x)",
    'n = Sin(x) a, "", "", s = com.microsoft.SkipLayerNormalization(x, n, g, b, g) y = Mul(a, s)',
    "n = Sin(x) y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, n, g, b)",
    "y = com.microsoft.Attention<num_heads = 2>(x, w, wb, lengths)",
    "y = com.microsoft.Attention<num_heads = 2>(x, w, wb, bounds)",
    "y = com.microsoft.Attention<num_heads = 2, qkv_hidden_sizes = [4, 4, 16], scale = 0.3>(x, w, wb, mask)",
    'y = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, wb, "", "", scores)',
    'a, p = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, wb, "", past)'
    " f = Flatten<axis = 0>(a) q = Flatten<axis = 0>(p) y = Concat<axis = 1>(f, q)",
    "n = Sin(x) y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, n, x, wb, mask, scores)",
    "y = com.microsoft.RotaryEmbedding<interleaved = 1>(x, start, cos, sin)",
    "y = com.microsoft.DynamicQuantizeMatMul(x, bytes, b)",
]


def microsoft_weights(floats):
    return {
        "g": floats(8), "b": floats(8), "w": floats(8, 24) / 2, "wb": floats(24), "scores": floats(2, 2, 3, 3),
        "past": floats(2, 2, 2, 5, 4), "cos": floats(9, 2), "sin": floats(9, 2), "start": ints(2),
        "lengths": np.int32([3, 2]), "bounds": np.int32([3, 2, 1, 0]), "mask": np.int32([[1, 1, 0], [0, 1, 1]]),
        "bytes": (floats(8, 8) * 20).astype(np.int8),
    }  # fmt: skip


@pytest.mark.parametrize("nodes", MICROSOFT_NODES)
def test_microsoft_operators(model, floats, matches_onnx_runtime, nodes):
    path = model(f"(float[2, 3, 8] x) => (float[] y) {{ {nodes} }}", **microsoft_weights(floats))
    matches_onnx_runtime(path, x=floats(2, 3, 8))


def test_microsoft_embedding(model, floats, matches_onnx_runtime):
    path = model(
        "(int32[2, 3] ids, int32[2, 3] kinds, int32[2, 3] mask) => (float[] y, int32[] n)"
        "{ y, n = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, types, g, b, mask) }",
        words=floats(9, 8), places=floats(5, 8), types=floats(2, 8), g=floats(8), b=floats(8),
    )  # fmt: skip
    flags = np.int32([[1, 1, 0], [1, 0, 0]])
    matches_onnx_runtime(path, ids=np.int32([[8, 0, 3], [1, 1, 5]]), kinds=1 - flags, mask=flags)
