"""What a script lends to the library in either version, and the refitter."""

# ruff: noqa: F401, F811
import gc
import io
from pathlib import Path

import numpy as np
import onnx
import pytest
from tensorrt_bench import Bench, assert_close, bench, bench8, bench10, random

X, W = random(2, 3), random(3, 100)


def product(bench, weights=W):
    constant = bench.network.add_constant(weights.shape, weights)
    constant.name = "matrix"
    assert bench.network.set_weights_name(weights, "w")
    plain = bench.trt.MatrixOperation.NONE
    return bench.network.add_matrix_multiply(bench.input(X), plain, constant.get_output(0), plain)


def test_the_versions_open_each_others_plans_in_one_process(bench8, bench10):
    plans = [each.plan(product(each)) for each in (bench8, bench10)]
    for each, plan in zip((bench10, bench8), plans, strict=True):
        assert_close(each.execute(each.load(plan).create_execution_context()), X @ W)
    assert bench10.trt.__version__.startswith("10.16.") and not hasattr(bench10.load(plans[0]), "num_bindings")
    with pytest.raises(TypeError):
        bench10.trt.Builder(bench8.logger)


def test_refitting(bench):
    trt = bench.trt
    bench.config.set_flag(trt.BuilderFlag.REFIT)
    engine = bench.load(bench.plan(product(bench)))
    refitter = trt.Refitter(engine, bench.logger)
    assert (refitter.get_all(), refitter.get_all_weights()) == ((["matrix"], [trt.WeightsRole.CONSTANT]), ["w"])
    assert refitter.set_weights("matrix", trt.WeightsRole.CONSTANT, W * 2) and refitter.refit_cuda_engine()
    assert_close(bench.execute(engine.create_execution_context()), X @ W * 2)
    assert refitter.set_named_weights("w", trt.Weights(-W)) and refitter.refit_cuda_engine()
    assert_close(bench.execute(engine.create_execution_context()), -X @ W)
    assert not refitter.set_named_weights("w", X) and "300" in bench.errors[-1]


def test_a_refit_and_a_stripped_plan_keep_a_fusion_in_parts(bench10, kiln, monkeypatch):
    """These products become a pair, for which an A100 has no kernel."""
    kiln.skip_unless_built("cuda")
    Path("kiln.toml").write_text('disable-tactics = ["cublas.*"]\n[cuda]\noffline = "sm_80"\n')
    monkeypatch.setenv("KILN_CONFIG", "kiln.toml")
    monkeypatch.setenv("KILN_BACKEND", "cuda")
    trt, offline = bench10.trt, Bench(bench10.trt)
    network, plain, weights = offline.network, trt.MatrixOperation.NONE, [random(16, 64), random(64, 16)]
    value = offline.input(random(8192, 16))
    for index, matrix in enumerate(weights):
        layer = network.add_matrix_multiply(value, plain, offline.constant(matrix), plain)
        layer = network.add_activation(layer.get_output(0), trt.ActivationType.RELU)
        value = layer.get_output(0)
        assert network.set_weights_name(matrix, f"w{index}")
    offline.config.set_flag(trt.BuilderFlag.REFIT)
    offline.config.set_flag(trt.BuilderFlag.FP16)
    offline.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED

    def steps_of(engine):
        return engine.create_engine_inspector().get_engine_information(trt.LayerInformationFormat.JSON)

    engine = offline.load(offline.plan(layer))
    built = steps_of(engine)
    stripping = engine.create_serialization_config()
    stripping.set_flag(trt.SerializationFlag.EXCLUDE_WEIGHTS)
    for each in (offline.load(engine.serialize_with_config(stripping)), engine):
        refitter = trt.Refitter(each, offline.logger)
        assert all(refitter.set_named_weights(f"w{index}", matrix) for index, matrix in enumerate(weights))
        assert refitter.refit_cuda_engine() and steps_of(each) == built


