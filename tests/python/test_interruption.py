"""Ctrl-C stops a build or a run, and leaves everything usable."""

import os
import signal
import threading

import numpy as np
import pytest

tensorkiln = pytest.importorskip("tensorkiln")
trt = pytest.importorskip("tensorkiln.tensorrt")

#: So many rounds that a test only ends if it is stopped.
ENDLESS = 2**31 - 1


@pytest.fixture(autouse=True)
def handled_as_at_a_terminal():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt_soon():
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()


@pytest.fixture
def doubling(save_model, tmp_path):
    return tmp_path / save_model("""(int64 n, float[65536] x) => (float[65536] y) {
        y = Loop(n, , x) <body = b (int64 i, bool c, float[65536] v) => (bool d, float[65536] o) {
            d = Identity(c) o = Add(v, v) }> }""")


@pytest.fixture
def slow_to_build(save_model, tmp_path):
    """Its thousands of products of constants each take a good part of a second to fold."""
    products = " ".join(f"m{index + 1} = MatMul(m{index}, m0)" for index in range(2000))
    return tmp_path / save_model(f"""(float[400, 400] x) => (float[400, 400] y) <int64[2] size = {{400, 400}}> {{
        m0 = ConstantOfShape<value = float[1] {{0.0025}}>(size) {products} y = Add(x, m2000) }}""", "slow.onnx")


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_loop_stops_and_its_engine_runs_again(kiln, doubling, backend):
    kiln.skip_without(backend)
    engine, x = tensorkiln.build(doubling, backend=backend), np.ones(65536, np.float32)
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        engine.run({"n": np.array(ENDLESS), "x": x})
    assert (engine.run({"n": np.array(3), "x": x})["y"] == 8).all()


def test_a_handler_runs_meanwhile_and_its_exception_is_raised(doubling):
    engine, calls = tensorkiln.build(doubling, backend="cpu"), []

    def give_up_at_the_second(*_):
        calls.append(None)
        if len(calls) == 2:
            raise TimeoutError
        interrupt_soon()

    signal.signal(signal.SIGINT, give_up_at_the_second)
    with pytest.raises(TimeoutError):
        interrupt_soon()
        engine.run({"n": np.array(ENDLESS), "x": np.ones(65536, np.float32)})


def test_a_build_stops(slow_to_build, digits):
    with pytest.raises(KeyboardInterrupt) as caught:
        interrupt_soon()
        tensorkiln.build(slow_to_build, backend="cpu")
    assert caught.value.__context__ is None
    assert tensorkiln.build(digits, shape={"image": (1, 1, 20, 20)}, backend="cpu", effort=0).outputs


def parsed(model, logger):
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    assert trt.OnnxParser(network, logger).parse_from_file(model)
    return lambda: builder.build_engine(network, builder.create_builder_config())


def test_tensorrt_stops_a_build_and_a_loop(slow_to_build, doubling, monkeypatch):
    monkeypatch.setenv("KILN_BACKEND", "cpu")
    context = parsed(doubling, trt.Logger())().create_execution_context()
    rounds, x, y = np.array(ENDLESS, np.int32), np.ones(65536, np.float32), np.empty(65536, np.float32)
    addresses = [each.ctypes.data for each in (rounds, x, y)]
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        context.execute_v2(addresses)
    rounds[...] = 3
    assert context.execute_v2(addresses) and (y == 8).all()

    build = parsed(slow_to_build, trt.Logger())
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        build()


def test_an_interrupt_that_lands_in_a_logger_is_not_lost(doubling, monkeypatch):
    class Interrupted(trt.ILogger):
        is_armed = False

        def log(self, severity, msg):
            if self.is_armed:
                self.is_armed = False
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setenv("KILN_BACKEND", "cpu")
    logger = Interrupted()
    build = parsed(doubling, logger)
    logger.is_armed = True
    with pytest.raises(KeyboardInterrupt):
        build()
    assert build() is not None
