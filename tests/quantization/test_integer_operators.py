"""Files that are already quantized run on the 8-bit kernels at the default precision, with exact results."""

import numpy as np
import onnx
import pytest
from small_networks import steps_of

lots = np.random.default_rng(0)


@pytest.fixture(params=["cpu", "cuda"])
def device(kiln, request):
    kiln.skip_without(request.param)
    return f"--backend={request.param}"


def steps(element, *shape):
    return lots.integers(np.iinfo(element).min, np.iinfo(element).max, shape, element, endpoint=True)


def run(kiln, device, nodes, x, **constants):
    """The output, what ONNX's reference makes it, and the ops of the plan's steps."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g () => (float[] y) {{ {nodes} }}')
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("x", onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    onnx.save(model, "model.onnx")
    kiln("build", "model.onnx", "-o", "model.plan", device, "--effort=0")
    expected = pytest.importorskip("onnx.reference").ReferenceEvaluator(model).run(None, {"x": x})[0]
    return kiln.run("model.plan", x=x)["y"], expected, [step["op"] for step in steps_of(kiln, "model.plan")]


@pytest.mark.parametrize(("element", "weights"), [("u1", "i1"), ("i1", "i1"), ("u1", "u1")])
@pytest.mark.parametrize("zero", [0, 9])
def test_integer_matmul(kiln, device, element, weights, zero):
    constants = {"w": steps(weights, 700, 37), "xz": steps(element), "wz": np.array(zero, weights)}
    y, expected, ops = run(kiln, device, "y = MatMulInteger(x, w, xz, wz)", steps(element, 2, 9, 700), **constants)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert set(ops) == {"quantizedMatmul"}


def test_sums_beyond_the_integers_of_a_float_stay_exact(kiln, device):
    x, w = np.full((2, 601), 255, "u1"), np.full((601, 3), 127, "i1")
    y, _, ops = run(kiln, device, "y = MatMulInteger(x, w)", x, w=w)
    assert y.tolist() == [[601 * 255 * 127] * 3] * 2
    assert "matmul" not in ops


def test_a_deep_integer_convolution_is_split_into_8_bit_ones(kiln, device):
    constants = {"w": steps("i1", 19, 500, 3, 3), "xz": np.uint8(7), "wz": np.int8(1)}
    nodes = "y = ConvInteger<pads = [1, 1, 1, 1]>(x, w, xz, wz)"
    y, expected, ops = run(kiln, device, nodes, steps("u1", 1, 500, 4, 5), **constants)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert "conv" not in ops


@pytest.mark.parametrize(("groups", "weights"), [(1, "i1"), (1, "u1"), (2, "i1"), (16, "i1"), (16, "u1")])
def test_qlinear_convolution(kiln, device, groups, weights):
    # The scales are powers of two, so that no rounding is left to the order of the steps.
    y, expected, ops = run(
        kiln,
        device,
        f"y = QLinearConv<pads = [1, 0, 1, 2], group = {groups}>(x, s, xz, w, ws, wz, s, yz, b)",
        steps("u1", 1, 16, 7, 9),
        s=np.float32(0.5),
        xz=np.uint8(101),
        yz=np.uint8(120),
        w=steps(weights, 16, 16 // groups, 3, 3),
        ws=np.float32(2.0 ** -lots.integers(9, 12, 16)),
        wz=np.full(16, 0 if weights == "i1" else 131, weights),
        b=lots.integers(-9999, 9999, 16, "i4"),
    )
    np.testing.assert_array_equal(y, expected, strict=True)
    assert device != "--backend=cpu" or ("quantizedConv" in ops and not {"conv", "pointwise"} & set(ops))


def test_dynamic_quantization_ends_in_its_product(kiln, device):
    nodes = """q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) f = Cast<to = 1>(p)
        both = Mul(s, ws) r = Mul(f, both) y = Add(r, b)"""
    x = lots.integers(-100, 155, (3, 5, 64), endpoint=True).astype("f")
    x[0, 0, :2] = -100, 155
    y, expected, ops = run(
        kiln, device, nodes, x, w=steps("i1", 64, 48), ws=lots.random(48, "f"), b=lots.random(48, "f")
    )
    np.testing.assert_allclose(y, expected, rtol=1e-6, atol=1e-6)
    assert ops[-1] == "quantizedMatmul"


def test_quantize_and_dequantize_nodes_fuse_on_the_cpu(kiln):
    nodes = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) v = DequantizeLinear(w, half)
        c = Conv<pads = [1, 1, 1, 1]>(d, v) y = QuantizeLinear(c, big, z)"""
    # Ties, which a product with the scale's reciprocal would not all keep.
    x = (lots.integers(-100, 100, (1, 8, 6, 6)) + 0.5).astype("f") * np.float32(7)
    constants = {"s": np.float32(7), "z": np.int8(-3), "half": np.float32(0.5), "big": np.float32(2048)}
    y, expected, ops = run(kiln, "--backend=cpu", nodes, x, w=steps("i1", 8, 8, 3, 3), **constants)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert "quantizedConv" in ops and "conv" not in ops


def test_a_residual_block_of_int8_nodes_is_one_step_on_unsigned_bytes(kiln):
    nodes = """q = QuantizeLinear(x, s, low) d = DequantizeLinear(q, s, low) v = DequantizeLinear(w, s)
        c = Conv<pads = [1, 1, 1, 1]>(d, v) cq = QuantizeLinear(c, big, z) cd = DequantizeLinear(cq, big, z)
        a = Add(cd, d) aq = QuantizeLinear(a, big, z) ad = DequantizeLinear(aq, big, z)
        p = MaxPool<kernel_shape = [2, 2]>(ad) pq = QuantizeLinear(p, big, z) y = DequantizeLinear(pq, big, z)"""
    constants = {"s": np.float32(0.5), "low": np.int8(-128), "z": np.int8(-3), "big": np.float32(256)}
    x = lots.integers(-9, 140, (1, 24, 6, 6)).astype("f")
    y, expected, ops = run(kiln, "--backend=cpu", nodes, x, w=steps("i1", 24, 24, 3, 3), **constants)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert [op for op in ops if op != "convert"] == ["pointwise", "quantizedConv", "pool", "pointwise"]
