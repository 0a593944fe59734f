"""INT4 and E8M0 as inputs, outputs and refitted weights."""

# ruff: noqa: F401, F811
import numpy as np
import pytest
from tensorrt_bench import bench8, bench10

trt = pytest.importorskip("tensorkiln.tensorrt10")
CODES = (np.arange(24) * 7 % 16 - 8).astype(np.int8)


def packed(codes):
    halves = codes.ravel().view(np.uint8) & 15
    return halves[::2] | halves[1::2] << 4


def bytes_from(bench, plan, shape, given):
    """Runs an engine from x to y. Gives the type, the shape and the memory of y."""
    context = bench.load(plan).create_execution_context()
    assert context.set_input_shape("x", shape), bench.errors
    output = np.full(context.get_max_output_size("y") + 8, 0xA5, np.uint8)
    assert context.execute_v2([given.ctypes.data, output.ctypes.data]), bench.errors
    assert (output[-8:] == 0xA5).all()
    return context.engine.get_tensor_dtype("y"), context.get_tensor_shape("y"), output[:-8]


def plan_for(bench, tensor, shape):
    tensor.name = "y"
    bench.network.mark_output(tensor)
    profile = bench.builder.create_optimization_profile()
    declared = bench.network.get_input(0).shape
    profile.set_shape("x", [2 if n < 0 else n for n in declared], shape, [64 if n < 0 else n for n in declared])
    bench.config.add_optimization_profile(profile)
    return bench.plan()


SHAPES = [((3, 8), (3, 8)), ((8, 3), (8, 3)), ((-1, 8), (3, 8)), ((-1, 3), (8, 3)), ((-1, -1), (3, 8))]


@pytest.mark.parametrize(("declared", "shape"), SHAPES)
def test_an_int4_input(bench10, declared, shape):
    x = bench10.network.add_input("x", trt.int4, declared)
    y = bench10.network.add_dequantize(x, bench10.constant(np.float32(0.5)), trt.float32).get_output(0)
    plan = plan_for(bench10, y, shape)
    engine = bench10.load(plan)
    assert (x.dtype, engine.get_tensor_dtype("x"), engine.get_tensor_shape("x")) == (trt.int4, trt.int4, declared)
    assert engine.get_tensor_profile_shape("x", 0)[1] == shape
    _, found_shape, found = bytes_from(bench10, plan, shape, packed(CODES))
    assert found_shape == shape and found.view(np.float32).tolist() == (CODES / 2).tolist()


@pytest.mark.parametrize(("declared", "shape"), SHAPES)
def test_an_int4_output(bench10, declared, shape):
    x = bench10.network.add_input("x", trt.float32, declared)
    y = bench10.network.add_quantize(x, bench10.constant(np.float32(0.5)), trt.int4).get_output(0)
    dtype, found_shape, found = bytes_from(bench10, plan_for(bench10, y, shape), shape, CODES.astype(np.float32))
    assert (dtype, found_shape) == (trt.int4, shape) and found.tolist() == packed((CODES * 2).clip(-8, 7)).tolist()


def test_a_shuffle_keeps_int4_and_version_8_sees_bytes(bench10, bench8):
    shuffle = bench10.network.add_shuffle(bench10.network.add_input("x", trt.int4, (4, 6)))
    shuffle.first_transpose = (1, 0)
    plan = plan_for(bench10, shuffle.get_output(0), (4, 6))
    for bench, shape, shown in [(bench10, (4, 6), (trt.int4, (6, 4))), (bench8, (4, 3), (bench8.trt.uint8, (6, 2)))]:
        *described, found = bytes_from(bench, plan, shape, packed(CODES))
        assert tuple(described) == shown and found.tolist() == packed(CODES.reshape(4, 6).T).tolist()


