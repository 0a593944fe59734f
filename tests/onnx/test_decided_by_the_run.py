"""Plans whose sequences, ranks, scales and windows only the run tells."""

import numpy as np
import pytest

CONSTANTS = {
    "zero": np.int64([0]), "one": np.int64([1]), "two": np.int64([2]), "back": np.int64([-1]), "first": np.int64(0),
    "step": np.int64(1), "pair": np.int64(2), "go": np.array(True), "ones": np.float32([1, 1]),
    "naught": np.float32(0),
}  # fmt: skip


@pytest.fixture(params=["cpu", "cuda"])
def plan_matches(request, kiln, matches_onnx_runtime):
    """Builds one plan, and compares it on each set of inputs."""
    kiln.skip_without(request.param)

    def check(path, shapes, *runs):
        flags = [f"--shape={shape}" for shape in shapes]
        built = kiln("build", path, "-o", "model.plan", "--backend", request.param, "--effort", "0", *flags)
        assert "refuses" not in built.stderr
        for inputs in runs:
            matches_onnx_runtime(path, "model.plan", request.param, **inputs)

    return check


def loop(body, state="empty"):
    return f"""d = Shape(x) n = Gather(d, first) empty = SequenceEmpty() row = Gather(x, first)
        list = Loop(n, go, {state}) <body = b (int64 i, bool c, seq(float[]) old) => (bool more, seq(float[]) new) {{
            more = Identity(c) r = Gather(x, i) {body} }}>"""


GROWING = "e = Add(i, one) part = Slice(x, zero, e)"
SEQUENCES = [
    loop("new = SequenceInsert(old, r)") + " y = ConcatFromSequence<axis = -1, new_axis = 1>(list)",
    loop("new = SequenceInsert(old, r, first)") + " y = ConcatFromSequence<axis = 0>(list)",
    loop(f"{GROWING} new = SequenceInsert(old, part)") + " y = ConcatFromSequence<axis = 0>(list)",
    loop(f"{GROWING} new = SequenceInsert(old, part, first)") + " s = SequenceErase(list, first)"
    " t = SequenceInsert(s, x) y = SequenceAt(t, first)",
    loop("l = SequenceAt(old, i) s = Add(l, r) new = SequenceInsert(old, s)", "start").replace(
        "list =", "start = SequenceConstruct(row) list =") + " y = ConcatFromSequence<axis = 0, new_axis = 1>(list)",
    loop("""m = ReduceSum<keepdims = 0>(r) p = Greater(m, naught) new = If(p) <
        then_branch = t () => (seq(float[]) a) { a = SequenceInsert(old, r) },
        else_branch = f () => (seq(float[]) k) { k = Identity(old) }>""")
    + " all = SequenceInsert(list, row) y = ConcatFromSequence<axis = 0>(all)",
    "s = SplitToSequence<keepdims = 0>(x) n = SequenceLength(s) i = Sub(n, step) y = SequenceAt(s, i)",
    "s = SplitToSequence(x, pair) n = SequenceLength(s) i = Sub(n, step) y = SequenceAt(s, i)",
    "s = SplitToSequence<axis = 1>(x) i = ArgMax<axis = 1>(x) j = Gather(i, first) k = Squeeze(j) y = SequenceAt(s, k)",
    "s = SplitToSequence<keepdims = 0>(x, step) y = ConcatFromSequence<axis = 1, new_axis = 1>(s)",
    "s = SplitToSequence<axis = 1, keepdims = 0>(x, step) y = SequenceAt(s, step)",
    "d = Shape<end = 1>(x) each = ConstantOfShape<value = int64[1] {1}>(d) s = SplitToSequence(x, each)"
    " y = ConcatFromSequence<axis = 1>(s)",
    "s = SplitToSequence(x) y = ConcatFromSequence<axis = 1>(s)",
]  # fmt: skip


@pytest.mark.parametrize("nodes", SEQUENCES, ids=range(len(SEQUENCES)))
def test_sequences(model, floats, plan_matches, nodes):
    path = model(f"(float[n, 3] x) => (float[] y) {{ {nodes} }}", **CONSTANTS)
    plan_matches(path, ["x=1x3:4x3:8x3"], {"x": floats(1, 3)}, {"x": floats(5, 3)})


SQUEEZING_IF = """d = Shape<end = 1>(x) c = Equal(d, one)
    s = If(c) <then_branch = t () => (float[] p) { p = Squeeze(x, zero) },
               else_branch = f () => (float[] q) { q = Identity(x) }>"""
RANKS = [
    SQUEEZING_IF + " k = Constant<value_ints = [-1]>() r = Relu(s) f = Reshape(r, k) y = Tile(f, two)",
    "s = Squeeze(x) y = Add(x, s)",
    "s = Squeeze(x) n = Neg(x) t = Squeeze(n) m = Mul(s, t) r = Shape(m) z = Size(r) f = Cast<to = 1>(z) a = Add(m, f)"
    " y = Reshape(a, back)",
]


@pytest.mark.parametrize("nodes", RANKS, ids=range(len(RANKS)))
def test_a_rank_that_depends_on_a_length(model, floats, plan_matches, nodes):
    path = model(f"(float[n, 1, m] x) => (float[] y) {{ {nodes} }}", **CONSTANTS)
    plan_matches(path, ["x=1x1x1:2x1x3:4x1x4"], *({"x": floats(n, 1, m)} for n in (1, 3) for m in (1, 3)))


def test_an_output_has_one_rank_and_the_build_says_so(kiln, model, floats):
    path = model("(float[n, 2] x) => (float[] y) { y = Squeeze(x) }")
    assert "refuses runs in which n is 1" in kiln("build", path, "-o", "a.plan", "--shape", "x=1x2:2x2:4x2").stderr
    np.savez("one.npz", x=floats(1, 2))
    assert "names no axes" in kiln.error("run", "a.plan", "--inputs", "one.npz")


