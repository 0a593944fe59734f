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


def test_a_node_takes_inputs_as_a_model_does():
    subtract = onnx.helper.make_node("Sub", ["a", "b"], ["y"])
    np.testing.assert_array_equal(backend.run_node(subtract, {"b": X, "a": 3 * X})[0], 2 * X)
    assert backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), X[:1])[0].tolist() == [[0, -1, -2]]
    square = onnx.helper.make_node("Mul", ["x", "x"], ["y"])
    np.testing.assert_array_equal(backend.run_node(square, [X, X.copy()])[0], X * X)
    for node, inputs, cause in (
        (subtract, {"a": X, "c": X}, r"\['a', 'c'\] were given"),
        (subtract, [X], "1 were given"),
        (square, [X, 2 * X], "'x' is listed twice"),
        (onnx.helper.make_node("Mystery", ["x"], ["y"]), [X], "Mystery.*no rule"),
    ):
        with pytest.raises(backend.Error, match=cause):
            backend.run_node(node, inputs)


def test_a_node_of_another_domain():
    node = onnx.helper.make_node("QuickGelu", ["x"], ["y"], domain="com.microsoft", alpha=1.0)
    np.testing.assert_allclose(backend.run_node(node, [X])[0], X / (1 + np.exp(-X)), rtol=1e-5)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[2] x) => (float[2] y) { y = Mystery(x) }", "Mystery.*no rule"),
        ("(float[] x) => (float[] y) { t = Transpose<perm = [1, 0]>(x) y = example.Mystery(t) }", "Mystery.*no rule"),
        ("(float[2, 3] x, int64[1] a) => (float[?] y) { s = ReduceSum(x, a) y = Mystery(s) }", "Mystery.*no rule"),
        (
            """(float[n] x, bool c) => (float[n] y) { y = If(c) <then_branch = a () => (float[n] p) { p = Neg(x) },
                else_branch = b () => (float[n] q) { q = Mystery(x) }> }""",
            "Mystery.*no rule",
        ),
        ("(float[2] x) => (float[2] y) { y = LpNormalization<p = 3>(x) }", "'p' is 3"),
        ("(string[n] x) => (string[n] y) { y = Identity(x) }", "'x' is of type string"),
    ],
    ids=["operator", "no shape", "after an open node", "in a branch", "attribute", "type"],
)
def test_a_model_that_cannot_run_is_refused_before_it_has_inputs(kiln, save_model, graph, cause):
    model = onnx.load(save_model(graph))
    assert not backend.is_compatible(model)
    with pytest.raises(backend.Error, match=cause):
        backend.prepare(model)


@pytest.mark.parametrize(
    "graph",
    [
        "(float[] x) => (float[] y) { y = Transpose<perm = [1, 0]>(x) }",
        "(float[2, 3] x) => (float[3, 2] y) { unused = Mystery(x) y = Transpose(x) }",
        """(float[2, 3] x) => (float[3, 2] y) { y = example.Turn(x) }
           <domain: "example", opset_import: ["": 18]> Turn (x) => (y) { y = Transpose(x) }""",
    ],
    ids=["no shape", "unused node", "function"],
)
def test_a_model_that_can_run_is_compatible(kiln, save_model, graph):
    model = onnx.load(save_model(graph))
    assert backend.is_compatible(model) and not backend.is_compatible(model, "TPU")
    np.testing.assert_array_equal(backend.run_model(model, [X])[0], X.T)
