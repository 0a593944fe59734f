"""Layers that are written in Python."""

# ruff: noqa: F401, F811
import copy
import gc
import json
import time

import numpy as np
import numpy.typing as npt
import pytest
from tensorrt_bench import Bench, assert_close, bench10, random

trt = pytest.importorskip("tensorkiln.tensorrt10")
trtp = trt.plugin
X = random(3, 4)
STRONGLY_TYPED = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)


def view(desc, address):
    return trt.Weights(desc.type, address, trt.volume(desc.dims)).numpy().reshape(desc.dims)


def with_rows(bench, most):
    profile = bench.builder.create_optimization_profile()
    profile.set_shape("x0", (1, 4), (2, 4), (most, 4))
    bench.config.add_optimization_profile(profile)


class Above(trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):
    """The elements above a limit, and their count."""

    plugin_name, plugin_version, num_outputs = "Above", "1", 2
    live = 0

    def __init__(self, limit):
        self.limit = limit

    def get_capability_interface(self, type):
        return self

    def clone(self):
        Above.live += 1
        return copy.copy(self)

    def destroy(self):
        Above.live -= 1

    def attach_to_context(self, context):
        assert context.gpu_allocator.deallocate(context.gpu_allocator.allocate(64, 16, 0))
        return self.clone()

    def get_fields_to_serialize(self):
        return trt.PluginFieldCollection(
            [trt.PluginField("limit", np.array([self.limit]), trt.PluginFieldType.FLOAT32)]
        )

    def get_output_data_types(self, input_types):
        return [input_types[0], trt.int64]

    def get_output_shapes(self, inputs, shape_inputs, builder):
        assert not inputs[0][0].is_constant() and inputs[0][1].get_constant_value() == 4
        bound = builder.operation(trt.DimensionOperation.PROD, *inputs[0])
        return [trt.DimsExprs([builder.declare_size_tensor(1, builder.constant(1), bound)]), trt.DimsExprs(0)]

    def supports_format_combination(self, pos, in_out, num_inputs):
        return in_out[pos].desc.format == trt.TensorFormat.LINEAR

    def get_workspace_size(self, inputs, outputs):
        return 4 * trt.volume(inputs[0].max)

    def get_valid_tactics(self):
        return [7]

    def set_tactic(self, tactic):
        self.tactic = tactic

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        if np.isnan(self.limit):
            raise ArithmeticError("no limit")
        assert self.tactic == 7
        x = view(input_desc[0], workspace)
        x[...] = view(input_desc[0], inputs[0])
        kept = x[x > self.limit]
        view(output_desc[0], outputs[0])[: kept.size] = kept
        view(output_desc[1], outputs[1])[...] = kept.size


class AboveCreator(trt.IPluginCreatorV3One):
    name, plugin_version = "Above", "1"
    field_names = trt.PluginFieldCollection([trt.PluginField("limit", np.array([]), trt.PluginFieldType.FLOAT32)])

    def create_plugin(self, name, fields, phase):
        return Above(fields[0].data.item()).clone()


class Repeat(trt.IPluginV2DynamicExt):
    plugin_type, plugin_version, num_outputs = "Repeat", "1", 1

    def __init__(self, times):
        self.times = times

    def clone(self):
        return copy.copy(self)

    def serialize(self):
        return json.dumps(self.times)

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, index, inputs, builder):
        lengths = trt.DimsExprs(inputs[0])
        lengths[0] = builder.operation(trt.DimensionOperation.PROD, lengths[0], builder.constant(self.times))
        return lengths

    def supports_format_combination(self, pos, in_out, num_inputs):
        return (in_out[pos].type, in_out[pos].format) == (trt.float32, trt.TensorFormat.LINEAR)

    def configure_plugin(self, inputs, outputs):
        pass

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        view(output_desc[0], outputs[0])[...] = view(input_desc[0], inputs[0]).repeat(self.times, 0)


class RepeatCreator(trt.IPluginCreator):
    name, plugin_version = "Repeat", "1"
    field_names = trt.PluginFieldCollection([trt.PluginField("times", np.array([]), trt.PluginFieldType.INT32)])

    def create_plugin(self, name, fields):
        return Repeat(fields[0].data.item())

    def deserialize_plugin(self, name, data):
        return Repeat(json.loads(data))


