"""One plan for many shapes; inputs that decide a rank; branches, loops and functions."""

import numpy as np
import pytest

CONSTANTS = {
    "zero": np.int64([0]), "one": np.int64([1]), "two": np.int64([2]), "four": np.int64([4]), "back": np.int64([-1]),
    "end": np.int64([2**63 - 1]), "start": np.int64([-(2**63)]), "first": np.int64(0), "step": np.int64(1),
    "factor": np.float32(1.5), "scales": np.float32([1, 1, 0.7, 2]), "wanted": np.float32([1, 2, 7, 9]),
}  # fmt: skip


SHAPE_NODES = [
    (18, "s = Shape<start = 3>(x) t = Concat<axis = 0>(zero, s, back) y = Reshape(x, t)"),
    (18, "y = Slice(x, back, start, two, back)"),
    (18, "y = Slice(x, four, end, two, two)"),
    (18, "a, y = Split<axis = 2, num_outputs = 2>(x)"),
    (18, "n = Size(x) r = Range(first, n, step) y = Cast<to = 1>(r)"),
    (18, "s = Shape(x) t = Mod(s, four) y = Tile(x, t)"),
    (18, 'y = Resize<mode = "linear">(x, "", scales)'),
    (18, 'y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)'),
    (
        11,
        "s = Shape(x) f = Cast<to = 1>(s) m = Mul(f, factor) r = Floor(m) t = Cast<to = 7>(r) y = ConstantOfShape(t)",
    ),
    (9, "s = Shape(x) f = Cast<to = 1>(s) m = Mul(f, wanted) r = Div(m, f) y = Upsample(x, r)"),
]


@pytest.mark.parametrize(("opset", "nodes"), SHAPE_NODES)
def test_one_plan_serves_many_shapes(kiln, model, floats, matches_onnx_runtime, opset, nodes):
    path = model(f"(float[1, 2, h, w] x) => (float[] y) {{ {nodes} }}", opset, **CONSTANTS)
    kiln("build", path, "-o", "model.plan", "--backend", "cpu", "--shape", "x=1x2x3x3:1x2x5x5:1x2x10x9")
    assert '"read' not in kiln("inspect", "model.plan", "--json").stdout
    for height, width in [(3, 9), (10, 4)]:
        matches_onnx_runtime(path, "model.plan", x=floats(1, 2, height, width))


@pytest.mark.parametrize("allowzero", [0, 1])
def test_computed_lengths_stay_small_through_many_reshapes(kiln, model, floats, matches_onnx_runtime, allowzero):
    nodes = "s = Shape<start = 1>(x0) less = Sub(s, one) half = Div(less, two) n = Add(half, one)"
    nodes += " wide = Concat<axis = 0>(back, n) tall = Concat<axis = 0>(n, back)"
    for index in range(60):
        nodes += f" x{index + 1} = Reshape<allowzero = {allowzero}>(x{index}, {'wide' if index % 2 else 'tall'})"
    path = model(f"(float[3, w] x0) => (float[] x60) {{ {nodes} }}", **CONSTANTS)
    kiln("build", path, "-o", "model.plan", "--shape", "x0=3x2:3x4:3x16")
    matches_onnx_runtime(path, "model.plan", x0=floats(3, 10))


def test_casts_through_float_round_large_integers(kiln, model, floats):
    text = "(float[1] x) => (int64[] y) { f = Cast<to = 1>(big) m = Mul(f, f) y = Cast<to = 7>(m) }"
    for big in (np.int64([4099]), np.int64([2**24 + 1])):
        assert kiln.run(model(text, big=big), x=floats(1))["y"] == (big.astype(np.float32) ** 2).astype(np.int64)


def test_an_input_that_decides_a_rank_is_bound_only_by_run(kiln, model, floats, matches_onnx_runtime):
    path = model("(float[2, 3] x, int64[1] a) => (float[] y) { b = Neg(a) y = Unsqueeze(x, b) }")
    matches_onnx_runtime(path, x=floats(2, 3), a=np.int64([2]))
    assert "'b') sets a rank or an attribute" in kiln.error("build", path, "-o", "model.plan")


def test_lengths_without_a_real_name_are_unrelated(kiln, model, floats):
    path = model('(float["?", "?"] x) => (float[] y) { y = Neg(x) }')
    kiln("build", path, "-o", "model.plan", "--shape", "x=1x1:2x3:4x5")
    assert kiln.run("model.plan", x=floats(2, 5))["y"].shape == (2, 5)


