"""tensorkiln.tensorrt, on the CPU back end, where NumPy's memory is device memory."""

import copy
import gc

import numpy as np
import pytest

trt = pytest.importorskip("tensorkiln.tensorrt")


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.errors = []

    def log(self, severity, msg):
        if severity <= trt.ILogger.Severity.ERROR:
            self.errors.append(msg)


class Calibrator(trt.IInt8EntropyCalibrator2):
    def __init__(self, batches, cache=None):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.batches, self.cache = iter(batches), cache

    def get_batch_size(self):
        return 1

    def get_batch(self, names):
        assert names == ["image"]
        self.batch = next(self.batches, None)
        return None if self.batch is None else [self.batch.ctypes.data]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.cache = cache.tobytes()


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setenv("KILN_BACKEND", "cpu")


def build(model, calibrator=None, logger=None):
    logger = logger or trt.Logger(trt.Logger.WARNING)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    with trt.Builder(logger) as builder, builder.create_network(flags) as network:
        assert network and trt.OnnxParser(network, logger).parse(model.read_bytes())
        assert (network.get_input(0).shape, network.get_output(0).dtype) == ((-1, 1, 20, 20), trt.float32)
        assert trt.LayerType.CONVOLUTION in [layer.type for layer in network]
        config = builder.create_builder_config()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
        config.builder_optimization_level = 0
        config.clear_flag(trt.BuilderFlag.TF32)
        profile = builder.create_optimization_profile()
        profile.set_shape("image", min=(1, 1, 20, 20), opt=[4, 1, 20, 20], max=np.array([16, 1, 20, 20]))
        config.add_optimization_profile(profile)
        if calibrator:
            config.set_flag(trt.BuilderFlag.INT8)
            config.int8_calibrator = calibrator
        return builder.build_serialized_network(network, config)


def context_of(plan, logger=None):
    context = trt.Runtime(logger or Recorder()).deserialize_cuda_engine(plan).create_execution_context()
    gc.collect()  # The context alone holds the engine, the runtime and the logger.
    return context


def infer(context, pictures):
    assert context.set_input_shape("image", pictures.shape)
    dtype = trt.nptype(context.engine.get_tensor_dtype("probabilities"))
    result = np.empty(context.get_tensor_shape("probabilities"), dtype)
    assert context.set_tensor_address("image", pictures.ctypes.data)
    assert context.set_tensor_address("probabilities", result.ctypes.data)
    assert context.execute_async_v3(stream_handle=0)
    return result


def test_by_name(digits, pictures, read_digits):
    np.testing.assert_allclose(infer(context_of(build(digits)), pictures), read_digits(pictures), atol=1e-5)


def test_by_binding(digits, pictures, read_digits):
    context = context_of(bytearray(build(digits)))
    engine = context.engine
    assert [(name, engine.binding_is_input(name)) for name in engine] == [("image", True), ("probabilities", False)]
    assert engine.get_profile_shape(0, engine["image"])[2] == (16, 1, 20, 20)
    assert not context.all_binding_shapes_specified and context.set_binding_shape(0, (3, 1, 20, 20))
    size = trt.volume(context.get_binding_shape(1)) * engine.get_binding_dtype(1).itemsize
    result = np.empty(size, np.uint8)
    assert context.execute_v2([pictures.ctypes.data, result.ctypes.data])
    np.testing.assert_allclose(result.view(np.float32).reshape(3, 10), read_digits(pictures[:3]), atol=1e-5)
    with pytest.raises(RuntimeError, match="needs 2 bindings"):
        context.execute_async_v2(bindings=[pictures.ctypes.data], stream_handle=0)


def test_errors_reach_the_logger_and_the_parser(digits):
    logger = Recorder()
    assert trt.Runtime(logger).deserialize_cuda_engine(b"no plan") is None and "plan" in logger.errors[-1]
    assert not context_of(build(digits), logger).set_input_shape("image", (17, 1, 20, 20))
    assert "17" in logger.errors[-1]
    parser = trt.OnnxParser(trt.Builder(logger).create_network(1), logger)
    assert not parser.parse_from_file("absent.onnx") and "absent.onnx" in str(parser.get_error(parser.num_errors - 1))


def test_a_parser_error_names_its_node(kiln, save_model):
    model = save_model("(float[2] x) => (float[2] y) { n = Neg(x) y = example.Frobnicate(n) }")
    parser = trt.OnnxParser(trt.Builder(Recorder()).create_network(1), Recorder())
    assert not parser.parse_from_file(model)
    error = parser.get_error(0)
    assert (error.code(), error.node(), error.func()) == (trt.ErrorCode.UNSUPPORTED_NODE, 1, "example.Frobnicate")


