"""A network of either TensorRT version on the CPU back end, where NumPy's memory is device memory."""

import gc
import importlib

import numpy as np
import pytest


class Bench:
    def __init__(self, trt, flags=1):
        class Recorder(trt.ILogger):
            def log(self, severity, msg):
                log.append(msg)
                if severity <= trt.ILogger.ERROR:
                    errors.append(msg)

        self.errors = errors = []
        self.log = log = []
        self.trt, self.logger, self.arrays = trt, Recorder(), {}
        self.builder = trt.Builder(self.logger)
        self.network, self.config = self.builder.create_network(flags), self.builder.create_builder_config()
        self.config.builder_optimization_level = 0

    def input(self, array, shape=None):
        name = f"x{len(self.arrays)}"
        self.arrays[name] = array
        return self.network.add_input(name, self.trt.Weights(array).dtype, shape or array.shape)

    def constant(self, array):
        return self.network.add_constant(np.shape(array), array).get_output(0)

    def plan(self, *layers):
        for layer in layers:
            for index in range(layer.num_outputs):
                self.network.mark_output(layer.get_output(index))
        gc.collect()  # The network alone holds its weights and plugins.
        return self.builder.build_serialized_network(self.network, self.config)

    def load(self, plan):
        assert plan is not None, self.errors
        return self.trt.Runtime(self.logger).deserialize_cuda_engine(plan)

    def run(self, *layers):
        return self.execute(self.load(self.plan(*layers)).create_execution_context())

    def execute(self, context):
        """The only output, or a list of them."""
        trt, engine, outputs = self.trt, context.engine, {}
        for name, array in self.arrays.items():
            assert context.set_input_shape(name, array.shape) and context.set_tensor_address(name, array.ctypes.data)
        for name in map(engine.get_tensor_name, range(len(self.arrays), engine.num_io_tensors)):
            outputs[name] = np.empty(context.get_max_output_size(name) + 8, np.uint8)
            assert context.set_tensor_address(name, outputs[name].ctypes.data)
        assert context.execute_async_v3(0), self.errors
        found = [
            np.ndarray(context.get_tensor_shape(name), trt.nptype(engine.get_tensor_dtype(name)), memory)
            for name, memory in outputs.items()
        ]
        return found[0] if len(found) == 1 else found


def bench_of(module, monkeypatch):
    monkeypatch.setenv("KILN_BACKEND", "cpu")
    pytest.importorskip("tensorkiln")
    return Bench(importlib.import_module(f"tensorkiln.{module}"))


@pytest.fixture(params=["tensorrt", "tensorrt10"])
def bench(request, monkeypatch):
    return bench_of(request.param, monkeypatch)


@pytest.fixture
def bench8(monkeypatch):
    return bench_of("tensorrt", monkeypatch)


@pytest.fixture
def bench10(monkeypatch):
    return bench_of("tensorrt10", monkeypatch)


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
