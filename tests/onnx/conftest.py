import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import build_model


@pytest.fixture
def model(kiln):
    def save(text, opset=18, **weights):
        onnx.save(build_model(text, opset, **weights), "model.onnx")
        return "model.onnx"

    return save


@pytest.fixture
def floats():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.standard_normal(shape).astype(np.float32)


@pytest.fixture
def matches_onnx_runtime(kiln):
    """Runs `path`, or a plan of it, and compares every output."""

    def check(path, plan=None, backend="cpu", /, **inputs):
        session = onnxruntime.InferenceSession(path)
        actual = kiln.run(plan or path, "--backend", backend, **inputs)
        for output, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True):
            tolerance = 1e-5 if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(actual[output.name], expected, 10 * tolerance, tolerance, err_msg=output.name)
            assert (actual[output.name].shape, actual[output.name].dtype) == (expected.shape, expected.dtype)

    return check
