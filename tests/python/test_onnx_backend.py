import numpy as np
import onnx
import pytest

backend = pytest.importorskip("tensorkiln.onnx_backend")

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_any_shape_and_any_way_of_passing_inputs(kiln, adder):
    prepared = backend.prepare(onnx.load(adder))
    np.testing.assert_array_equal(prepared.run([X, X])[0], 2 * X)
    np.testing.assert_array_equal(prepared.run({"b": X[:1], "a": X[1:]}).total, X[:1] + X[1:])
    with pytest.raises(backend.Error, match="1 were given"):
        prepared.run(X)


def test_an_input_that_decides_an_attribute_is_not_remembered(kiln, save_model):
    model = save_model("(float[2, 3] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    prepared = backend.prepare(onnx.load(model))
    for axis in (0, 1, 0):
        np.testing.assert_array_equal(prepared.run([X, np.array([axis])])[0], X.sum(axis))


def test_single_nodes_and_devices():
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    np.testing.assert_array_equal(backend.run_node(node, [X, np.float32(2)])[0], np.minimum(X, 2))
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