def test_odd_numbers_of_int4_elements_are_refused(bench10):
    x = bench10.network.add_input("x", trt.int4, (3, -1))
    context = bench10.load(
        plan_for(bench10, bench10.network.add_identity(x).get_output(0), (3, 4))
    ).create_execution_context()
    assert context.set_input_shape("x", (3, 4)) and not context.set_input_shape("x", (3, 5))
    assert "even length" in bench10.errors[-1] and context.get_tensor_shape("x") == (3, 4)
    x.shape = (3, 5)
    assert bench10.plan() is None and "even number of elements" in bench10.errors[-1]


def test_a_models_int4_input_and_output(bench10, kiln, save_model):
    model = """<ir_version: 10, opset_import: ["": 21]>
        doubles (int4[24] x) => (int4[24] y) <float one = {1}, float two = {2}> {
        wide = DequantizeLinear(x, two) y = QuantizeLinear<output_dtype = 22>(wide, one) }"""
    parser = trt.OnnxParser(bench10.network, bench10.logger)
    assert parser.parse(pytest.importorskip("onnx.parser").parse_model(model).SerializeToString()), bench10.errors
    dtype, shape, found = bytes_from(bench10, bench10.plan(), (24,), packed(CODES))
    assert (dtype, shape) == (trt.int4, (24,)) and found.tolist() == packed((CODES * 2).clip(-8, 7)).tolist()


def test_every_e8m0_byte_goes_in_and_comes_out(bench10):
    given = np.arange(256, dtype=np.uint8)
    x = bench10.network.add_input("x", trt.e8m0, (256,))
    dtype, _, found = bytes_from(
        bench10, plan_for(bench10, bench10.network.add_identity(x).get_output(0), (256,)), (256,), given
    )
    assert dtype == trt.e8m0 and found.tolist() == given.tolist()
    bench10.network.get_output(0).dtype = trt.float32
    found = bytes_from(bench10, bench10.plan(), (256,), given)[2].view(np.float32)
    np.testing.assert_array_equal(found, [*2.0 ** np.arange(-127, 128), np.nan])


def test_dynamic_quantization_gives_e8m0_scales(bench10):
    x = bench10.network.add_input("x", trt.float32, (2, 2))
    scales = bench10.network.add_dynamic_quantize(x, 1, 2, trt.fp8, trt.e8m0).get_output(1)
    dtype, shape, found = bytes_from(
        bench10, plan_for(bench10, scales, (2, 2)), (2, 2), np.float32([448, 1, 0, -449 * 4])
    )
    assert (dtype, shape, found.tolist()) == (trt.e8m0, (2, 1), [127, 130])


@pytest.mark.parametrize("flag", ["REFIT", "STRIP_PLAN"])
def test_int4_weights_and_e8m0_scales_are_refitted(bench10, flag):
    network, codes = bench10.network, np.tile(CODES, 4)
    arrays = [packed(codes), np.uint8([127]), packed(codes[::-1].copy()), np.uint8([129])]
    old, old_scale, new, new_scale = (
        trt.Weights(dtype, array.ctypes.data, count)
        for (dtype, count), array in zip([(trt.int4, 96), (trt.e8m0, 1)] * 2, arrays, strict=True)
    )
    constants = network.add_constant([96], old).get_output(0), network.add_constant([], old_scale).get_output(0)
    assert network.set_weights_name(old, "codes") and network.set_weights_name(old_scale, "scale")
    weights = network.add_dequantize(*constants, trt.float32).get_output(0)
    total = network.add_elementwise(bench10.input(np.ones(96, np.float32)), weights, trt.ElementWiseOperation.SUM)
    bench10.config.set_flag(trt.BuilderFlag[flag])
    engine = bench10.load(bench10.plan(total))
    refitter = trt.Refitter(engine, bench10.logger)
    assert refitter.get_weights_prototype("codes").dtype == trt.int4
    assert not refitter.set_named_weights("codes", codes) and "96 of int4, not 96 of int8" in bench10.errors[-1]
    assert refitter.set_named_weights("codes", new) and refitter.set_named_weights("scale", new_scale)
    assert refitter.refit_cuda_engine()
    assert bench10.execute(engine.create_execution_context()).tolist() == (codes[::-1] * 4 + 1).tolist()
