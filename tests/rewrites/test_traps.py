"""Small ONNX graphs on which optimisers are known to go wrong. NumPy gives the right values."""

from fractions import Fraction

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view

PADDED = "<pads = [1, 1, 1, 1]>"


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    with np.errstate(invalid="ignore"):
        exponential = np.exp(x - x.max(axis, keepdims=True))
    return exponential / exponential.sum(axis, keepdims=True)


def windows(x, size, stride=1, pads=(0, 0)):
    padded = np.pad(x, [(0, 0), (0, 0), pads, pads])
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def conv(x, w, stride=1, pads=(1, 1)):
    return np.einsum("nchwij,mcij->nmhw", windows(x, w.shape[-1], stride, pads), w)


def statistics(channels):
    gain, bias, mean, spread = (noise(channels, seed=seed) for seed in range(4))
    return {"gain": gain, "bias": bias, "mean": mean, "variance": spread**2 + 0.5}


def batch_norm(x):
    gain, bias, mean, variance = (value[:, None, None] for value in statistics(x.shape[1]).values())
    return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias


@pytest.fixture
def check(kiln):
    """Runs `nodes`, in ONNX's text form. `dynamic` names the axis of an input that the model leaves open."""

    def run(nodes, inputs, constants, expected, opset=13, dynamic=None):
        def declare(name, array):
            shape = ["n" if (name, axis) == dynamic else length for axis, length in enumerate(array.shape)]
            return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), shape)

        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> trap () => () {{ {nodes} }}')
        model.graph.input.extend(declare(*item) for item in inputs.items())
        model.graph.output.extend(declare(*item) for item in expected.items())
        model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
        onnx.save(model, "trap.onnx")
        outputs = kiln.run("trap.onnx", "--effort", 0, **inputs)
        assert outputs.keys() == expected.keys()
        for name, wanted in expected.items():
            if wanted.dtype.kind == "f":
                tolerance = 2e-3 if wanted.dtype == np.float16 else 1e-4
                np.testing.assert_allclose(outputs[name], wanted, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(outputs[name], wanted, strict=True)

    return run


class TestFusion:
    def test_add_widens_a_matmul(self, check):
        a, b, c = noise(3, 3), noise(3, 1), noise(1, 4)
        nodes = "m = MatMul(a, b) s = Mul(k, c) y = Add(m, s)"
        check(nodes, {"a": a, "b": b, "c": c}, {"k": f32(-1.5)}, {"y": a @ b - 1.5 * c})

    def test_fused_product_is_an_output(self, check):
        x = noise(2, 8)
        expected = {"y": x * sigmoid(x * 1.702), "p": x * 1.702}
        check("p = Mul(x, k) s = Sigmoid(p) y = Mul(x, s)", {"x": x}, {"k": f32(1.702)}, expected)

    def test_relu_between_conv_and_add(self, check):
        a, b, w, bias = noise(1, 3, 6, 6), noise(1, 3, 6, 6, seed=1), noise(8, 3, 3, 3), noise(8)
        nodes = f"c = Conv{PADDED}(a, w, bias) d = Conv{PADDED}(b, w, bias) r = Relu(c) s = Relu(d) y = Add(r, s)"
        y = sum(relu(conv(x, w) + bias[:, None, None]) for x in (a, b))
        check(nodes, {"a": a, "b": b}, {"w": w, "bias": bias}, {"y": y})

    def test_residual_broadcasts_and_widens(self, check):
        x, row, w, thin = noise(2, 8, 8, 8), noise(2, 1, 1, 8), noise(8, 8, 3, 3), noise(1, 8, 1, 1)
        nodes = f"""c = Conv{PADDED}(x, w) n = BatchNormalization(c, gain, bias, mean, variance) s = Add(n, row)
                    y = Relu(s) t = Conv(y, thin) u = Add(t, x) z = Relu(u)"""
        y = relu(batch_norm(conv(x, w)) + row)
        expected = {"y": y, "z": relu(conv(y, thin, pads=(0, 0)) + x)}
        check(nodes, {"x": x, "row": row}, {"w": w, "thin": thin, **statistics(8)}, expected)

    def test_gain_widens_a_norm(self, check):
        nodes = """m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) s = Pow(d, two) v = ReduceMean<axes = [-1]>(s)
                   e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) y = Mul(gain, n)"""
        constants = {"two": f32(2), "epsilon": f32(1e-5), "gain": noise(2)}
        check(nodes, {"x": noise(1, 1)}, constants, {"y": f32([[0, 0]])})

    def test_identity_transpose_before_gemm(self, check):
        x, w, b = noise(3, 4), noise(4, 5), noise(5)
        check("t = Transpose<perm = [0, 1]>(x) y = Gemm(t, w, b)", {"x": x}, {"w": w, "b": b}, {"y": x @ w + b})

    def test_zero_pad_before_max_pool(self, check):
        x = -abs(noise(1, 2, 4, 4))
        nodes = "p = Pad(x, pads) y = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(p)"
        check(nodes, {"x": x}, {"pads": i64([0, 0, 1, 1] * 2)}, {"y": windows(x, 3, 2, (1, 1)).max((4, 5))}, 19)

    def test_sums_that_differ_in_their_axis(self, check):
        x = noise(3, 3)
        expected = {"down": x.cumsum(0), "across": x.cumsum(1)}
        check("down = CumSum(x, zero) across = CumSum(x, one)", {"x": x}, {"zero": i64(0), "one": i64(1)}, expected)


class TestAttention:
    q, k, v = (noise(2, 4, 8, 16, seed=seed) for seed in range(3))
    scores = q @ k.swapaxes(2, 3) / 4
    product = "t = Transpose<perm = [0, 1, 3, 2]>(k) m = MatMul(q, t) s = Mul(m, scale) "

    @pytest.mark.parametrize("guarded", [False, True])
    def test_fully_masked_row(self, check, guarded):
        mask = noise(2, 4, 8, 8) > -1
        mask[1, 2, 3] = False
        y = softmax(np.where(mask, self.scores, -np.inf), -1) @ self.v
        nodes = "b = Where(mask, zero, fill) a = Add(s, b) p = Softmax<axis = -1>(a) "
        nodes += "n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, v)" if guarded else "y = MatMul(p, v)"
        inputs = {"q": self.q, "k": self.k, "v": self.v, "mask": mask}
        constants = {"scale": f32(0.25), "zero": f32(0), "fill": f32(-np.inf)}
        check(self.product + nodes, inputs, constants, {"y": np.nan_to_num(y) if guarded else y})

    def test_softmax_over_the_queries(self, check):
        nodes = self.product + "p = Softmax<axis = 2>(s) y = MatMul(p, v)"
        y = softmax(self.scores, 2) @ self.v
        check(nodes, {"q": self.q, "k": self.k, "v": self.v}, {"scale": f32(0.25)}, {"y": y})


class TestMemoryAndLayout:
    x, w = noise(2, 8, 6, 5), noise(8, 8, 3, 3) / 8

    def test_aliased_outputs(self, check):
        nodes = f"copy = Identity(x) r = Relu(x) first = Conv{PADDED}(r, w) second = Identity(first) y = Relu(first)"
        first = conv(relu(self.x), self.w)
        expected = {"first": first, "second": first, "y": relu(first), "x": self.x, "copy": self.x}
        check(nodes, {"x": self.x}, {"w": self.w}, expected)

    def test_initializer_is_an_output(self, check):
        x, c = noise(1, 1, 2, 2), f32([0.5])
        expected = {"p": np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect"), "m": np.minimum(x, c), "c": c}
        nodes = 'p = Pad<mode = "reflect">(x, pads) m = Min(c, x)'
        check(nodes, {"x": x}, {"c": c, "pads": i64([0, 0, 1, 1] * 2)}, expected)

    def test_flatten_and_reshape_after_conv(self, check):
        dense, c = noise(10, 96), conv(self.x, self.w, pads=(0, 0))
        nodes = "c = Conv(x, w) f = Flatten(c) y = Gemm<transB = 1>(f, dense) z = Reshape(c, shape)"
        expected = {"y": c.reshape(2, 96) @ dense.T, "z": c.reshape(2, 4, 6, 4)}
        check(nodes, {"x": self.x}, {"w": self.w, "dense": dense, "shape": i64([2, 4, 6, 4])}, expected)

    def test_shared_tensor_is_not_clamped_in_place(self, check):
        nodes = f"""t = Conv{PADDED}(x, w) v = Reshape(t, shape) flat = Relu(v) r = Relu(t) b = Conv{PADDED}(r, w)
                    y = Add(b, t)"""
        t = conv(self.x, self.w)
        expected = {"flat": relu(t).reshape(16, 30), "y": conv(relu(t), self.w) + t}
        check(nodes, {"x": self.x}, {"w": self.w, "shape": i64([16, 30])}, expected)


class TestShapes:
    def test_dynamic_length_of_one_broadcasts(self, check):
        a, b = noise(2, 1), noise(3)
        check("y = Add(a, b)", {"a": a, "b": b}, {}, {"y": a + b}, dynamic=("a", 1))

    def test_dynamic_batch_with_a_gate(self, check):
        x, w, dense = noise(3, 8, 5, 4), noise(8, 8, 3, 3) / 8, noise(6, 160)
        nodes = f"""c = Conv{PADDED}(x, w) n = BatchNormalization(c, gain, bias, mean, variance)
                    p = GlobalAveragePool(n) g = Sigmoid(p) m = Mul(n, g) s = Add(m, x) r = Relu(s) e = Shape(r)
                    b = Gather(e, first) shape = Concat<axis = 0>(b, rest) f = Reshape(r, shape)
                    y = Gemm<transB = 1>(f, dense)"""
        n = batch_norm(conv(x, w))
        y = relu(n * sigmoid(n.mean((2, 3), keepdims=True)) + x).reshape(3, -1) @ dense.T
        constants = {"w": w, "dense": dense, "first": i64([0]), "rest": i64([-1]), **statistics(8)}
        check(nodes, {"x": x}, constants, {"y": y}, dynamic=("x", 0))

    def test_reshapes_of_an_empty_tensor(self, check):
        nodes = "t = Reshape(x, first) y = Reshape<allowzero = 1>(t, second)"
        check(
            nodes,
            {"x": noise(0, 8, 2)},
            {"first": i64([4, 2, -1]), "second": i64([0, 0, 4])},
            {"y": noise(0, 0, 4)},
            18,
        )

    def test_sum_over_an_empty_axis(self, check):
        check("y = ReduceSum<keepdims = 0>(x, axes)", {"x": noise(1, 0)}, {"axes": i64([1])}, {"y": f32([0])})

    @pytest.mark.parametrize("start, end", [(0, 5), (-1, -(2**63))])
    def test_backward_slice(self, check, start, end):
        x = noise(10)
        constants = {"start": i64([start]), "end": i64([end]), "axis": i64([0]), "step": i64([-1])}
        check("y = Slice(x, start, end, axis, step)", {"x": x}, constants, {"y": x[start:end:-1]})

    def test_negative_start_from_an_input(self, check):
        x = noise(5)
        inputs = {"x": x, "start": i64([-2])}
        check("y = Slice(x, start, end)", inputs, {"end": i64([2**63 - 1])}, {"y": x[-2:]}, dynamic=("x", 0))

    def test_negative_indices_from_an_input(self, check):
        x, at = noise(5), i64([-1, -3, 0])
        check("y = Gather(x, at)", {"x": x, "at": at}, {}, {"y": x[at]})

    def test_old_softmax_covers_the_trailing_axes(self, check):
        x = noise(2, 3, 4)
        check("y = Softmax<axis = 1>(x)", {"x": x}, {}, {"y": softmax(x, (1, 2))}, 11)


class TestNumbers:
    def test_cast_through_an_integer(self, check):
        x = f32([-1.7, -0.2, 0, 0.1, 2.3])
        check("i = Cast<to = 6>(x) y = Cast<to = 9>(i)", {"x": x}, {}, {"y": abs(x) >= 1})

    def test_folded_results_are_exact_and_keep_their_types(self, check):
        x, large = noise(3), i64([2**53 + 1, -(2**53) - 1])
        constants = {"large": large, "ones": i64([1, 1]), "a": np.int32([-3, 2, 5]), "b": np.int32([1, 2, -7])}
        expected = {"q": large, "less": np.array([True, False, False]), "y": x}
        check("q = Div(large, ones) less = Less(a, b) y = Identity(x)", {"x": x}, constants, expected)

    def test_integer_division_truncates(self, check):
        inputs = {"a": i64([8, -8, 9, -9]), "b": i64([-3, 3, 4, -4])}
        check("y = Div(a, b)", inputs, {}, {"y": i64([-2, -2, 2, 2])}, 14)

    @pytest.mark.parametrize("x", [np.int32([18542495, 2**31 - 1, -18542495]), i64([-18542495, 2**53 + 31])])
    def test_modulo_of_large_integers(self, check, x):
        check("y = Mod(x, m)", {"x": x}, {"m": np.array([32], x.dtype)}, {"y": x % 32})

    def test_variance_beyond_float16(self, check):
        x = f32([[-500, 500, -500, 500], [620, -310, 45, -700]])
        y = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        check(
            "y = LayerNormalization(x, g)",
            {"x": np.float16(x)},
            {"g": np.ones(4, np.float16)},
            {"y": np.float16(y)},
            17,
        )

    def test_negative_scale_around_a_max_pool(self, check):
        x = (noise(1, 2, 4, 4) * 30).astype(np.int8)
        nodes = """r = DequantizeLinear(x, scale, zero) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
                   y = QuantizeLinear(p, scale, zero)"""
        check(nodes, {"x": x}, {"scale": f32(-1), "zero": np.array(0, np.int8)}, {"y": windows(x, 2, 2).min((4, 5))})

    def test_zero_point_ties_and_saturation(self, check):
        nodes = "q = QuantizeLinear(x, scale, zero) y = DequantizeLinear(q, scale, zero)"
        constants = {"scale": f32(0.5), "zero": np.array(128, np.uint8)}
        check(nodes, {"x": f32([-100, -0.25, 0.75, 1.25, 100])}, constants, {"y": f32([-64, 0, 1, 1, 63.5])})

    def test_float16_quantization_rounds(self, check):
        x = np.float16([0.05003, -0.05003, 0.27, -0.38])
        constants = {"scale": np.array(0.1, np.float16), "zero": np.array(0, np.int8)}
        check("y = QuantizeLinear(x, scale, zero)", {"x": x}, constants, {"y": np.int8([1, -1, 3, -4])}, 19)


class TestWindows:
    def test_conv_padded_only_at_the_end(self, check):
        x, w = noise(1, 2, 4, 4), noise(3, 2, 3, 3)
        check("y = Conv<strides = [2, 2], pads = [0, 0, 1, 1]>(x, w)", {"x": x}, {"w": w}, {"y": conv(x, w, 2, (0, 1))})

    def test_transposed_conv_with_output_padding(self, check):
        x, w = noise(1, 3, 7, 7), noise(3, 6, 3, 3)
        spread = np.zeros((1, 3, 14, 14), np.float32)
        spread[:, :, ::2, ::2] = x
        nodes = "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>(x, w)"
        check(nodes, {"x": x}, {"w": w}, {"y": conv(spread, w.swapaxes(0, 1)[:, :, ::-1, ::-1])})

    def test_average_does_not_count_the_overhang(self, check):
        x = noise(1, 2, 9)
        padded = np.pad(x, [(0, 0), (0, 0), (3, 3)])
        y = np.stack([padded[..., start : start + 7].mean(2) for start in (0, 3, 6, 9)], 2)
        attributes = "kernel_shape = [7], strides = [3], pads = [3, 3], ceil_mode = 1, count_include_pad = 1"
        check(f"y = AveragePool<{attributes}>(x)", {"x": x}, {}, {"y": y}, 18)

    def test_no_window_starts_past_the_data(self, check):
        x = noise(1, 3, 2, 2)
        nodes = "y = MaxPool<kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1>(x)"
        check(nodes, {"x": x}, {}, {"y": x[:, :, :1, :1]}, 22)


class TestResize:
    x = noise(1, 2, 3, 3)
    by_scale = {"scales": f32([1, 1, 2.5, 2.5])}
    coordinates = np.clip((np.arange(7) + 0.5) / 2.5 - 0.5, 0, 2)

    def test_linear_maps_by_the_given_scale(self, check):
        weights = relu(1 - abs(self.coordinates[:, None] - np.arange(3))).astype(np.float32)
        check(
            'y = Resize<mode = "linear">(x, , scales)',
            {"x": self.x},
            self.by_scale,
            {"y": weights @ self.x @ weights.T},
        )

    def test_nearest_maps_by_the_given_scale(self, check):
        at = np.ceil(self.coordinates - 0.5).astype(int)
        check("y = Resize(x, , scales)", {"x": self.x}, self.by_scale, {"y": self.x[:, :, at][..., at]})

    def test_nearest_on_an_exact_tie(self, check):
        x = noise(1, 1, 1, 20)
        at = [int(Fraction(2 * index + 1, 2) * Fraction(20, 6)) for index in range(6)]
        nodes = 'y = Resize<nearest_mode = "round_prefer_ceil">(x, , , sizes)'
        check(nodes, {"x": x}, {"sizes": i64([1, 1, 1, 6])}, {"y": x[..., at]})

    def test_half_pixel_for_nearest_with_floor(self, check):
        rows, columns = ([(2 * index + 1) * 3 // (2 * size) for index in range(size)] for size in (6, 5))
        attributes = 'coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor"'
        constants = {"none": f32([]), "sizes": i64([1, 2, 6, 5])}
        y = self.x[:, :, rows][..., columns]
        check(f"y = Resize<{attributes}>(x, none, none, sizes)", {"x": self.x}, constants, {"y": y}, 11)