def test_a_branch_that_the_engine_lacks_is_refused_when_data_asks_for_it(kiln, model):
    path = model("""(float[1] x) => (float[] y) { z = Sub(x, x) c = Greater(x, z)
        y = If(c) <then_branch = a () => (float[] p) { p = Neg(x) },
                   else_branch = b () => (float[] q) { q = Squeeze(x) }> }""")
    kiln("build", path, "-o", "a.plan")
    assert kiln.run("a.plan", x=np.float32([2]))["y"].tolist() == [-2]
    np.savez("other.npz", x=np.float32([-2]))
    assert "takes its else_branch" in kiln.error("run", "a.plan", "--inputs", "other.npz")


def test_bags_between_offsets(model, floats, plan_matches):
    body = """j = Add(i, one) k = Add(j, one) h = Sub(j, one) start = Slice(offsets, h, j) end = Slice(offsets, j, k)
        rows = Slice(x, start, end) sum = ReduceSum(rows, zero) new = SequenceInsert(old, sum)"""
    nodes = loop(body).replace("Loop(n,", "Loop(pair,") + " y = ConcatFromSequence<axis = 0>(list)"
    path = model(f"(float[5, 3] x, int64[3] offsets) => (float[] y) {{ {nodes} }}", **CONSTANTS)
    plan_matches(path, [], {"x": floats(5, 3), "offsets": np.int64([0, 2, 5])})


@pytest.mark.parametrize(
    "attributes",
    [
        'mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"',
        'mode = "nearest"',
        'mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"',
        'mode = "linear", coordinate_transformation_mode = "align_corners"',
        'mode = "linear", antialias = 1',
        'mode = "cubic", exclude_outside = 1',
    ],
)
def test_scales_from_an_input(model, floats, plan_matches, attributes):
    nodes = f's = Concat<axis = 0>(ones, ratio) y = Resize<{attributes}>(x, "", s)'
    path = model(f"(float[1, 2, 9, 8] x, float[2] ratio) => (float[] y) {{ {nodes} }}", **CONSTANTS)
    runs = ({"x": floats(1, 2, 9, 8), "ratio": np.float32(ratio)} for ratio in ([0.45, 0.3], [2, 1.7]))
    plan_matches(path, [], *runs)


def test_a_region_from_an_input(model, floats, plan_matches):
    node = 'Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 7.0>'
    nodes = f'region = Concat<axis = 0>(zeros, low, ones, high) y = {node}(x, region, "", sizes)'
    inputs = "float[1, 2, 6, 6] x, float[2] low, float[2] high"
    path = model(f"({inputs}) => (float[] y) {{ {nodes} }}", **CONSTANTS, zeros=np.float32([0, 0]), sizes=[1, 2, 3, 4])
    plan_matches(path, [], {"x": floats(1, 2, 6, 6), "low": np.float32([0.1, -0.2]), "high": np.float32([0.7, 0.9])})


def test_an_aspect_ratio_of_free_lengths(model, floats, plan_matches):
    node = 'Resize<mode = "linear", axes = [2, 3], keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes)'
    path = model(f"(float[1, 2, h, w] x) => (float[] y) {{ y = {node} }}", sizes=[12, 12])
    plan_matches(path, ["x=1x2x2x2:1x2x6x6:1x2x9x9"], {"x": floats(1, 2, 8, 5)}, {"x": floats(1, 2, 3, 7)})


@pytest.mark.parametrize(
    "attributes", ["dilations = [2, 1], pads = [1, 0, 0, 2]", 'strides = [2, 3], auto_pad = "SAME_LOWER"']
)
def test_a_window_of_free_size(model, floats, plan_matches, attributes):
    path = model(
        f"(float[2, 4, 9, w] x, float[6, 2, a, b] k) => (float[] y) {{ y = Conv<group = 2, {attributes}>(x, k) }}"
    )
    runs = ({"x": floats(2, 4, 9, 7), "k": floats(6, 2, *window)} for window in [(1, 4), (3, 2)])
    plan_matches(path, ["x=2x4x9x5:2x4x9x7:2x4x9x9", "k=6x2x1x1:6x2x2x2:6x2x4x4"], *runs)


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 1], dilations = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 0]",
        'strides = [1, 2], auto_pad = "SAME_LOWER"',
        "strides = [3, 2], output_shape = [13, 13]",
    ],
)
def test_a_transposed_window_of_free_size(model, floats, plan_matches, attributes):
    node = f"ConvTranspose<group = 2, {attributes}>(x, k, bias)"
    path = model(f"(float[2, 4, 5, w] x, float[4, 3, a, b] k) => (float[] y) {{ y = {node} }}", bias=floats(6))
    runs = ({"x": floats(2, 4, 5, 7), "k": floats(4, 3, *window)} for window in [(1, 4), (3, 2)])
    plan_matches(path, ["x=2x4x5x6:2x4x5x7:2x4x5x9", "k=4x3x1x1:4x3x2x2:4x3x4x4"], *runs)


@pytest.mark.parametrize("queries", ["q=1x4:2x4:3x4", "q=2x4"])
def test_axes_of_one_name_with_ranges_of_their_own(model, floats, plan_matches, queries):
    path = model("(float[n, 4] q, float[n, 4] k) => (float[] y) { y = Gemm<transB = 1>(q, k) }")
    plan_matches(path, [queries, "k=1x4:5x4:8x4"], {"q": floats(2, 4), "k": floats(8, 4)})
