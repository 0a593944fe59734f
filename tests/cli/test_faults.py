"""Data for which an operator has no result is an error that names the node, on every back end."""

import numpy as np
import onnx
import pytest

TABLE = np.arange(12, dtype="f").reshape(4, 3)


@pytest.fixture(params=["cpu", "reference", "cuda"])
def device(request, kiln):
    if request.param == "cuda":
        kiln.skip_without("cuda")
    words = ["--backend=cpu", "--set=reference=true"] if request.param == "reference" else ["--backend", request.param]
    return [*words, "--effort=0"]


def save(nodes, inputs, constants=None):
    """The output is y, and the node that gives `bad` is named "culprit"."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g () => (float[] y) {{ {nodes} }}')
    for name, value in inputs.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(np.asarray(value).dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, np.shape(value)))
    for name, value in (constants or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    for node in model.graph.node:
        node.name = "culprit" if "bad" in node.output else ""
    onnx.save(model, "model.onnx")
    return "model.onnx"


def refusal(kiln, *words, **inputs):
    np.savez("faulty.npz", **inputs)
    return kiln.error("run", *words, "--inputs", "faulty.npz")


ROW = np.ones((1, 3), "f")
#: Nodes, other inputs, the last indices that fit, and the first that do not.
INDEXING = {
    "gather": ("bad = Gather(x, i)", {}, [3, -4], [4, 0]),
    "gather_from_the_end": ("bad = Gather<axis = 1>(x, i)", {}, [-3], [-4]),
    "gather_beyond_int32": ("bad = Gather(x, i)", {}, [1], [2**32 + 1]),
    "gather_elements": ("bad = GatherElements<axis = 1>(x, i)", {}, [[2], [-3]], [[3], [0]]),
    "gather_nd": ("bad = GatherND(x, i)", {}, [[3, 2]], [[0, 3]]),
    "scatter_elements": ("bad = ScatterElements(x, i, u)", {"u": ROW}, [[3, -4, 0]], [[0, 4, 0]]),
    "scatter_nd": ('bad = ScatterND<reduction = "add">(x, i, u)', {"u": ROW}, [[3]], [[-5]]),
    "embedding": (
        "a = Gather(x, j) bad = Gather(x, i) s = Add(a, bad) n = LayerNormalization(s, gain)",
        {"j": [1, 2], "gain": ROW[0]}, [0, 3], [0, 4],
    ),
    "roi_align": (
        "bad = RoiAlign(image, box, i)",
        {"image": TABLE.reshape(2, 1, 2, 3), "box": np.float32([[0, 0, 1, 1]])}, [1], [2],
    ),
    "loss": ('bad = NegativeLogLikelihoodLoss<ignore_index = -100>(x, i)', {}, [0, 2, -100, 1], [0, 3, -100, 1]),
}  # fmt: skip


def with_output(nodes):
    return f"{nodes} y = Neg({'n' if ' n = ' in nodes else 'bad'})"


@pytest.mark.parametrize("name", INDEXING)
def test_index_out_of_range(kiln, device, name):
    nodes, others, good, stray = INDEXING[name]
    others = {"x": TABLE, **others}
    model = save(with_output(nodes), {**others, "i": good})
    expected = pytest.importorskip("onnxruntime").InferenceSession(
        onnx.shape_inference.infer_shapes(onnx.load(model)).SerializeToString()
    )
    given = {key: np.asarray(value) for key, value in {**others, "i": good}.items()}
    np.testing.assert_allclose(kiln.run(model, *device, **given)["y"], expected.run(None, given)[0], atol=1e-5)
    message = refusal(kiln, model, *device, **others, i=stray)
    assert "'culprit" in message and "out of range" in message


@pytest.mark.parametrize("name", INDEXING)
def test_constant_index_is_refused_when_building(kiln, name):
    nodes, others, good, stray = INDEXING[name]
    words = ["build", "model.onnx", "-o", "model.plan", "--backend=cpu", "--effort=0"]
    save(with_output(nodes), {"x": TABLE, **others}, {"i": good})
    kiln(*words)
    save(with_output(nodes), {"x": TABLE, **others}, {"i": stray})
    message = kiln.error(*words)
    assert "'culprit" in message and "out of range" in message
    kiln(*words, "--set=data-faults=zeros")


@pytest.mark.parametrize(
    "work",
    ["bad = Gather(x, nine)", "bad = Gather(table, nine)", "q = Div(i, zero) bad = Cast<to = 1>(q)"],
)
def test_constant_fault_in_a_branch_fails_only_the_run_that_takes_it(kiln, device, work):
    other = "else_branch = b () => (float[3] v) { v = Gather(x, zero) }"
    branches = f"then_branch = a () => (float[3] bad) {{ {work} }}, {other}"
    inputs = {"x": TABLE, "i": [1, 2, 3]}
    model = save(f"y = If(c) <{branches}>", {**inputs, "c": True}, {"nine": 9, "zero": 0, "table": TABLE})
    assert kiln.run(model, *device, **inputs, c=False)["y"].tolist() == [0, 1, 2]
    assert "data-faults" in refusal(kiln, model, *device, **inputs, c=True)


def test_branch_may_read_the_end_of_an_empty_past(kiln, device):
    last = "then_branch = a () => (float[3] u) { u = Gather(past, last) }"
    inputs = {"past": TABLE[:0], "x": ROW[0]}
    model = save(
        f"y = If(c) <{last}, else_branch = b () => (float[3] v) {{ v = Neg(x) }}>", {**inputs, "c": True}, {"last": -1}
    )
    assert kiln.run(model, *device, **inputs, c=False)["y"].tolist() == [-1] * 3
    assert "out of range" in refusal(kiln, model, *device, **inputs, c=True)


@pytest.mark.parametrize("node", ["bad = ReverseSequence(x, n)", "bad = RNN<hidden_size = 1>(x, w, w, , n)"])
def test_length_of_a_sequence(kiln, device, node):
    element = "i4" if "RNN" in node else "i8"
    x = TABLE.reshape(4, 3, 1)
    model = save(f"{node} y = Neg(bad)", {"x": x, "n": np.zeros(3, element)}, {"w": np.ones((1, 1, 1), "f")})
    kiln.run(model, *device, x=x, n=np.array([0, 4, 1], element))
    for stray in [5, -1]:
        message = refusal(kiln, model, *device, x=x, n=np.array([0, stray, 1], element))
        assert "'culprit" in message and "out of range" in message


def test_negative_power_of_zero(kiln, device):
    model = save("bad = Pow(a, b) y = Neg(bad)", {"a": [0, 1], "b": [2, -1]})
    assert kiln.run(model, *device, a=[0, 1], b=[2, -1])["y"].tolist() == [0, -1]
    assert "divided by zero" in refusal(kiln, model, *device, a=[0, 1], b=[-1, 2])


def test_range_without_a_step(kiln):
    model = save("y = Range(a, b, d)", {"a": 0, "b": 5, "d": 2})
    assert kiln.run(model, "--backend=cpu", a=0, b=5, d=2)["y"].tolist() == [0, 2, 4]
    assert "step of a Range is 0" in refusal(kiln, model, "--backend=cpu", a=0, b=5, d=0)


def test_position_on_an_empty_axis(kiln, save_model):
    model = save_model("(float[m, n] x) => (int64[m, 1] y) { y = ArgMax<axis = 1>(x) }")
    kiln("build", model, "-o", "model.plan", "--backend=cpu", "--effort=0")
    assert kiln.run("model.plan", x=TABLE)["y"].tolist() == [[2]] * 4
    assert kiln.run("model.plan", x=TABLE[:0])["y"].shape == (0, 1)
    assert "empty axis" in refusal(kiln, "model.plan", x=TABLE[:, :0])


def test_index_into_a_shape(kiln):
    model = save("s = Shape(x) bad = Gather(s, i) y = Reshape(x, bad)", {"x": TABLE}, {"i": [2, 0]})
    assert "the index 2 is out of range for an axis of length 2" in kiln.error("inspect", model)


def test_setting_asks_for_zeros(kiln, device):
    inputs = {"x": TABLE, "i": [1, 4], "d": [2, 0]}
    model = save("g = Gather(x, i) q = Div(d, d) c = Cast<to = 1>(q) y = MatMul(c, g)", inputs)
    kiln("build", model, "-o", "model.plan", *device)
    for source in [[model, *device], ["model.plan"]]:
        assert kiln.run(*source, "--set=data-faults=zeros", **inputs)["y"].tolist() == [3, 4, 5]
    assert "error or zeros" in refusal(kiln, model, "--set=data-faults=quiet", **inputs)


@pytest.mark.parametrize(
    ("operator", "element", "expected"),
    [("Div", "i8", [3, -1]), ("Div", "u1", [3, 0]), ("Mod", "i4", [1, -3]), ("Mod<fmod = 1>", "i4", [1, 2])],
)
def test_integer_division_by_zero(kiln, device, operator, element, expected):
    a, b = np.array([7, 7], element), np.array([2, -5]).astype(element)
    model = save(f"bad = {operator}(a, b) y = Cast<to = 1>(bad)", {"a": a, "b": b})
    assert kiln.run(model, *device, a=a, b=b)["y"].tolist() == expected
    message = refusal(kiln, model, *device, a=a, b=np.array([2, 0], element))
    assert "'culprit" in message and "divided by zero" in message


@pytest.mark.parametrize("length", [2, 100])
@pytest.mark.parametrize("constants", ["b", "ab"])
def test_constant_divisor_is_refused_when_building(kiln, length, constants):
    given = {"a": np.full(length, 7), "b": np.arange(length)}
    model = save(
        "bad = Div(a, b) y = Neg(bad)",
        {} if "a" in constants else {"a": given["a"]},
        {name: given[name] for name in constants},
    )
    message = kiln.error("build", model, "-o", "model.plan", "--backend=cpu")
    assert "'culprit" in message and "divided by zero" in message


def test_length_as_a_divisor_costs_no_step(kiln, save_model):
    model = save_model("(float[n] x, int64[70] a) => (int64[70] y) { n = Size(x) q = Div(a, n) y = Neg(q) }")
    kiln("build", model, "-o", "model.plan", "--backend=cpu", "--shape=x=0:2:4")
    assert "checkedPointwise" not in kiln("inspect", "model.plan", "--json").stdout
    assert kiln.run("model.plan", x=np.ones(2, "f"), a=np.full(70, 7))["y"].tolist() == [-3] * 70
    assert "divided by zero" in refusal(kiln, "model.plan", x=np.ones(0, "f"), a=np.full(70, 7))


def test_box_with_too_many_samples(kiln, device):
    inputs = {"x": np.ones((1, 1, 2, 2), "f"), "box": np.float32([[0, 0, 1e6, 1]]), "i": [0]}
    assert "16384 samples" in refusal(kiln, save("y = RoiAlign(x, box, i)", inputs), *device, **inputs)


@pytest.mark.parametrize("size", [6, 13, 32])
def test_outlier_reaches_only_the_windows_that_hold_it(kiln, size):
    lots = np.random.default_rng(size)
    x, w = lots.standard_normal((5, 32, size, size), "f"), lots.standard_normal((80, 32, 3, 3), "f")
    x[4] = 0
    for image, outlier in enumerate([np.nan, np.inf, -1e9, 1e5, -1e9]):
        x[image, 7, size - 3, image] = outlier
    model = save("c = Conv<pads = [1, 1, 1, 1]>(x, w) y = Abs(c)", {"x": x}, {"w": w})
    words = [model, "--backend=cpu", "--set=disable-plugins=onednn", "--set=disable-tactics=cpu.conv.gemm"]
    assert "cpu.conv.winograd" in kiln("inspect", *words).stdout
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    expected = abs(np.einsum("nchwyx,mcyx->nmhw", windows.astype("d"), w))
    actual, finite = kiln.run(*words, x=x)["y"], np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    # An output errs by a share of what its own window holds, so one of zeros is exact.
    bounds = np.broadcast_to(3e-6 * abs(windows).sum((1, 4, 5))[:, None], expected.shape)
    assert (abs(actual[finite] - expected[finite]) <= bounds[finite]).all()


def test_division_by_a_shape_input(kiln, save_model):
    nodes = "n = Shape(x) q = Div(n, b) zero = Constant<value = int64[1] {0}>() y = Slice(x, zero, q)"
    model = save_model(f"(float[6] x, int64[1] b) => (float[] y) {{ {nodes} }}")
    kiln("build", model, "-o", "model.plan", "--backend=cpu")
    assert kiln.run("model.plan", x=np.ones(6, "f"), b=np.array([2]))["y"].tolist() == [1, 1, 1]
    assert "divided by zero" in refusal(kiln, "model.plan", x=np.ones(6, "f"), b=np.array([0]))


PLANE = np.ones((1, 1, 2, 2), "f")
#: Nodes, other inputs, indices that fit, and ones that would fit a gather.
NOT_FROM_THE_END = {
    "loss": ("y = NegativeLogLikelihoodLoss(x, i)", {"x": TABLE}, [0, 2, 1, 1], [0, -1, 1, 1]),
    "unpool": ("y = MaxUnpool<kernel_shape = [1, 1]>(x, i)", {"x": PLANE}, [[[[0, 1], [2, 3]]]], [[[[0, 1], [-2, 3]]]]),
    "cache": ("y = TensorScatter(x, u, i)", {"x": PLANE, "u": PLANE[:, :, :1]}, [1], [-1]),
    "keys": ("y = Attention(x, x, x, , , , i)", {"x": PLANE}, [2], [-1]),
}


@pytest.mark.parametrize("name", NOT_FROM_THE_END)
def test_negative_index_that_does_not_count_from_the_end(kiln, name):
    nodes, others, right, wrong = NOT_FROM_THE_END[name]
    model = onnx.load(save(nodes, others | {"i": right}))
    model.opset_import[0].version = 24
    onnx.save(model, "model.onnx")
    assert np.isfinite(kiln.run("model.onnx", **others, i=right)["y"]).all()
    assert "out of range" in refusal(kiln, "model.onnx", **others, i=wrong)