def test_flags_and_formats_reach_the_engine(kiln, save_model):
    model = save_model("(float[n, 2, 3, 3] x, int64[1] k) => (float[n, 2, 3, 3] y, int64[1] m) {y = Neg(x) m = Neg(k)}")
    logger = Recorder()
    builder = trt.Builder(logger)
    network, config = builder.create_network(1), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    parser.set_flag(trt.OnnxParserFlag.KEEP_INT64)
    assert parser.parse_from_file(model)
    network.get_input(0).allowed_formats = 1 << int(trt.TensorFormat.CHW4)
    config.set_preview_feature(trt.PreviewFeature.FASTER_DYNAMIC_SHAPES_0805, True)
    config.hardware_compatibility_level = trt.HardwareCompatibilityLevel.AMPERE_PLUS
    profile = builder.create_optimization_profile()
    profile.set_shape("x", trt.Dims4(1, 2, 3, 3), trt.Dims4([1, 2, 3, 3]), trt.Dims((2, 2, 3, 3)))
    config.add_optimization_profile(profile)

    context = context_of(builder.build_serialized_network(network, config))
    engine = context.engine
    assert (engine.get_tensor_format("x"), engine.get_tensor_vectorized_dim("x")) == (trt.TensorFormat.CHW4, 1)
    assert engine.get_tensor_dtype("m") == trt.int64 and context.infer_shapes() == ["x"]
    assert context.set_input_shape("x", (2, 2, 3, 3)) and context.infer_shapes() == []
    assert context.get_tensor_strides("y") == (18, 9, 3, 1)

    config.default_device_type = trt.DeviceType.DLA
    assert builder.build_serialized_network(network, config) is None and "DLA" in logger.errors[-1]


def test_shapes_change_like_lists_and_show_as_tuples(digits):
    context = context_of(build(digits))
    shape = context.engine.get_binding_shape(0)
    shape[0] = 4
    assert context.engine.get_binding_shape(0)[0] == -1 and context.set_binding_shape(0, shape)
    for same in [(4, 1, 20, 20), [4, 1, 20, 20], trt.Dims4(4, 1, 20, 20), copy.deepcopy(shape)]:
        assert (shape == same, same == shape, shape != same, same != shape) == (True, True, False, False)
    assert shape != (4, 1, 20) and shape != 4 and (2,) + shape[1:] == (2, 1, 20, 20)
    assert (str(shape), f"{[shape]}", repr(trt.Dims([3]))) == ("(4, 1, 20, 20)", "[(4, 1, 20, 20)]", "(3,)")
    assert np.empty(shape).shape == tuple(shape) and trt.volume(shape) == 1600
    assert isinstance(shape, trt.Dims) and not isinstance(shape, trt.Dims4)
    assert trt.Dims2() == (0, 0) and trt.Dims3(1, dim2=3, dim1=2) == trt.Dims3(shape=np.arange(1, 4)) == (1, 2, 3)
    window = trt.DimsHW(h=2, w=3)
    window.w = 5
    assert window == (window.h, 5) == (2, 5)
    for wrong in [lambda: trt.Dims4(1, 2, 3), lambda: trt.Dims2(1, 2, h=3), lambda: trt.Dims(range(9))]:
        with pytest.raises(ValueError, match="lengths"):
            wrong()


def test_enums_convert_to_numbers_but_are_none():
    assert trt.float32 and trt.float32 != trt.TensorFormat.LINEAR and trt.float32 != 0
    assert 1 << int(trt.BuilderFlag.REFIT) == 32 and "abc"[trt.int8] == "c" and trt.DataType(1) == trt.float16
    assert len({trt.float32, trt.TensorFormat.LINEAR, trt.tensorrt.DataType.FLOAT}) == 2
    assert trt.Logger.ERROR < trt.Logger.WARNING <= trt.ILogger.Severity.WARNING
    assert trt.EngineCapability.DEFAULT == trt.EngineCapability.STANDARD and str(trt.float16) == "DataType.HALF"
    with pytest.raises(TypeError):
        sorted([trt.Logger.ERROR, trt.float16])
    with pytest.raises(TypeError):
        trt.Builder(Recorder()).create_builder_config().set_flag(trt.int8)


def parsed(model, logger):
    builder = trt.Builder(logger)
    network = builder.create_network(1)
    assert trt.OnnxParser(network, logger).parse_from_file(model)
    return builder, network, builder.create_builder_config()