@pytest.fixture
def creators():
    registry, made = trt.get_plugin_registry(), [AboveCreator(), RepeatCreator()]
    assert all(registry.register_creator(creator, "") for creator in made)
    assert registry.get_creator("Above", "1") is made[0] and made[1] in registry.plugin_creator_list
    yield
    assert all(map(registry.deregister_creator, made)) and registry.get_creator("Above", "1") is None


def test_a_v3_plugin_with_a_length_that_depends_on_data(bench10, creators):
    gc.collect()
    before = Above.live
    bench = Bench(trt)
    layer = bench.network.add_plugin_v3([bench.input(X, (-1, 4))], [], Above(0.25))
    assert layer.plugin.limit == 0.25
    with_rows(bench, 5)
    kept, count = bench.run(layer)
    assert kept.tolist() == X[X > 0.25].tolist() and count == kept.size
    del bench, layer
    gc.collect()
    assert Above.live == before


def test_plugins_serve_a_models_nodes(bench10, creators, kiln, save_model):
    model = (
        "(float[n, 4] x0) => (float[m] y) { r = example.Repeat<times = 2>(x0) y, c = example.Above<limit = 0.5>(r) }"
    )
    assert trt.OnnxParser(bench10.network, bench10.logger).parse_from_file(save_model(model))
    with_rows(bench10, 3)
    bench10.arrays["x0"] = X
    assert bench10.run().tolist() == X.repeat(2, 0)[X.repeat(2, 0) > 0.5].tolist()


def test_a_node_gives_a_plugin_shape_inputs(bench10, kiln, save_model):
    class Cropped(Above):
        plugin_name, num_outputs = "Cropped", 1

        def get_output_data_types(self, input_types):
            return input_types

        def get_output_shapes(self, inputs, shape_inputs, builder):
            return shape_inputs

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            view(output_desc[0], outputs[0])[...] = view(input_desc[0], inputs[0])[
                tuple(map(slice, output_desc[0].dims))
            ]

    creator = AboveCreator()
    creator.name, creator.create_plugin = "Cropped", lambda *arguments: Cropped(0).clone()
    assert bench10.builder.get_plugin_registry().register_creator(creator)
    node = "example.Cropped<tensorrt_plugin_shape_input_indices = [0]>(s, x0)"
    model = save_model(f"(float[3, 4] x0) => (float[2, 3] y) <int64[2] s = {{2, 3}}> {{ y = {node} }}")
    assert trt.OnnxParser(bench10.network, bench10.logger).parse_from_file(model)
    bench10.arrays["x0"] = X
    engine = bench10.builder.build_engine_with_config(bench10.network, bench10.config)
    assert_close(bench10.execute(engine.create_execution_context()), X[:2, :3])


class Stamp(Above):
    """Fills its output with its tactic. All tactics but one are slow."""

    plugin_name, num_outputs = "Stamp", 1

    def get_output_data_types(self, input_types):
        return input_types

    def get_output_shapes(self, inputs, shape_inputs, builder):
        return inputs

    def get_valid_tactics(self):
        return range(1, 13)

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        time.sleep(0 if self.tactic == self.limit else 0.02)
        view(output_desc[0], outputs[0])[...] = self.tactic


@pytest.fixture
def register():
    registry, made = trt.get_plugin_registry(), []

    def add(plugin, name=None):
        """Under another name, the plugin becomes a subclass that has it."""
        plugin = type(plugin.__name__, (plugin,), {"plugin_name": name}) if name else plugin

        class Creator(AboveCreator):
            name = plugin.plugin_name

            def create_plugin(self, name, fields, phase):
                return plugin(fields[0].data.item() if fields else 0).clone()

        made.append(Creator())
        assert registry.register_creator(made[-1], "")

    yield add
    assert all(map(registry.deregister_creator, made))


