"""The golden plans of the TensorRT 10 classes. Each has a function that builds it, and one that checks its engine."""

import copy
import time

import numpy as np
import tensorkiln.tensorrt10 as trt
from tensorrt_bench import Bench

X = np.float32([[1, -2, 3], [4, 5, -6]])
trtp = trt.plugin


@trtp.register("golden::add_")
def describe_add(x: trtp.TensorDesc, delta: int) -> trtp.TensorDesc:
    return x.aliased()


@trtp.impl("golden::add_")
def add_in_place(x, delta, outputs, stream):
    np.asarray(x)[...] += delta


def build_plugin(bench):
    return bench.plan(bench.network.add_plugin(trtp.op.golden.add_(bench.input(X), delta=7)))


def check_plugin(bench, engine):
    x = X.copy()
    assert engine.create_execution_context().execute_v2([x.ctypes.data] * 2)
    assert np.array_equal(x, X + 7)


def bytes_at(address, count):
    return trt.Weights(trt.uint8, address, count).numpy()


class Swap(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):
    """Swaps the two INT4 elements of each byte."""

    plugin_name, plugin_version, num_outputs = "GoldenSwap", "1", 1

    def get_capability_interface(self, type):
        return self

    def clone(self):
        return copy.copy(self)

    def attach_to_context(self, context):
        return self.clone()

    def get_fields_to_serialize(self):
        return trt.PluginFieldCollection([])

    def get_output_data_types(self, input_types):
        return input_types

    def get_output_shapes(self, inputs, shape_inputs, builder):
        return inputs

    def supports_format_combination(self, pos, in_out, num_inputs):
        return in_out[pos].desc.format == trt.TensorFormat.LINEAR

    def get_valid_tactics(self):
        return [5, 6]

    def set_tactic(self, tactic):
        self.tactic = tactic

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        assert input_desc[0].type == trt.int4 and self.tactic in (5, 6)
        bytes_at(outputs[0], 2)[...] = bytes_at(inputs[0], 2) << 4 | bytes_at(inputs[0], 2) >> 4


class SwapCreator(trt.IPluginCreatorV3One):
    name, plugin_version, field_names = "GoldenSwap", "1", trt.PluginFieldCollection([])

    def create_plugin(self, name, fields, phase):
        return Swap()


class Format(Swap):
    """Fills its output with the number of its format. It is only fast in HWC."""

    plugin_name, timing_cache_id = "GoldenFormat", "first kernels"

    def supports_format_combination(self, pos, in_out, num_inputs):
        own = in_out[pos].desc.format
        return own == in_out[0].desc.format and own in (trt.TensorFormat.LINEAR, trt.TensorFormat.HWC)

    def get_valid_tactics(self):
        return []

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        time.sleep(0 if input_desc[0].format == trt.TensorFormat.HWC else 0.02)
        bytes_at(outputs[0], X.nbytes).view(np.float32)[...] = int(input_desc[0].format)


class FormatCreator(SwapCreator):
    name = "GoldenFormat"

    def create_plugin(self, name, fields, phase):
        return Format()


class Requantize(trt.IPluginV2DynamicExt):
    """Brings INT8 from its input's scale to its output's."""

    plugin_type, plugin_version, num_outputs = "GoldenRequantize", "1", 1

    def clone(self):
        return copy.copy(self)

    def serialize(self):
        return "no state"

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, index, inputs, builder):
        return inputs[0]

    def supports_format_combination(self, pos, in_out, num_inputs):
        return in_out[pos].type in (trt.int8, trt.float32) and in_out[pos].format == trt.TensorFormat.LINEAR

    def configure_plugin(self, inputs, outputs):
        pass

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        assert (input_desc[0].type, input_desc[0].scale, output_desc[0].scale) == (trt.int8, 1, 0.5)
        bytes_at(outputs[0], X.size)[...] = 2 * bytes_at(inputs[0], X.size)


class RequantizeCreator(trt.IPluginCreator):
    name, plugin_version, field_names = "GoldenRequantize", "1", trt.PluginFieldCollection([])

    def create_plugin(self, name, fields):
        return Requantize()

    def deserialize_plugin(self, name, data):
        return Requantize()


CREATORS = [SwapCreator(), FormatCreator(), RequantizeCreator()]
assert all(trt.get_plugin_registry().register_creator(creator, "") for creator in CREATORS)