BRANCHES = """(float[n] x, bool c) => (float[] y) {
    d = Add(x, x)
    y = If(c) <then_branch = a () => (float[] p) { p = Concat<axis = 0>(d, w) },
               else_branch = b () => (float[] q) { q = If(c) <then_branch = e () => (float[] r) { r = Neg(w) },
                                                              else_branch = f () => (float[] s) { s = Mul(x, d) }> }>
}"""


def test_branches_capture_and_differ_in_length(kiln, model, floats, matches_onnx_runtime):
    path = model(BRANCHES, w=floats(2))
    kiln("build", path, "-o", "model.plan", "--shape", "x=1:3:8")
    for condition in (True, False):
        matches_onnx_runtime(path, "model.plan", x=floats(5), c=np.array(condition))


def test_branches_of_two_ranks_refuse_the_runs_that_need_the_other(kiln, model, floats, matches_onnx_runtime):
    path = model(
        """(float[n, m] x) => (float[] y) { s = Shape<start = 1>(x) c = Equal(s, one)
            y = If(c) <then_branch = a () => (float[] p) { p = Squeeze(x, one) },
                       else_branch = b () => (float[] q) { q = Identity(x) }> }""",
        **CONSTANTS,
    )
    matches_onnx_runtime(path, x=floats(3, 2))
    assert "takes its else_branch" in kiln("build", path, "-o", "model.plan", "--shape", "x=1x1:2x1:4x4").stderr
    matches_onnx_runtime(path, "model.plan", x=floats(3, 1))
    np.savez("wide.npz", x=floats(3, 2))
    assert "m = 2" in kiln.error("run", "model.plan", "--inputs", "wide.npz")


@pytest.mark.parametrize("limit", [1, 4, 50])
def test_a_loop_grows_its_state_until_a_condition_stops_it(model, matches_onnx_runtime, limit):
    path = model(
        """(float[1] x, int64 m, bool go) => (float[] grown, float[] sums) {
            grown, sums = Loop(m, go, x) <
              body = b (int64 i, bool c, float[] v) => (bool more, float[] next, float[] sum) {
                sum = ReduceSum(v) next = Concat<axis = 0>(v, sum, x) more = Less(sum, cap) }> }""",
        cap=np.float32([100]),
    )
    matches_onnx_runtime(path, x=np.float32([1.5]), m=np.array(limit), go=np.array(True))


def test_scan_axes_and_directions(model, floats, matches_onnx_runtime):
    path = model(
        """(float[2] s, float[2, 5] x) => (float[] last, float[] all) {
            last, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                                    scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[2] a, float[2] e) => (float[2] n, float[2] o) { n = Add(a, e) o = Mul(n, s) }> }"""
    )
    matches_onnx_runtime(path, s=floats(2), x=floats(2, 5))


FUNCTIONS = """(float[2, 3, 4] x) => (float[] y) { a = example.Outer<slope = 0.5>(x) y = example.Inner(a) }
<domain: "example", opset_import: ["": 18, "example": 1]>
Outer <slope> (x) => (y) { a = example.Inner<alpha: float = @slope>(x) y = Sub(a, x) }
<domain: "example", opset_import: ["": 11]>
Inner <alpha: float = 0.25> (x, top) => (y) {
    a = LeakyRelu<alpha: float = @alpha>(x) b = Clip(a, "", top) y = Softmax(b) }"""


def test_functions_have_their_own_names_defaults_and_opset(kiln, model, floats):
    def inner(x, alpha):
        powers = np.exp(np.where(x < 0, x * alpha, x))
        return powers / powers.sum((1, 2), keepdims=True)

    x = floats(2, 3, 4)
    np.testing.assert_allclose(kiln.run(model(FUNCTIONS), x=x)["y"], inner(inner(x, 0.5) - x, 0.25), rtol=1e-5)


def test_other_outputs_need_only_their_own_nodes(kiln, model, floats):
    x = floats(3)
    path = model("(float[3] x) => (float[] y) { inner = Neg(x) y = example.Unknown(inner) }")
    np.testing.assert_array_equal(kiln.run(path, "--output", "inner", x=x)["inner"], -x)
    assert "no tensor 'typo'" in kiln.error("inspect", path, "--output", "typo")