def test_the_fastest_tactic_is_kept_for_all_shapes_and_through_a_refit(bench10, register):
    register(Stamp)
    bench10.config.builder_optimization_level = 3
    bench10.config.set_flag(trt.BuilderFlag.REFIT)
    with_rows(bench10, 4096)
    engine = bench10.load(bench10.plan(bench10.network.add_plugin_v3([bench10.input(X, (-1, 4))], [], Stamp(11))))
    assert (bench10.execute(engine.create_execution_context()) == 11).all()
    assert trt.Refitter(engine, bench10.logger).refit_cuda_engine()
    assert (bench10.execute(engine.create_execution_context()) == 11).all()


FLOAT, HALF = trt.float32, trt.float16
LINEAR, HWC, CHW2, CHW32 = (getattr(trt.TensorFormat, name) for name in ("LINEAR", "HWC", "CHW2", "CHW32"))
IMAGE = np.arange(24, dtype=np.float32).reshape(1, 3, 2, 4)


class Formats(Stamp):
    """Adds its tactic and the channel's number. Each combination has two tactics, and `limit` names the fast one."""

    plugin_name = "Formats"
    tactics = {(FLOAT, LINEAR): 100, (FLOAT, HWC): 200, (FLOAT, CHW32): 300, (HALF, LINEAR): 400, (HALF, CHW2): 500}
    ran = set()

    def supports_format_combination(self, pos, in_out, num_inputs):
        first, own = ((tensor.desc.type, tensor.desc.format) for tensor in (in_out[0], in_out[pos]))
        return own == first and own in self.tactics

    def configure_plugin(self, inputs, outputs):
        self.first = self.tactics[inputs[0].desc.type, inputs[0].desc.format]

    def get_valid_tactics(self):
        return [self.first, self.first + 10]

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        desc = input_desc[0]
        Formats.ran.add(self.tactic)
        time.sleep(0 if self.tactic == self.limit else 0.01)
        batch, channels, *image = desc.dims
        vector = {LINEAR: 1, HWC: channels, CHW2: 2, CHW32: 32}[desc.format]
        groups = -(-channels // vector)
        packed = trt.PluginTensorDesc((batch, groups, np.prod(image), vector), desc.type)
        numbers = np.arange(groups * vector).reshape(groups, 1, vector)
        view(packed, outputs[0])[...] = view(packed, inputs[0]) + numbers + self.tactic


def plan_formats(bench, plugin, *flags, precision=None):
    bench.config.builder_optimization_level = 3
    for flag in flags:
        bench.config.set_flag(getattr(trt.BuilderFlag, flag))
    profile = bench.builder.create_optimization_profile()
    profile.set_shape("x0", (1, 3, 2, 4), (2, 3, 2, 4), (4, 3, 2, 4))
    bench.config.add_optimization_profile(profile)
    layer = bench.network.add_plugin_v3([bench.input(IMAGE, (-1, 3, 2, 4))], [], plugin)
    if precision is not None:
        layer.precision = precision
    Formats.ran.clear()
    return bench.plan(layer)


def tactic_of(bench, engine):
    (tactic,) = np.unique(bench.execute(engine.create_execution_context()) - IMAGE - np.arange(3).reshape(3, 1, 1))
    return tactic


@pytest.mark.parametrize(
    ("fast", "flags"), [(110, []), (210, []), (300, ["STRIP_PLAN"]), (200, ["FP16"]), (510, ["FP16"])]
)
def test_the_fastest_of_all_combinations_is_kept_through_a_refit(bench10, register, fast, flags):
    register(Formats)
    engine = bench10.load(plan_formats(bench10, Formats(fast), "REFIT", *flags))
    assert {tactic // 100 for tactic in Formats.ran} == ({1, 2, 3, 4, 5} if "FP16" in flags else {1, 2, 3})
    assert "STRIP_PLAN" in flags or tactic_of(bench10, engine) == fast
    Formats.ran.clear()
    assert trt.Refitter(engine, bench10.logger).refit_cuda_engine() and not Formats.ran
    assert tactic_of(bench10, engine) == fast


def test_a_limit_or_a_precision_leaves_combinations_out(bench10, register):
    register(Formats)
    limited = Formats(200)
    limited.format_combination_limit = 2
    assert plan_formats(bench10, limited) and Formats.ran == {100, 110, 300, 310}
    assert plan_formats(Bench(trt), Formats(200), "FP16", precision=FLOAT)
    assert Formats.ran == {100, 110, 200, 210, 300, 310}


def test_a_timing_cache_keeps_the_combinations_of_one_id(bench10, register):
    register(Formats)
    cache = bench10.config.create_timing_cache(b"")

    def is_timed(cache_id):
        bench, plugin = Bench(trt), Formats(210)
        plugin.timing_cache_id = cache_id
        assert bench.config.set_timing_cache(cache, False)
        plan = plan_formats(bench, plugin)
        was_timed = bool(Formats.ran)
        assert tactic_of(bench, bench.load(plan)) == 210
        return was_timed

    assert [is_timed("old"), is_timed("old"), is_timed("new")] == [True, False, True]


class Quantized(Formats):
    """Doubles its input, where the output's scale is twice the input's. Only INT8 in CHW4 is fast."""

    plugin_name = "Quantized"
    tactics = {(FLOAT, LINEAR): 100, (FLOAT, HWC): 200, (trt.int8, LINEAR): 600, (trt.int8, trt.TensorFormat.CHW4): 700}

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        desc = input_desc[0]
        Formats.ran.add(self.tactic)
        time.sleep(0 if self.tactic == 710 else 0.01)
        packed = trt.PluginTensorDesc((desc.dims[0], 3 if desc.format == LINEAR else 4, *desc.dims[2:]), desc.type)
        view(packed, outputs[0])[...] = view(packed, inputs[0]) * 2 * desc.scale / output_desc[0].scale


def test_the_fastest_combination_with_int8_gets_its_scales(bench10, register):
    register(Quantized)
    bench10.config.builder_optimization_level = 3
    bench10.config.set_flag(trt.BuilderFlag.INT8)
    x = bench10.input(IMAGE)
    layer = bench10.network.add_plugin_v3([x], [], Quantized(0))
    assert x.set_dynamic_range(-127, 127) and layer.get_output(0).set_dynamic_range(-254, 254)
    context = bench10.load(bench10.plan(layer)).create_execution_context()
    Formats.ran.clear()
    assert np.array_equal(bench10.execute(context), IMAGE * 2) and Formats.ran == {710}


def test_a_script_reads_the_capabilities_of_a_compiled_plugin(bench10, build_folder):
    registry = bench10.builder.get_plugin_registry()
    assert registry.load_library(f"{build_folder}/tests/plugins/positives.so")
    creator = registry.get_creator("Positives", "1", "")
    plugin = creator.create_plugin("kept", trt.PluginFieldCollection([]), trt.TensorRTPhase.BUILD)
    build = plugin.get_capability_interface(trt.PluginCapabilityType.BUILD)
    assert (build.num_outputs, build.format_combination_limit, build.timing_cache_id) == (2, 100, "")
    assert isinstance(plugin.get_capability_interface(trt.PluginCapabilityType.RUNTIME), trt.IPluginV3OneRuntime)


class Halve(Stamp):
    """Takes only BF16, and at most 8 rows."""

    plugin_name, metadata_string = "Halve", "by two"

    def supports_format_combination(self, pos, in_out, num_inputs):
        desc = in_out[pos].desc
        return (desc.type, desc.format) == (trt.bfloat16, trt.TensorFormat.LINEAR) and 0 < in_out[pos].max[0] <= 8

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        x, y = (trt.Weights(trt.float16, address, X.size).numpy().view(np.uint16) for address in (*inputs, *outputs))
        y[...] = x - (1 << 7)


def test_a_plugin_chooses_by_its_ranges_and_may_want_bf16(bench10, register):
    register(Halve)
    with_rows(bench10, 8)
    x = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    bench10.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    engine = bench10.load(bench10.plan(bench10.network.add_plugin_v3([bench10.input(x, (-1, 4))], [], Halve(0))))
    assert np.array_equal(bench10.execute(engine.create_execution_context()), x / 2)
    assert "by two" in engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)


def test_without_its_creator_a_plugin_gets_its_first_tactic(bench10, register):
    bench10.config.builder_optimization_level = 3
    plan = bench10.plan(bench10.network.add_plugin_v3([bench10.input(X)], [], Stamp(11)))
    assert any("cannot be timed" in line for line in bench10.log)
    register(Stamp)
    assert (bench10.execute(bench10.load(plan).create_execution_context()) == 1).all()


@pytest.mark.parametrize(
    ("overrides", "attribute", "expected"), [(False, "", -X), (True, "", 1), (False, '<plugin_namespace = "">', 1)]
)
def test_a_plugin_takes_an_operators_place_only_when_asked(
    bench10, register, kiln, save_model, overrides, attribute, expected
):
    register(Stamp, "Neg")
    parser = trt.OnnxParser(bench10.network, bench10.logger)
    if overrides:
        parser.set_flag(trt.OnnxParserFlag.ENABLE_PLUGIN_OVERRIDE)
    assert parser.parse_from_file(save_model(f"(float[3, 4] x0) => (float[3, 4] y) {{ y = Neg{attribute}(x0) }}"))
    bench10.arrays["x0"] = X
    assert (bench10.run() == expected).all()


def test_a_plugin_sees_int4_elements_in_pairs(bench10, register):
    class Swap(Stamp):
        """Swaps the two elements of each byte."""

        plugin_name = "Swap"

        def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
            assert (input_desc[0].type, input_desc[0].dims, output_desc[0].type) == (trt.int4, (4,), trt.int4)
            given, wanted = (trt.Weights(trt.uint8, address, 2).numpy() for address in inputs + outputs)
            wanted[...] = given << 4 | given >> 4

    register(Swap)
    network, one = bench10.network, bench10.constant(np.float32(1))
    codes = network.add_quantize(bench10.input(np.float32([1, -2, 7, -8])), one, trt.int4).get_output(0)
    swapped = network.add_plugin_v3([codes], [], Swap(0)).get_output(0)
    assert swapped.dtype == trt.int4
    assert bench10.run(network.add_dequantize(swapped, one, trt.float32)).tolist() == [-2, 1, -8, 7]


def test_a_plugins_exception_comes_out_of_the_call(bench10, creators):
    with_rows(bench10, 3)
    with pytest.raises(ArithmeticError, match="no limit"):
        bench10.run(bench10.network.add_plugin_v3([bench10.input(X, (-1, 4))], [], Above(np.nan)))
    bench = Bench(trt)
    with pytest.raises(AssertionError):
        bench.plan(bench.network.add_plugin_v3([bench.input(X)], [], Above(0)))


def test_a_resource_lives_while_it_has_users():
    class Resource(trt.IPluginResource):
        is_released = False

        def clone(self):
            return Resource()

        def release(self):
            self.is_released = True

    registry = trt.get_plugin_registry()
    shared = registry.acquire_plugin_resource("key", Resource())
    assert registry.acquire_plugin_resource("key", Resource()) is shared
    assert [(registry.release_plugin_resource("key"), shared.is_released) for _ in range(3)] == [
        (0, 0),
        (0, 1),
        (-1, 1),
    ]


@trtp.register("test::pad")
def describe_pad(x: trtp.TensorDesc, pads: npt.NDArray[np.int32], mode: str = "wrap") -> trtp.TensorDesc:
    y = x.like()
    y.shape_expr[0] += int(pads.sum())
    return y


@trtp.impl("test::pad")
def pad(x, mode, pads, outputs):
    np.asarray(outputs[0])[...] = np.pad(x, [pads, (0, 0)], mode)


@trtp.register("test::rows")
def describe_rows(x: trtp.TensorDesc, limit: float) -> tuple[trtp.TensorDesc, trtp.TensorDesc]:
    count = trtp.size_tensor(trtp.cdiv(x.shape_expr[0], 2), x.shape_expr[0])
    return trtp.from_shape_expr((count.expr(), x.shape_expr[1]), x.dtype), count


@trtp.impl("test::rows")
def rows(x, limit, outputs, stream):
    kept = np.asarray(x)[np.asarray(x)[:, 0] > limit]
    np.asarray(outputs[0].aliased(kept.shape))[...] = kept
    np.asarray(outputs[1])[...] = len(kept)


@trtp.register("test::add_")
def describe_add(x: trtp.TensorDesc, delta: int) -> trtp.TensorDesc:
    return x.aliased()


@trtp.impl("test::add_")
def add_in_place(x, delta, outputs, stream):
    np.asarray(x)[...] += delta


@trtp.register("test::probe")
def describe_probe(x: trtp.TensorDesc) -> trtp.TensorDesc:
    return x.like()


@trtp.impl("test::probe")
def probe(x, outputs, stream, tactic):
    np.asarray(outputs[0])[...] = x.dtype.itemsize + 10 * tactic


def test_functions_as_a_layer(bench10):
    padded = bench10.network.add_plugin(trtp.op.test.pad(bench10.input(X, (-1, 4)), pads=np.int32([2, 1])))
    with_rows(bench10, 8)
    kept, count = bench10.run(bench10.network.add_plugin(trtp.op.test.rows(padded.get_output(0), limit=X[:, 0].min())))
    whole = np.pad(X, [(2, 1), (0, 0)], "wrap")
    assert_close(kept, whole[whole[:, 0] > X[:, 0].min()])
    assert count == 4


def test_functions_serve_a_models_node(bench10, kiln, save_model):
    node = 'example.pad<pads = [0, 1], mode = "edge", plugin_namespace = "test">(x0)'
    model = save_model(f"(float[3, 4] x0) => (float[4, 4] y) {{ y = {node} }}")
    assert trt.OnnxParser(bench10.network, bench10.logger).parse_from_file(model)
    bench10.arrays["x0"] = X
    assert_close(bench10.run(), X[[0, 1, 2, 2]])


def test_an_aliased_output_leaves_its_input_to_other_readers(bench10):
    network, x = bench10.network, bench10.input(X.copy())
    first = network.add_plugin(trtp.op.test.add_(x, delta=2))
    second = network.add_plugin(trtp.op.test.add_(first.get_output(0), delta=4))
    both = network.add_elementwise(second.get_output(0), first.get_output(0), trt.ElementWiseOperation.PROD)
    assert_close(bench10.run(both), (X + 2) * (X + 6))
    assert_close(bench10.arrays["x0"], X)


def test_an_aliased_output_may_be_bound_to_its_input(bench10):
    x, tensor = X.copy(), bench10.input(X)
    for delta in (2, 4):
        layer = bench10.network.add_plugin(trtp.op.test.add_(tensor, delta=delta))
        tensor = layer.get_output(0)
    assert bench10.load(bench10.plan(layer)).create_execution_context().execute_v2([x.ctypes.data] * 2)
    assert_close(x, X + 6)


def test_a_plugin_gets_the_networks_types_unless_it_names_others(bench10):
    def probed(array, flags):
        bench = Bench(trt, flags)
        found = bench.run(bench.network.add_plugin(trtp.op.test.probe(bench.input(array))))
        assert found.dtype == array.dtype
        return found[0, 0]

    assert [probed(X, 0), probed(X, STRONGLY_TYPED), probed(X.astype(np.float16), STRONGLY_TYPED)] == [4, 4, 2]
    trtp.autotune("test::probe")(lambda x, outputs: [trtp.AutoTuneCombination("INT8|FP16, FP32|FP16", tactics=[3])])
    assert probed(X, 0) == 32
    del trtp.op.test.probe.functions["autotune"]


def test_wrong_definitions_and_calls_are_named(bench10):
    x = bench10.input(X)
    for wrong, message in [
        (lambda: trtp.register("plain"), "NAMESPACE::NAME"),
        (lambda: trtp.impl("test::absent"), "not registered"),
        (lambda: trtp.register("test::pad")(describe_pad), "already registered"),
        (lambda: trtp.register("test::bare")(lambda x: x), "x must be annotated"),
        (lambda: trtp.op.test.add_(x, delta=0.5), "delta must be of the type int"),
        (lambda: trtp.op.test.add_(x, gamma=1), "no attribute gamma"),
        (lambda: bench10.network.add_plugin(trtp.op.test.add_(x)), "needs delta"),
        (lambda: bench10.network.add_plugin(trtp.op.test.add_(x, delta=1), aot=True), "no aot_impl"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            wrong()