def build_coded(bench):
    swapped = bench.network.add_plugin_v3([bench.network.add_input("x", trt.int4, (4,))], [], Swap())
    swapped.get_output(0).name = "y"
    return bench.plan(swapped)


def check_coded(bench, engine):
    assert (engine.get_tensor_dtype("y"), engine.get_tensor_shape("y")) == (trt.int4, (4,))
    x, y = np.uint8([0x1E, 0x78]), np.zeros(2, np.uint8)
    assert engine.create_execution_context().execute_v2([x.ctypes.data, y.ctypes.data])
    assert y.tolist() == [0xE1, 0x87]


def build_format(bench):
    bench.config.builder_optimization_level = 3
    bench.config.set_flag(trt.BuilderFlag.REFIT)
    return bench.plan(bench.network.add_plugin_v3([bench.input(X[:, None])], [], Format()))


def check_format(bench, engine):
    bench.arrays["x0"] = X[:, None]
    assert (bench.execute(engine.create_execution_context()) == int(trt.TensorFormat.HWC)).all()
    assert trt.Refitter(engine, bench.logger).refit_cuda_engine()
    assert (bench.execute(engine.create_execution_context()) == int(trt.TensorFormat.HWC)).all()


def build_scaled(bench):
    """The first plugin is left unused, so that the stored one has another number than 0."""
    x = bench.input(X)
    _, layer = (bench.network.add_plugin_v2([x], Requantize()) for _ in range(2))
    assert layer.get_input(0).set_dynamic_range(-127, 127) and layer.get_output(0).set_dynamic_range(-63.5, 63.5)
    bench.config.set_flag(trt.BuilderFlag.INT8)
    return bench.plan(layer)


def check_scaled(bench, engine):
    bench.arrays["x0"] = X
    assert np.array_equal(bench.execute(engine.create_execution_context()), X)


def cache_inputs():
    return np.zeros((1, 1, 3, 2), np.float32), np.float32([[[[1, 2]]]]), np.int32([1])


def build_cache(bench):
    cache, update, start = map(bench.input, cache_inputs())
    negated = bench.network.add_unary(update, trt.UnaryOperation.NEG).get_output(0)
    negated.name = "negated"
    assert bench.network.mark_debug(negated) and bench.network.mark_unfused_tensors_as_debug_tensors()
    layer = bench.network.add_kv_cache_update(cache, negated, start, trt.KVCacheMode.LINEAR)
    layer.get_output(0).name = "next"
    bench.config.hardware_compatibility_level = trt.HardwareCompatibilityLevel.SAME_COMPUTE_CAPABILITY
    return bench.plan(layer)


def check_cache(bench, engine):
    assert engine.get_aliased_input_tensor("next") == "x0" and engine.is_debug_tensor("negated")
    assert engine.hardware_compatibility_level == trt.HardwareCompatibilityLevel.SAME_COMPUTE_CAPABILITY
    arrays, context = cache_inputs(), engine.create_execution_context()
    context.unfused_tensors_debug_state = True
    assert context.unfused_tensors_debug_state
    assert context.execute_v2([array.ctypes.data for array in (*arrays, arrays[0])])
    assert arrays[0].ravel().tolist() == [0, 0, -1, -2, 0, 0]


def build_shapes(bench):
    """`x1` is both a shape and data, and `size` is an output for shapes."""
    network, shape = bench.network, np.int64([3, 2])
    reshaped = network.add_shuffle(bench.input(X))
    reshaped.set_input(1, bench.input(shape))
    size = network.add_shape(reshaped.get_output(0)).get_output(0)
    size.name = "size"
    assert network.mark_output_for_shapes(size)
    profile = bench.builder.create_optimization_profile()
    profile.set_shape_input("x1", [1, 1], [3, 2], [6, 6])
    bench.config.add_optimization_profile(profile)
    floats = network.add_cast(network.get_input(1), trt.float32)
    reshaped.get_output(0).name, floats.get_output(0).name = "reshaped", "floats"
    return bench.plan(reshaped, floats)