def test_shape_tensors_by_binding(kiln, save_model):
    model = save_model("(float[6] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }")
    builder, network, config = parsed(model, Recorder())
    assert not network.get_input(1).is_execution_tensor and network.get_input(1).location == trt.TensorLocation.HOST
    profile, values = builder.create_optimization_profile(), [[2, 3]] * 3
    profile.set_shape_input("s", *values)
    assert profile.get_shape_input("s") == values
    config.add_optimization_profile(profile)
    context = context_of(builder.build_serialized_network(network, config))
    engine = context.engine
    assert engine.get_profile_shape_input(0, 1) == engine.get_profile_shape_input(0, "s") == values
    assert [engine.is_execution_binding(name) for name in engine] == [True, False, True]
    assert [engine.get_location(index).name for index in range(3)] == ["DEVICE", "HOST", "DEVICE"]
    for wrong, message in [
        (lambda: profile.get_shape_input("x"), "no values for 'x'"),
        (lambda: engine.get_profile_shape_input(1, "s"), "no values in profile 1"),
        (lambda: context.get_shape(0), "no shape tensor"),
        (lambda: context.get_shape(1), "not known"),
        (lambda: context.set_shape_input(1, [2]), "needs 2 values"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            wrong()
    assert context.set_shape_input(1, np.array([2, 3])) and context.get_shape(1) == [2, 3]
    x, y = np.arange(6, dtype=np.float32), np.empty(context.get_binding_shape(2), np.float32)
    assert context.execute_async_v2([x.ctypes.data, 0, y.ctypes.data], 0, None)
    assert y.tolist() == [[0, 1, 2], [3, 4, 5]] and context.get_strides(2) == (3, 1)
    assert context.get_tensor_address("y") == y.ctypes.data


def test_settings_read_back_and_reach_the_engine(kiln, save_model):
    logger = Recorder()
    builder, network, config = parsed(save_model("(float[1, 2, 3, 3] x) => (float[1, 2, 3, 3] y) {y = Neg(x)}"), logger)
    assert network.builder is builder and builder.logger is logger
    config.engine_capability = trt.EngineCapability.SAFETY
    assert builder.build_serialized_network(network, config) is None and "safety" in logger.errors[-1]
    config.reset()
    config.set_flag(trt.BuilderFlag.REFIT)
    config.profiling_verbosity = trt.ProfilingVerbosity.VERBOSE
    network.get_input(0).allowed_formats = 1 << int(trt.TensorFormat.CHW4)
    with builder.build_serialized_network(network, config) as plan:
        assert isinstance(plan, trt.IHostMemory) and plan.nbytes == len(bytes(plan))

    runtime = trt.Runtime(logger)
    runtime.DLA_core = 0
    assert runtime.DLA_core == -1 and "no DLA" in logger.errors[-1]
    engine = runtime.deserialize_cuda_engine(plan)
    assert engine.refittable and engine.profiling_verbosity == trt.ProfilingVerbosity.DETAILED
    assert engine.get_binding_components_per_element(0) == engine.get_tensor_components_per_element("x", 0) == 4
    assert (
        engine.get_binding_format_desc("x") == engine.get_tensor_format_desc("x") != engine.get_binding_format_desc(1)
    )
    inspector = engine.create_engine_inspector()
    inspector.execution_context = engine.create_execution_context()
    inspector.execution_context.name = "held"
    gc.collect()
    assert inspector.execution_context.name == "held"
    with pytest.raises(ValueError, match="another engine"):
        inspector.execution_context = context_of(plan)


def test_shapes_are_known_before_an_int8_input_has_its_scale(digits):
    _, network, _ = parsed(digits, Recorder())
    network.get_input(0).dtype = trt.int8
    assert network.get_output(0).shape == (-1, 10)


def test_profiler(digits, pictures, capsys):
    context = context_of(build(digits))
    context.profiler = trt.Profiler()
    infer(context, pictures)
    assert capsys.readouterr().out.count("ms\n") == context.engine.num_layers
    context.enqueue_emits_profile = False
    infer(context, pictures)
    assert capsys.readouterr().out == "" and context.report_to_profiler()
    assert capsys.readouterr().out.count("ms\n") == context.engine.num_layers


def test_calibrator_and_its_cache(digits, pictures, read_digits):
    calibrator = Calibrator(np.split(pictures, 4))
    calibrated = infer(context_of(build(digits, calibrator)), pictures)
    assert calibrator.cache.startswith(b"TRT-") and calibrator.batch is None
    assert 1e-5 < np.abs(calibrated - read_digits(pictures)).max() < 0.2
    cached = infer(context_of(build(digits, Calibrator([], calibrator.cache))), pictures)
    np.testing.assert_allclose(cached, calibrated, atol=1e-5)


def test_an_exception_in_a_calibrator_fails_the_build(digits, pictures):
    def batches():
        yield pictures[:4]
        raise OSError("the disk is gone")

    calibrator = Calibrator(batches())
    with pytest.raises(OSError, match="the disk is gone"):
        build(digits, calibrator)
    assert calibrator.cache is None