def test_a_gpu_allocator_gets_everything_back(bench):
    blocks = {}

    class Allocator(getattr(bench.trt, "IGpuAsyncAllocator", bench.trt.IGpuAllocator)):
        def allocate_async(self, size, alignment, flags, stream):
            block = np.empty(size + alignment, np.uint8)
            address = -(-block.ctypes.data // alignment) * alignment
            blocks[address] = block
            return address

        def deallocate_async(self, memory, stream):
            return blocks.pop(memory) is not None

    runtime = bench.trt.Runtime(bench.logger)
    runtime.gpu_allocator = Allocator()
    hidden = bench.network.add_softmax(product(bench).get_output(0))
    hidden.axes = 0b10
    total = bench.network.add_reduce(hidden.get_output(0), bench.trt.ReduceOperation.SUM, 0b10, False)
    context = runtime.deserialize_cuda_engine(bench.plan(total)).create_execution_context()
    assert_close(bench.execute(context), [1, 1])
    assert blocks
    del context
    gc.collect()
    assert not blocks


def test_an_output_allocator_learns_the_shape(bench):
    class Allocator(bench.trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.block = np.empty(size // 4, np.int32)
            return self.block.ctypes.data

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    layer = bench.network.add_non_zero(bench.input(np.float32([0, 5, 0, 7])))
    layer.get_output(0).name = "y"
    context = bench.load(bench.plan(layer)).create_execution_context()
    assert context.set_output_allocator("y", Allocator())
    assert context.set_tensor_address("x0", bench.arrays["x0"].ctypes.data) and context.execute_async_v3(0)
    allocator = context.get_output_allocator("y")
    assert (allocator.shape, allocator.block[:2].tolist()) == ((1, 2), [1, 3])


def test_an_error_recorder_takes_the_loggers_place(bench):
    reports = []

    class Recorder(bench.trt.IErrorRecorder):
        def report_error(self, val, desc):
            reports.append((val, desc))

    bench.builder.error_recorder = Recorder()
    assert bench.builder.create_network(1).get_input(3) is None
    assert [code for code, _ in reports] == [bench.trt.ErrorCodeTRT.INVALID_ARGUMENT] and not bench.errors


def test_a_selector_steers_the_build(bench):
    class Selector(bench.trt.IAlgorithmSelector):
        def select_algorithms(self, context, choices):
            self.wanted = choices[-1].algorithm_variant
            return [len(choices) - 1]

        def report_algorithms(self, contexts, choices):
            self.context, self.winner = contexts[-1], choices[-1]

    selector = bench.config.algorithm_selector = Selector()
    assert_close(bench.run(product(bench)), X @ W)
    assert selector.winner.algorithm_variant == selector.wanted
    assert selector.context.get_shape(0)[1] == (2, 3)
    assert selector.winner.get_algorithm_io_info(0).dtype == bench.trt.float32


def test_a_legacy_calibrator_gives_its_quantile(bench):
    class Calibrator(bench.trt.IInt8LegacyCalibrator):
        def get_quantile(self):
            raise ZeroDivisionError

    calibrator = bench.config.int8_calibrator = Calibrator()
    calibrator.get_batch_size = lambda: 1
    bench.config.set_flag(bench.trt.BuilderFlag.INT8)
    with pytest.raises(ZeroDivisionError):
        bench.plan(product(bench))


def test_a_stock_plugin_from_the_registry(bench):
    trt, image = bench.trt, random(1, 2, 3, 3)
    assert trt.init_libnvinfer_plugins(bench.logger, "")
    registry = trt.get_plugin_registry()
    assert "EfficientNMS_TRT" in [creator.name for creator in registry.plugin_creator_list]
    creator = bench.builder.get_plugin_registry().get_plugin_creator("InstanceNormalization_TRT", "1")
    assert "epsilon" in [field.name for field in creator.field_names] and not registry.get_plugin_creator("none", "1")
    values = {"epsilon": [0.5], "scales": [2, 2], "bias": [1, 1]}
    fields = [trt.PluginField(name, np.float32(value), trt.PluginFieldType.FLOAT32) for name, value in values.items()]
    layer = bench.network.add_plugin_v2(
        [bench.input(image)], creator.create_plugin("norm", trt.PluginFieldCollection(fields))
    )
    assert layer.plugin.plugin_type == "InstanceNormalization_TRT"
    centred = image - image.mean((2, 3), keepdims=True)
    assert_close(bench.run(layer), centred / np.sqrt(image.var((2, 3), keepdims=True) + 0.5) * 2 + 1)


def test_the_parser_tells_which_nodes_it_supports(bench, kiln, save_model):
    with open(save_model("(float[2] x) => (float[2] y) { n = Neg(x) y = example.Frobnicate(n) }"), "rb") as file:
        assert bench.trt.OnnxParser(bench.network, bench.logger).supports_model(file.read()) == (False, [([0], False)])


def test_the_caffe_parser(bench8):
    deploy = b'input: "x0" input_shape { dim: 1 dim: 2 dim: 1 dim: 1 }'
    deploy += b' layer { name: "r" type: "ReLU" bottom: "x0" top: "y" }'
    blobs = bench8.trt.CaffeParser().parse_buffer(deploy, b"", bench8.network, bench8.trt.float32)
    bench8.network.mark_output(blobs.find("y"))
    bench8.arrays["x0"] = np.float32([-1, 2]).reshape(1, 2, 1, 1)
    assert bench8.run().ravel().tolist() == [0, 2]
    assert not bench8.trt.UffParser().parse_buffer(b"no model", bench8.network)


def test_a_monitor_follows_and_cancels_a_build(bench10):
    class Monitor(bench10.trt.IProgressMonitor):
        depth, goes_on, steps = 0, True, 0

        def phase_start(self, phase_name, parent_phase, num_steps):
            assert (parent_phase is None) == (self.depth == 0)
            self.depth += 1

        def step_complete(self, phase_name, step):
            self.steps += 1
            return self.goes_on

        def phase_finish(self, phase_name):
            self.depth -= 1

    monitor = bench10.config.progress_monitor = Monitor()
    assert bench10.plan(product(bench10)) and monitor.steps > 0 and monitor.depth == 0
    monitor.goes_on = False
    assert bench10.plan() is None and monitor.depth == 0


def test_streams_a_listener_and_memory_of_the_scripts_own(bench10):
    trt, file, seen = bench10.trt, io.BytesIO(), {}

    class File(trt.IStreamWriter, trt.IStreamReaderV2):
        def write(self, data):
            return file.write(data[:1000])

        def read(self, size, stream):
            return file.read(min(size, 1000))

    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, addr, location, type, shape, name, stream):
            seen[name] = trt.Weights(type, addr, trt.volume(shape)).numpy().reshape(shape).copy()

    hidden = product(bench10).get_output(0)
    hidden.name = "hidden"
    assert bench10.network.mark_debug(hidden)
    bench10.network.mark_output(bench10.network.add_unary(hidden, trt.UnaryOperation.ABS).get_output(0))
    assert bench10.builder.build_serialized_network_to_stream(bench10.network, bench10.config, File())
    file.seek(0)
    engine = bench10.load(File())
    config = engine.create_runtime_config()
    config.set_execution_context_allocation_strategy(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
    context = engine.create_execution_context(config)
    arena = np.empty(engine.device_memory_size_v2 + 256, np.uint8)
    context.set_device_memory(-(-arena.ctypes.data // 256) * 256, engine.device_memory_size_v2)
    assert context.set_debug_listener(Listener())
    assert_close(bench10.execute(context), abs(X @ W))
    assert_close(seen["hidden"], X @ W)


def test_weights_come_from_another_model(bench10, kiln, save_model):
    trt = bench10.trt
    one, other = (
        save_model(f"(float[2] x0) => (float[2] y) <float[2] w = {{{w}}}> {{ y = Mul(x0, w) }}", f"{w[0]}.onnx")
        for w in ("2, 3", "4, 5")
    )
    assert trt.OnnxParser(bench10.network, bench10.logger).parse_from_file(one)
    bench10.config.set_flag(trt.BuilderFlag.REFIT)
    engine = bench10.load(bench10.plan())
    refitter = trt.Refitter(engine, bench10.logger)
    assert trt.OnnxParserRefitter(refitter, bench10.logger).refit_from_file(other)
    assert refitter.get_weights_prototype("w").size == 2 and refitter.refit_cuda_engine_async(0)
    bench10.arrays["x0"] = np.float32([1, -1])
    assert bench10.execute(engine.create_execution_context()).tolist() == [4, -5]


def test_weights_stay_set_until_they_are_unset(bench10):
    bench10.config.set_flag(bench10.trt.BuilderFlag.REFIT)
    engine = bench10.load(bench10.plan(product(bench10)))
    refitter, context, weights = bench10.trt.Refitter(engine, bench10.logger), engine.create_execution_context(), 2 * W
    assert refitter.set_named_weights("w", weights) and refitter.refit_cuda_engine()
    weights *= 2
    assert refitter.refit_cuda_engine()
    assert_close(bench10.execute(context), X @ (4 * W))
    assert refitter.unset_named_weights("w")
    weights *= 2
    assert refitter.refit_cuda_engine()
    assert_close(bench10.execute(context), X @ (4 * W))


def test_only_marked_weights_are_refitted_individually(bench10):
    trt, network, offsets = bench10.trt, bench10.network, random(1, 100)
    total = network.add_elementwise(
        product(bench10).get_output(0), bench10.constant(offsets), trt.ElementWiseOperation.SUM
    )
    assert network.set_weights_name(offsets, "offsets") and network.mark_weights_refittable("offsets")
    bench10.config.set_flag(trt.BuilderFlag.REFIT_INDIVIDUAL)
    engine = bench10.load(bench10.plan(total))
    refitter = trt.Refitter(engine, bench10.logger)
    assert refitter.get_all_weights() == ["offsets"] and not refitter.set_named_weights("w", W)
    assert refitter.set_named_weights("offsets", -offsets) and refitter.refit_cuda_engine()
    assert_close(bench10.execute(engine.create_execution_context()), X @ W - offsets)
    assert engine.get_engine_stat(trt.EngineStat.STRIPPED_WEIGHTS_SIZE) == -1


def test_initializers_may_come_from_memory_alone(bench10, kiln, save_model):
    text = "(float[4] x0) => (float[a, b] y) <float[4] w = {0, 0, 0, 0}, int64[2] s = {1, 4}>"
    model = onnx.load(save_model(text + "{ p = Mul(x0, w) y = Reshape(p, s) }"))
    model.graph.initializer[0].ClearField("float_data")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="absent")
    parser = bench10.trt.OnnxParser(bench10.network, bench10.logger)

    def parses(**arrays):
        assert parser.load_model_proto(model.SerializeToString())
        assert all(parser.load_initializer(name, array.ctypes.data, array.nbytes) for name, array in arrays.items())
        return parser.parse_model_proto()

    w = np.float32([1, 2, 3, 4])
    assert not parses(w=w[:3]) and "takes 16 bytes, but there are 12" in bench10.errors[-1]
    assert not parses(w=w, v=w) and "no initializer named 'v'" in bench10.errors[-1]
    assert parses(w=w, s=np.int64([2, 2]))
    bench10.arrays["x0"] = np.float32([1, 1, 1, -1])
    assert bench10.run().tolist() == [[1, 2], [3, -4]]


def test_the_lean_runtime_opens_a_plan(bench, kiln):
    root = kiln("tensorrt-root", bench.trt.__version__.partition(".")[0]).stdout.strip()
    runtime = bench.trt.Runtime(bench.logger)
    engine = runtime.load_runtime(f"{root}/lib/libnvinfer_lean.so").deserialize_cuda_engine(bench.plan(product(bench)))
    assert_close(bench.execute(engine.create_execution_context()), X @ W)
    assert runtime.load_runtime("libm.so.6") is None and "no runtime of Kiln's" in bench.errors[-1]


def test_temporary_storage_is_asked_for_on_the_stream_of_the_run(bench10):
    trt, blocks, streams = bench10.trt, [], []

    class Allocator(trt.IGpuAsyncAllocator):
        def allocate_async(self, size, alignment, flags, stream):
            blocks.append(np.empty(size + alignment, np.uint8))
            streams.append(stream)
            return -(-blocks[-1].ctypes.data // alignment) * alignment

        def deallocate_async(self, memory, stream):
            streams.append(stream)
            return True

    network, x, y = bench10.network, np.float32([5000]), np.zeros((), np.float32)
    ramp = network.add_fill([1], trt.FillOperation.LINSPACE, trt.float32)
    ramp.set_input(0, network.add_cast(bench10.input(x), trt.int64).get_output(0))
    found = network.add_non_zero(ramp.get_output(0)).get_output(0)
    top = network.add_reduce(network.add_cast(found, trt.float32).get_output(0), trt.ReduceOperation.MAX, 3, False)
    top.get_output(0).name = "y"
    context = bench10.load(bench10.plan(top)).create_execution_context()
    context.temporary_allocator = Allocator()
    assert context.set_tensor_address("x0", x.ctypes.data) and context.set_tensor_address("y", y.ctypes.data)
    assert context.execute_async_v3(42) and y == 4999 and set(streams) == {42}


def test_no_identity_hides_a_nan(bench10):
    trt, x = bench10.trt, bench10.input(np.float32([np.inf, np.nan]))
    operations, zeros = trt.ElementWiseOperation, bench10.constant(np.zeros(2, np.float32))
    pairs = [(x, operations.SUB), (x, operations.DIV), (zeros, operations.PROD)]
    bench10.config.set_flag(trt.BuilderFlag.STRICT_NANS)
    assert np.isnan(bench10.run(*(bench10.network.add_elementwise(x, *pair) for pair in pairs))).all()


@pytest.mark.parametrize("when", ["build", "serialization"])
def test_a_stripped_plan_runs_only_after_its_refit(bench10, bench8, when):
    trt, weights = bench10.trt, random(3, 20000)
    bench10.config.set_flag(trt.BuilderFlag.STRIP_PLAN if when == "build" else trt.BuilderFlag.REFIT)
    plan = bench10.plan(product(bench10, weights))
    if when == "serialization":
        config = bench10.load(plan).create_serialization_config()
        assert config.set_flag(trt.SerializationFlag.EXCLUDE_WEIGHTS)
        plan = bench10.load(plan).serialize_with_config(config)
    assert len(plan) < weights.nbytes / 50
    assert bench10.load(plan[:-1]) is None and "damaged" in bench10.errors[-1]
    assert bench10.load(plan).get_engine_stat(trt.EngineStat.STRIPPED_WEIGHTS_SIZE) == weights.nbytes

    bench8.arrays = bench10.arrays
    for each in (bench10, bench8):
        engine = each.load(each.load(plan).serialize())
        context, refitter = engine.create_execution_context(), each.trt.Refitter(engine, each.logger)
        with pytest.raises(AssertionError, match="needs a refit"):
            each.execute(context)
        assert refitter.get_missing_weights() == ["w"] and not refitter.refit_cuda_engine() and "'w'" in each.errors[-1]
        assert refitter.set_named_weights("w", weights) and refitter.get_missing() == ([], [])
        assert refitter.refit_cuda_engine()
        assert_close(each.execute(context), X @ weights)
        assert_close(each.execute(each.load(engine.serialize()).create_execution_context()), X @ weights)


def test_a_stripped_model_takes_its_weights_from_its_file(bench10, digits, pictures, read_digits):
    trt = bench10.trt
    assert trt.OnnxParser(bench10.network, bench10.logger).parse_from_file(digits)
    bench10.network.get_input(0).shape = pictures.shape
    bench10.config.set_flag(trt.BuilderFlag.STRIP_PLAN)
    engine = bench10.load(bench10.plan())
    refitter = trt.Refitter(engine, bench10.logger)
    assert trt.OnnxParserRefitter(refitter, bench10.logger).refit_from_file(digits) and refitter.refit_cuda_engine()
    bench10.arrays["image"] = pictures
    assert_close(bench10.execute(engine.create_execution_context()), read_digits(pictures))


def test_a_miss_in_the_timing_cache_can_fail_the_build(bench10):
    trt, config = bench10.trt, bench10.config
    config.builder_optimization_level = 3
    config.set_flag(trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
    layer = bench10.network.add_convolution_nd(bench10.input(random(1, 32, 32, 32)), 32, (3, 3), random(32, 32, 3, 3))
    assert bench10.plan(layer) and config.set_timing_cache(config.create_timing_cache(b""), False)
    assert bench10.plan() is None and "cache lacks" in bench10.errors[-1]
    config.clear_flag(trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
    assert bench10.plan()
    config.set_flag(trt.BuilderFlag.ERROR_ON_TIMING_CACHE_MISS)
    assert bench10.plan()


def test_unfused_tensors_are_shown_in_row_major_order(bench10):
    trt, network, seen = bench10.trt, bench10.network, {}

    class Listener(trt.IDebugListener):
        def process_debug_tensor(self, addr, location, type, shape, name, stream):
            seen[name] = trt.Weights(type, addr, trt.volume(shape)).numpy().reshape(shape).copy()

    image, kernel = random(2, 8, 5, 5), random(24, 8, 1, 1)
    mixed = network.add_convolution_nd(bench10.input(image), 24, (1, 1), kernel).get_output(0)
    positive = network.add_activation(mixed, trt.ActivationType.RELU).get_output(0)
    mixed.name, positive.name = "mixed", "positive"
    pooling = network.add_pooling_nd(positive, trt.PoolingType.MAX, (2, 2))
    plain = bench10.load(bench10.plan(pooling))
    refusing = plain.create_execution_context()
    refusing.unfused_tensors_debug_state = True
    assert not refusing.unfused_tensors_debug_state and "built without" in bench10.errors[-1]

    assert network.mark_unfused_tensors_as_debug_tensors()
    context = bench10.load(bench10.plan()).create_execution_context()
    assert context.engine.num_layers == plain.num_layers
    context.set_debug_listener(Listener())
    context.unfused_tensors_debug_state = True
    assert np.array_equal(bench10.execute(context), bench10.execute(refusing))
    assert "mixed" not in seen
    assert_close(seen["positive"], np.einsum("nchw,oc->nohw", image, kernel[..., 0, 0]).clip(0))


def test_temporaries_of_unknown_size_are_borrowed_for_one_run(bench, kiln, save_model):
    blocks, sizes = {}, []

    class Allocator(bench.trt.IGpuAllocator):
        def allocate(self, size, alignment, flags):
            block = np.empty(size + alignment, np.uint8)
            address = -(-block.ctypes.data // alignment) * alignment
            blocks[address] = block
            sizes.append(size)
            return address

        def deallocate(self, memory):
            blocks.pop(memory)[...] = 255
            return True

    model = """(float[1] x0) => (float[1] y) <float zero = {0}, float one = {1}> {
        limit = ReduceSum<keepdims = 0>(x0) steps = Range(zero, limit, one) y = ReduceSum(steps) }"""
    assert bench.trt.OnnxParser(bench.network, bench.logger).parse_from_file(save_model(model))
    context = bench.load(bench.plan()).create_execution_context()
    context.temporary_allocator = Allocator()
    for count in (100, 100, 1000):
        bench.arrays["x0"] = np.float32([count])
        sizes.clear()
        assert bench.execute(context) == count * (count - 1) / 2
        assert max(sizes) >= 4 * count and not blocks