def check_shapes(bench, engine):
    assert engine.get_tensor_dtype("size") == trt.int64
    arrays = {"x0": X, "x1": np.int64([1, 6]), "size": np.zeros(2, np.int64)}
    arrays |= {"reshaped": np.zeros(6, np.float32), "floats": np.zeros(2, np.float32)}
    context = engine.create_execution_context()
    assert all(context.set_tensor_address(name, array.ctypes.data) for name, array in arrays.items())
    assert context.execute_async_v3(0), bench.errors
    assert arrays["size"].tolist() == arrays["floats"].tolist() == [1, 6]
    assert np.array_equal(arrays["reshaped"], X.ravel())


# Whole numbers up to 127, which INT8 holds exactly.
ROW = np.float32([[127, -2, 3, 0] * 4])
MATRIX = np.eye(16, dtype=np.float32) * 127
OFFSETS = np.arange(16, dtype=np.float32)[None]


def build_stripped(bench):
    """In INT8. The matrix is left out, and the offsets stay."""
    network, plain = bench.network, trt.MatrixOperation.NONE
    x, matrix, offsets = bench.input(ROW), bench.constant(MATRIX), bench.constant(OFFSETS)
    assert x.set_dynamic_range(-127, 127)
    assert network.set_weights_name(MATRIX, "matrix") and network.set_weights_name(OFFSETS, "offsets")
    assert network.mark_weights_refittable("matrix")
    product = network.add_matrix_multiply(x, plain, matrix, plain).get_output(0)
    for flag in (trt.BuilderFlag.INT8, trt.BuilderFlag.STRIP_PLAN, trt.BuilderFlag.REFIT_INDIVIDUAL):
        bench.config.set_flag(flag)
    return bench.plan(network.add_elementwise(product, offsets, trt.ElementWiseOperation.SUM))


def check_stripped(bench, engine):
    refitter = trt.Refitter(engine, bench.logger)
    assert refitter.get_missing_weights() == ["matrix"]
    assert refitter.set_named_weights("matrix", MATRIX) and refitter.refit_cuda_engine()
    # The range rounds the fraction away.
    bench.arrays["x0"] = ROW - np.float32(0.25)
    np.testing.assert_allclose(bench.execute(engine.create_execution_context()), ROW @ MATRIX + OFFSETS, rtol=1e-6)


CODES = np.full(40, 0xF2, np.uint8)
INT4_WEIGHTS = trt.Weights(trt.int4, CODES.ctypes.data, 80)


def build_int4_weights(bench):
    network = bench.network
    codes = network.add_constant([80], INT4_WEIGHTS).get_output(0)
    assert network.set_weights_name(INT4_WEIGHTS, "codes")
    weights = network.add_dequantize(codes, bench.constant(np.array(0.5, np.float32)), trt.float32).get_output(0)
    bench.config.set_flag(trt.BuilderFlag.REFIT)
    return bench.plan(
        network.add_elementwise(bench.input(np.ones(80, np.float32)), weights, trt.ElementWiseOperation.SUM)
    )


def check_int4_weights(bench, engine):
    bench.arrays["x0"] = np.ones(80, np.float32)
    assert bench.execute(engine.create_execution_context()).tolist() == [2, 0.5] * 40
    refitter, others = trt.Refitter(engine, bench.logger), np.full(40, 0x4E, np.uint8)
    assert refitter.get_weights_prototype("codes").dtype == trt.int4
    assert refitter.set_named_weights("codes", trt.Weights(trt.int4, others.ctypes.data, 80))
    assert refitter.refit_cuda_engine()
    assert bench.execute(engine.create_execution_context()).tolist() == [0, 3] * 40


RECIPES = {
    "api10-cache.plan": (build_cache, check_cache),
    "api10-coded.plan": (build_coded, check_coded),
    "api10-format.plan": (build_format, check_format),
    "api10-int4.plan": (build_int4_weights, check_int4_weights),
    "api10-plugin.plan": (build_plugin, check_plugin),
    "api10-scaled.plan": (build_scaled, check_scaled),
    "api10-shapes.plan": (build_shapes, check_shapes),
    "api10.stripped": (build_stripped, check_stripped),
}


def build(name):
    bench = Bench(trt)
    plan = RECIPES[name][0](bench)
    assert plan is not None, bench.errors
    return bytes(plan)


def check(name, plan):
    bench = Bench(trt)
    engine = bench.load(plan)
    assert engine is not None, bench.errors
    RECIPES[name][1](bench, engine)
