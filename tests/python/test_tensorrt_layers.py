"""Networks that are built layer by layer, in both versions of the Python API."""

# ruff: noqa: F401, F811
import enum
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tensorrt_bench import Bench, assert_close, bench, bench8, bench10, random

HEADERS = Path(__file__).parents[2] / "core/include"
X, Y = random(2, 4, 6, 6), random(2, 4, 6, 6) * 2 + 1


def configured(layer, **settings):
    for name, value in settings.items():
        setattr(layer, name, value)
        assert np.array_equal(np.ravel(getattr(layer, name))[: np.size(value)], np.ravel(value)), name
    return layer


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.5)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, size, (2, 3))


KERNEL, BIAS, CHANNELS = random(3, 4, 3, 2), random(3), random(4)
PLANE = CHANNELS.reshape(1, 4, 1, 1)
PICKS = np.int32([3, 0])
ROWS = np.broadcast_to(np.int32([1, 0]).reshape(2, 1, 1, 1), X.shape).copy()

# Each takes the module, the network, a maker of constants and two inputs.
CASES = {
    "convolution": (
        lambda t, n, c, x, y: configured(
            n.add_convolution_nd(x, 3, (3, 2), KERNEL * 0, bias=t.Weights(BIAS.copy())),
            kernel=KERNEL.copy(),
            stride_nd=(2, 1),
            padding_nd=(1, 0),
        ),
        np.einsum("nchwij,mcij->nmhw", windows(np.pad(X, [(0,), (0,), (1,), (0,)]), (3, 2)), KERNEL)[:, :, ::2]
        + BIAS[:, None, None],
    ),
    "deconvolution": (
        lambda t, n, c, x, y: configured(
            n.add_deconvolution_nd(x, 4, (2, 2), np.ones(16, np.float32)), num_groups=4, stride_nd=(2, 2)
        ),
        X.repeat(2, 2).repeat(2, 3),
    ),
    "pooling": (
        lambda t, n, c, x, y: configured(n.add_pooling_nd(x, t.PoolingType.MAX, (2, 3)), type=t.PoolingType.AVERAGE),
        windows(X, (2, 3)).mean((4, 5)),
    ),
    "lrn": (lambda t, n, c, x, y: n.add_lrn(x, 1, 0.5, 0.75, 2), X / (2 + 0.5 * X * X) ** 0.75),
    "padding": (lambda t, n, c, x, y: n.add_padding_nd(x, (1, 0), (0, 2)), np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)])),
    "resize": (lambda t, n, c, x, y: configured(n.add_resize(x), scales=[1, 1, 2, 1]), X.repeat(2, 2)),
    "grid sample": (
        lambda t, n, c, x, y: configured(
            n.add_grid_sample(x, c(np.ones((2, 1, 1, 2), np.float32))), align_corners=True
        ),
        X[:, :, -1:, -1:],
    ),
    "activation": (
        lambda t, n, c, x, y: configured(n.add_activation(x, t.ActivationType.CLIP), alpha=-0.5, beta=1),
        X.clip(-0.5, 1),
    ),
    "parametric relu": (lambda t, n, c, x, y: n.add_parametric_relu(x, c(PLANE)), np.where(X < 0, X * PLANE, X)),
    "unary": (lambda t, n, c, x, y: n.add_unary(x, t.UnaryOperation.FLOOR), np.floor(X)),
    "elementwise": (lambda t, n, c, x, y: n.add_elementwise(x, y, t.ElementWiseOperation.SUB), X - Y),
    "select": (lambda t, n, c, x, y: n.add_select(c(PLANE > 0), x, y), np.where(PLANE > 0, X, Y)),
    "scale": (
        lambda t, n, c, x, y: n.add_scale(x, t.ScaleMode.CHANNEL, shift=CHANNELS, scale=CHANNELS * 2),
        X * PLANE * 2 + PLANE,
    ),
    "scale on an axis": (
        lambda t, n, c, x, y: n.add_scale_nd(x, t.ScaleMode.CHANNEL, np.float32([0, 1]), None, None, 0),
        X + np.float32([0, 1]).reshape(2, 1, 1, 1),
    ),
    "identity": (lambda t, n, c, x, y: n.add_identity(y), Y),
    "cast": (lambda t, n, c, x, y: n.add_cast(y, t.int32), Y.astype(np.int32)),
    "normalization": (
        lambda t, n, c, x, y: configured(n.add_normalization(x, c(PLANE), c(PLANE * 2), 0b1100), epsilon=0.5),
        normalized(X, (2, 3)) * PLANE + PLANE * 2,
    ),
    "quantize": (
        lambda t, n, c, x, y: n.add_dequantize(n.add_quantize(x, c(np.float32(0.5))).get_output(0), c(np.float32(2))),
        np.round(X * 2) * 2,
    ),
    "matrix": (
        lambda t, n, c, x, y: n.add_matrix_multiply(x, t.MatrixOperation.NONE, y, t.MatrixOperation.TRANSPOSE),
        X @ Y.swapaxes(2, 3),
    ),
    "einsum": (lambda t, n, c, x, y: n.add_einsum([x, y], "abcd,abcd->ca"), (X * Y).sum((1, 3)).T),
    "reduce": (lambda t, n, c, x, y: n.add_reduce(x, t.ReduceOperation.MIN, 0b101, False), X.min((0, 2))),
    "softmax": (lambda t, n, c, x, y: configured(n.add_softmax(x), axes=0b100), softmax(X, 2)),
    "ragged softmax": (
        lambda t, n, c, x, y: n.add_ragged_softmax(c(np.ones((1, 2, 2), np.float32)), c(np.int32([[[1], [2]]]))),
        [[[1, 0], [0.5, 0.5]]],
    ),
    "fill": (
        lambda t, n, c, x, y: configured(n.add_fill([3], t.FillOperation.LINSPACE), alpha=2, beta=0.5),
        [2, 2.5, 3],
    ),
    "shape": (lambda t, n, c, x, y: n.add_shape(x), X.shape),
    "concatenation": (lambda t, n, c, x, y: configured(n.add_concatenation([x, y]), axis=2), np.concatenate([X, Y], 2)),
    "shuffle": (
        lambda t, n, c, x, y: configured(
            n.add_shuffle(x), first_transpose=(1, 0, 3, 2), reshape_dims=(0, -1), second_transpose=t.Permutation([1, 0])
        ),
        X.transpose(1, 0, 3, 2).reshape(4, -1).T,
    ),
    "slice": (
        lambda t, n, c, x, y: configured(
            n.add_slice(x, (1, 3, 0, 0), (1, 2, 6, 3), (1, 1, 1, 2)), mode=t.SampleMode.WRAP
        ),
        X[1:, [3, 0], :, ::2],
    ),
    "gather": (lambda t, n, c, x, y: n.add_gather(x, c(PICKS), 1), X[:, PICKS]),
    "gather by mode": (lambda t, n, c, x, y: n.add_gather_v2(x, c(np.int32([[1, 2]])), t.GatherMode.ND), X[1:, 2]),
    "scatter": (lambda t, n, c, x, y: n.add_scatter(x, c(ROWS), y, t.ScatterMode.ELEMENT), Y[::-1]),
    "one hot": (
        lambda t, n, c, x, y: n.add_one_hot(c(PICKS), c(np.float32([0, 1])), c(np.int32(4)), 0),
        np.eye(4)[PICKS].T,
    ),
    "reverse sequence": (
        lambda t, n, c, x, y: configured(n.add_reverse_sequence(x, c(np.int32([4, 4]))), batch_axis=0, sequence_axis=1),
        X[:, ::-1],
    ),
    "top k": (
        lambda t, n, c, x, y: n.add_topk(x, t.TopKOperation.MIN, 2, 0b10),
        [np.sort(X, 1)[:, :2], np.argsort(X, 1)[:, :2]],
    ),
    "non zero": (lambda t, n, c, x, y: n.add_non_zero(c(PLANE > 0)), np.nonzero(PLANE > 0)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_layer_computes(bench, case):
    add, expected = CASES[case]
    assert_close(bench.run(add(bench.trt, bench.network, bench.constant, bench.input(X), bench.input(Y))), expected)


@pytest.mark.parametrize("source", ["input", "constant"])
def test_floor_division_at_the_ends_of_a_type(bench, source):
    x, y = np.int32([-(2**31), 2**31 - 1, -6, 7]), np.int32([3, -3, 3, 3])
    operands = map(getattr(bench, source), (x, y))
    found = bench.run(bench.network.add_elementwise(*operands, bench.trt.ElementWiseOperation.FLOOR_DIV))
    assert found.tolist() == (x // y).tolist()


def test_suppression_and_an_assertion(bench):
    boxes, scores = np.float32([[[0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]]), np.float32([[[0.5], [0.9], [0.7]]])
    layer = bench.network.add_nms(bench.input(boxes), bench.input(scores), bench.constant(np.int32(3)))
    picked, count = bench.run(layer)
    assert (picked.tolist(), count) == ([[0, 0, 1], [0, 0, 2]], 2)
    assert bench.network.add_assertion(bench.constant(np.bool_(False)), "never").message == "never"
    assert bench.plan() is None and "never" in bench.errors[-1]


def test_a_loop_and_a_conditional(bench):
    trt, network, x = bench.trt, bench.network, bench.input(X)
    loop = network.add_loop()
    limit = loop.add_trip_limit(bench.constant(np.int32(4)), trt.TripLimit.COUNT)
    total = loop.add_recurrence(bench.constant(np.zeros((2, 6, 6), np.float32)))
    part = loop.add_iterator(x, axis=1, reverse=True)
    total.set_input(
        1, network.add_elementwise(total.get_output(0), part.get_output(0), trt.ElementWiseOperation.SUM).get_output(0)
    )
    last = loop.add_loop_output(total.get_output(0), trt.LoopOutput.LAST_VALUE)
    assert (part.axis, part.reverse, part.loop, limit.kind) == (1, True, loop, trt.TripLimit.COUNT)

    conditional = network.add_if_conditional()
    assert conditional.set_condition(bench.input(np.array(False))).conditional == conditional
    inside = conditional.add_input(last.get_output(0)).get_output(0)
    branches = [network.add_unary(inside, op).get_output(0) for op in (trt.UnaryOperation.ABS, trt.UnaryOperation.NEG)]
    assert_close(bench.run(conditional.add_output(*branches)), -X.sum(1))


def test_a_layer_of_the_network_takes_its_class(bench, digits):
    trt = bench.trt
    assert trt.OnnxParser(bench.network, bench.logger).parse_from_file(digits)
    layer = next(layer for layer in bench.network if layer.type == trt.LayerType.CONVOLUTION)
    assert type(layer) is trt.ILayer and layer in list(bench.network)
    layer.__class__ = trt.IConvolutionLayer
    assert layer.kernel.size == layer.num_output_maps * trt.volume(layer.kernel_size_nd) > 0


def test_wrong_arguments_are_named(bench):
    trt, x = bench.trt, bench.input(X)
    with pytest.raises(TypeError, match="ActivationType is needed"):
        bench.network.add_activation(x, trt.PoolingType.MAX)
    with pytest.raises(TypeError, match="float64"):
        bench.network.add_constant([2], np.zeros(2))
    assert bench.network.add_pooling_nd(x, trt.PoolingType.MAX, (0, 2)) is None and "positive" in bench.errors[-1]


def test_weights_that_are_not_dense_keep_their_order(bench):
    assert_close(bench.run(bench.network.add_identity(bench.constant(X.T))), X.T)


def test_the_layers_of_8_alone(bench8):
    trt, network = bench8.trt, bench8.network
    matrix, sequence, gate = random(3, 144), random(1, 2, 2), random(2, 2)
    dense = network.add_fully_connected(bench8.input(X), 3, matrix, BIAS)
    rnn = network.add_rnn_v2(bench8.input(sequence), 1, 2, 2, trt.RNNOperation.TANH)
    for is_w in (True, False):
        rnn.set_weights_for_gate(0, trt.RNNGateType.INPUT, is_w, gate.copy())
        rnn.set_bias_for_gate(0, trt.RNNGateType.INPUT, is_w, np.zeros(2, np.float32))
    assert_close(rnn.get_weights_for_gate(0, trt.RNNGateType.INPUT, True), gate.ravel())
    pooling = configured(
        network.add_pooling(network.get_input(0), trt.PoolingType.MAX, trt.DimsHW(6, 6)), stride=(2, 1)
    )
    found = bench8.run(dense, rnn, pooling)
    assert_close(found[0][:, :, 0, 0], X.reshape(2, -1) @ matrix.T + BIAS)
    assert_close(found[2][0, 0], np.tanh(gate @ (sequence[0, 1] + np.tanh(gate @ sequence[0, 0]))))
    assert_close(found[3], X.max((2, 3), keepdims=True))


def test_the_layers_of_10_alone(bench10):
    trt, network, c, x, y = bench10.trt, bench10.network, bench10.constant, bench10.input(X), bench10.input(Y)
    wider = network.add_unsqueeze(x, c(np.int64([1, 5]))).get_output(0)
    attention = network.add_attention(x, y, y, trt.AttentionNormalizationOp.SOFTMAX, causal=False)
    attention.mask = c(np.tri(6, dtype=bool)[None, None])
    angles = random(2, 6, 3)
    large = configured(network.add_fill([2], trt.FillOperation.LINSPACE, trt.int64), alpha=2**60 + 1, beta=2)
    found = bench10.run(
        network.add_squeeze(wider, c(np.int64([1]))),
        network.add_cumulative(x, c(np.int32(1)), trt.CumulativeOperation.SUM, False, True),
        attention,
        network.add_rotary_embedding(x, c(np.cos(angles)), c(np.sin(angles)), True, 0),
        large,
    )
    assert_close(found[0], X[..., None])
    assert_close(found[1], X[:, ::-1].cumsum(1)[:, ::-1])
    assert_close(found[2], softmax(np.where(np.tri(6), X @ Y.swapaxes(2, 3), -np.inf), 3) @ Y)
    assert_close(found[3], (X.view(np.complex64) * np.exp(1j * angles)[:, None]).view(np.float32))
    assert found[4].tolist() == [2**60 + 1, 2**60 + 3]
    assert network.add_moe(x, x, x) is None and "MoE" in bench10.errors[-1]


def test_the_enums_have_the_numbers_of_the_headers(bench):
    trt = bench.trt
    flags = ["-E", "-P", "-xc++", f"-I{HEADERS}", "-include", "NvOnnxParser.h"]
    flags += ["-DKILN_TENSORRT_10"] if trt.VERSION_10 else ["-include", "NvUffParser.h"]
    text = subprocess.run([os.environ.get("CXX", "c++"), *flags, os.devnull], capture_output=True, text=True).stdout
    declared = {}
    for name, body in re.findall(r"enum class (\w+) : int32_t {(.*?)}", text, re.S):
        name = "ErrorCodeTRT" if name == "ErrorCode" and "FAILED_EXECUTION" in body else name
        declared[name], number = {}, -1
        for member, stated in re.findall(r"k(\w+)(?: = (\d+))?", body):
            number = declared[name][member.replace("_", "").upper()] = int(stated or number + 1)
    own = {name: kind for name, kind in vars(trt).items() if isinstance(kind, enum.EnumType)} | {
        "Field": trt._settings.Field
    }
    assert len(own.keys() & declared.keys()) > 45
    for name in own.keys() & declared.keys():
        numbers = {member.replace("_", ""): int(each) for member, each in own[name].__members__.items()}
        assert numbers.items() <= declared[name].items(), name


def attended(query, key, value, last_key_of_first=None):
    """For one sequence, each [tokens, heads, width]."""
    scores = np.einsum("qhd,khd->hqk", query, key)
    if last_key_of_first is not None:
        scores = np.where(np.tri(len(query), len(key), last_key_of_first), scores, -np.inf)
    return np.einsum("hqk,khd->qhd", softmax(scores, 2), value)


@pytest.mark.parametrize("causality", ["NONE", "UPPER_LEFT", "LOWER_RIGHT"])
@pytest.mark.parametrize("packed", ["queries", "keys", "both"])
def test_attention_in_the_packed_form(bench10, packed, causality):
    trt, forms = bench10.trt, bench10.trt.AttentionIOForm
    queries = [random(3, 2, 4), random(2 if packed != "keys" else 3, 2, 4) + 1]
    keys = [random(3, 2, 4) - 1, random(5, 2, 4)]

    def tensor(sequences, is_packed):
        if is_packed:  # With a token to spare.
            return bench10.input(np.concatenate([*sequences, random(1, 2, 4)]))
        longest = max(map(len, sequences))
        rows = [np.pad(each, [(0, longest - len(each)), (0, 0), (0, 0)]) for each in sequences]
        return bench10.input(np.stack(rows).swapaxes(1, 2).copy())

    key = tensor(keys, packed != "queries")
    kinds = trt.AttentionNormalizationOp.SOFTMAX, trt.CausalMaskKind[causality]
    attention = bench10.network.add_attention_v2(tensor(queries, packed != "keys"), key, key, *kinds)
    attention.key_value_lengths = bench10.input(np.int32([3, 5] if packed == "queries" else [0, 3, 8]))
    if packed != "queries":
        attention.key_value_form = forms.PACKED_NHD
    if packed != "keys":
        attention.query_form, attention.query_lengths = forms.PACKED_NHD, bench10.input(np.int32([0, 3, 5]))
    found = bench10.run(attention)
    expected = [
        attended(q, k, k, {"NONE": None, "UPPER_LEFT": 0, "LOWER_RIGHT": len(k) - len(q)}[causality])
        for q, k in zip(queries, keys, strict=True)
    ]
    assert_close(found.swapaxes(1, 2).reshape(-1, 2, 4) if packed == "keys" else found[:5], np.concatenate(expected))


@pytest.mark.parametrize("shape", [(2, 2, 4, 4), (1, 1, 3, 3), (2, 1, 1, 3), (1, 1, 2, 3)])
@pytest.mark.parametrize("is_boolean", [False, True])
def test_the_packed_form_takes_the_mask_of_the_padded_one(bench10, shape, is_boolean):
    trt, tokens, added = bench10.trt, random(5, 2, 4), random(*shape)
    is_seen = (added > 0) | (np.arange(shape[-1]) == 0)
    attention = bench10.network.add_attention(*[bench10.input(tokens)] * 3, trt.AttentionNormalizationOp.SOFTMAX, False)
    attention.query_form = attention.key_value_form = trt.AttentionIOForm.PACKED_NHD
    attention.query_lengths = attention.key_value_lengths = bench10.input(np.int32([0, 3, 5]))
    attention.mask = bench10.input(is_seen if is_boolean else added)
    if shape[2] == 2:
        with pytest.raises(AssertionError, match="the mask is smaller"):
            bench10.run(attention)
        return
    masks = np.broadcast_to(np.where(is_seen, 0, -np.inf) if is_boolean else added, (2, 2, shape[3], shape[3]))
    expected = [
        np.einsum("hqk,khd->qhd", softmax(np.einsum("qhd,khd->hqk", x, x) + mask[:, : len(x), : len(x)], 2), x)
        for x, mask in zip(np.split(tokens, [3]), masks, strict=True)
    ]
    assert_close(bench10.run(attention), np.concatenate(expected))


@pytest.mark.parametrize("packed", [False, True])
def test_a_cache_is_updated_where_it_lies(bench10, packed):
    trt, cache, expected, starts = bench10.trt, X.copy(), X.copy(), np.int32([1, 4])
    update = random(5, 4, 6) if packed else random(2, 4, 2, 6)
    layer = bench10.network.add_kv_cache_update(*map(bench10.input, (cache, update, starts)), trt.KVCacheMode.LINEAR)
    if packed:
        layer.update_form, layer.update_lengths = trt.AttentionIOForm.PACKED_NHD, bench10.input(np.int32([0, 3, 4]))
        expected[0, :, 1:4], expected[1, :, 4] = update[:3].swapaxes(0, 1), update[3]
    else:
        expected[0, :, 1:3], expected[1, :, 4:] = update
    layer.get_output(0).name = "next"
    context = bench10.load(bench10.plan(layer)).create_execution_context()
    addresses = [array.ctypes.data for array in (*bench10.arrays.values(), cache)]
    assert context.engine.get_aliased_input_tensor("next") == "x0" and context.execute_v2(addresses)
    assert np.array_equal(cache, expected)
    starts[0] = 5
    assert not context.execute_v2(addresses) and "outside the cache" in bench10.errors[-1]
    assert bench10.plan(bench10.network.add_identity(layer.get_input(0))) is None and "in place" in bench10.errors[-1]


@pytest.mark.parametrize("scale_type", ["FLOAT", "E8M0", "FP8"])
def test_dynamic_quantization(bench10, scale_type):
    float8 = pytest.importorskip("ml_dtypes").float8_e4m3fn
    trt, network, x = bench10.trt, bench10.network, random(3, 8) * np.float32([[1], [0], [100]])
    layer = network.add_dynamic_quantize(bench10.input(x), 1, 4, trt.fp8, trt.DataType[scale_type])
    scales, expected = layer.get_output(1), abs(x).reshape(3, 2, 4).max(2) / np.float32(448)
    if scale_type == "FP8":
        layer.set_input(1, outer := bench10.constant(np.float32(2**-5)))
        scales = network.add_dequantize(scales, outer, trt.float32).get_output(0)
        expected = (expected * 32).astype(float8).astype(np.float32) / 32
    elif scale_type == "E8M0":
        expected = 2 ** np.ceil(np.log2(np.maximum(expected, 2**-126)))
    shown = network.add_cast(scales, trt.float32)
    found = bench10.run(shown, network.add_dequantize(layer.get_output(0), scales, trt.float32))
    np.testing.assert_allclose(found[0], expected, rtol=1e-6)
    steps = expected.repeat(4, 1)
    assert_close(found[1], (x / np.maximum(steps, 1e-30)).clip(-448, 448).astype(float8).astype(np.float32) * steps)


def test_constant_scales_that_are_powers_of_two(bench10):
    trt, exponents = bench10.trt, np.uint8([126, 130])
    scales = bench10.network.add_constant([2], trt.Weights(trt.e8m0, exponents.ctypes.data, 2)).get_output(0)
    layer = bench10.network.add_dequantize(bench10.input(np.int8([3, -1])), scales, trt.float32)
    layer.axis = 0
    assert bench10.run(layer).tolist() == [1.5, -8]


def test_attention_without_a_softmax_adds_its_mask(bench10):
    x, mask = random(1, 2, 3, 8), random(1, 1, 3, 3)
    attention = bench10.network.add_attention(*[bench10.input(x)] * 3, bench10.trt.AttentionNormalizationOp.NONE, False)
    attention.mask = bench10.input(mask)
    assert_close(bench10.run(attention), (x @ x.swapaxes(2, 3) + mask) @ x)
    attention.causal = True
    assert_close(bench10.run(attention), np.tril(x @ x.swapaxes(2, 3) + mask) @ x)
