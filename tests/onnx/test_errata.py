"""Corners in which the specification was corrected, or is silent and ONNX Runtime decides."""

import math
from fractions import Fraction

import numpy as np
import pytest


@pytest.fixture(params=["cpu", "reference", "cuda"])
def engine(request, kiln):
    if request.param == "reference":
        return "--backend", "cpu", "--set", "reference=true"
    kiln.skip_without(request.param)
    return "--backend", request.param, "--effort", "0"


@pytest.mark.parametrize("attributes", ["is_causal = 0", "is_causal = 1", "softcap = 100000.0"])
def test_a_query_that_sees_no_key_gives_zeros_and_other_nan_stays(kiln, model, floats, engine, attributes):
    inputs = "float[1, 1, 3, 8] q, float[1, 1, 3, 8] k, bool[3] mask"
    path = model(f"({inputs}) => (float[] y) {{ y = Attention<{attributes}>(q, k, k, mask) }}", 23)
    q, k = floats(1, 1, 3, 8), floats(1, 1, 3, 8)
    q[0, 0, 2, 0] = np.nan
    first = k[0, 0, 1] * ("is_causal = 1" not in attributes)
    y = kiln.run(path, *engine, q=q, k=k, mask=np.array([False, True, False]))["y"]
    np.testing.assert_allclose(y[0, 0], [first, k[0, 0, 1], np.full(8, np.nan)], 1e-5)
    assert not kiln.run(path, *engine, q=q, k=k, mask=np.zeros(3, bool))["y"].any()


def test_a_selecting_mask_hides_keys_that_are_not_finite(kiln, model, floats, engine):
    path = model(
        """(float[2, 8] q, float[8, 3] k, float[3, 8] v, bool[3] mask) => (float[] y) {
            s = MatMul(q, k) m = Where(mask, s, low) p = Softmax(m) y = MatMul(p, v) }""",
        low=np.float32(-np.inf),
    )
    k, v = floats(8, 3), floats(3, 8)
    k[:, 1:] = np.nan, np.inf
    y = kiln.run(path, *engine, q=floats(2, 8), k=k, v=v, mask=np.array([True, False, False]))["y"]
    np.testing.assert_allclose(y, v[[0, 0]], 1e-5)


UNIDIRECTIONAL = """(float[1, n, 4] q, float[1, m, 4] k) => (float[] y) {
    y = com.microsoft.MultiHeadAttention<num_heads = 1, unidirectional = 1>(q, k, k) }"""


@pytest.mark.parametrize(("queries", "keys"), [(3, 5), (3, 1)])
def test_unidirectional_queries_without_a_place_are_refused(kiln, model, floats, queries, keys):
    kiln("build", model(UNIDIRECTIONAL), "-o", "model.plan")
    np.savez("in.npz", q=floats(1, queries, 4), k=floats(1, keys, 4))
    for path in ("model.onnx", "model.plan"):
        assert "one query, or one for each new key" in kiln.error("run", path, "--inputs", "in.npz")


@pytest.mark.parametrize(("queries", "keys"), [(1, 5), (4, 4)])
def test_unidirectional_queries_stand_at_the_last_keys(kiln, model, floats, queries, keys):
    path = model(UNIDIRECTIONAL)
    q, k = floats(1, queries, 4), floats(1, keys, 4)
    weights = np.exp(q[0] @ k[0].T / 2) * np.tri(queries, keys, keys - queries)
    np.testing.assert_allclose(kiln.run(path, q=q, k=k)["y"], weights / weights.sum(1, keepdims=True) @ k, atol=1e-5)


@pytest.mark.parametrize("mode", ['"nearest"', '"linear"', '"cubic"', '"linear", antialias = 1'])
@pytest.mark.parametrize("mapping", ["align_corners", "tf_crop_and_resize"])
def test_corners_meet_those_of_the_rounded_length(model, floats, matches_onnx_runtime, mode, mapping):
    node = f'Resize<mode = {mode}, coordinate_transformation_mode = "{mapping}">(x, region, scales)'
    region, scales = np.float32([0, 0, 0, 0, 1, 1, 1, 1]), np.float32([1, 1, 0.6, 1.45])
    path = model(f"(float[1, 2, 7, 6] x) => (float[] y) {{ y = {node} }}", region=region, scales=scales)
    matches_onnx_runtime(path, x=floats(1, 2, 7, 6))


@pytest.mark.parametrize(
    "scale", [Fraction(1, 3), Fraction(1, 5), Fraction(3, 5), Fraction(7, 10), Fraction(4, 3)], ids=str
)
@pytest.mark.parametrize(
    ("attributes", "source"),
    [
        ('coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"', lambda at, by: math.floor(at / by)),
        ('coordinate_transformation_mode = "asymmetric", nearest_mode = "ceil"', lambda at, by: math.ceil(at / by)),
        ('nearest_mode = "round_prefer_floor"', lambda at, by: math.ceil((2 * at + 1) / (2 * by)) - 1),
        ('nearest_mode = "round_prefer_ceil"', lambda at, by: math.floor((2 * at + 1) / (2 * by))),
    ],
)
def test_nearest_takes_the_scale_that_is_meant(kiln, model, scale, attributes, source):
    path = model(
        f'(float[90] x) => (float[] y) {{ y = Resize<{attributes}>(x, "", scales) }}', scales=np.float32([scale])
    )
    expected = [min(source(position, scale), 89) for position in range(int(90 * scale))]
    assert kiln.run(path, x=np.arange(90, dtype=np.float32))["y"].tolist() == expected


def test_a_reflected_border_mirrors_what_is_cropped(kiln, model):
    path = model('(float[4] x) => (float[] y) { y = Pad<mode = "reflect">(x, pads) }', pads=[-2, 3])
    assert kiln.run(path, x=np.float32([0, 1, 2, 3]))["y"].tolist() == [2, 3, 2, 1, 0]


def test_the_mean_of_an_empty_bag_is_zero(kiln, model):
    path = model(
        """(int64[3] ids, int64[2, 1] starts, int64[2, 1] ends) => (float[] y, float[] plain) {
        y = Loop(two, "") <body = b (int64 i, bool c) => (bool more, float[] mean) {
            more = Identity(c) start = Gather(starts, i) end = Gather(ends, i) bag = Slice(ids, start, end)
            rows = Gather(table, bag) mean = ReduceMean<axes = [0], keepdims = 0>(rows) }>
        first = Gather(starts, zero) none = Slice(table, first, first)
        plain = ReduceMean<axes = [0], keepdims = 0>(none) }""",
        17, two=np.int64(2), zero=np.int64(0), table=np.float32([1, 2, 6]),
    )  # fmt: skip
    outputs = kiln.run(path, ids=np.int64([0, 1, 2]), starts=np.int64([[0], [0]]), ends=np.int64([[0], [3]]))
    assert outputs["y"].tolist() == [0, 3] and np.isnan(outputs["plain"])


@pytest.mark.parametrize("mapping", ["half_pixel", "align_corners"])
def test_an_axis_shrinks_to_less_than_a_pixel(model, floats, matches_onnx_runtime, mapping):
    attributes = 'mode = "linear", antialias = 1, axes = [2, 3], keep_aspect_ratio_policy = "not_larger"'
    node = f'Resize<{attributes}, coordinate_transformation_mode = "{mapping}">(x, "", "", sizes)'
    path = model(f"(float[1, 2, 20, 3] x) => (float[] y) {{ y = {node} }}", sizes=[4, 4])
    matches_onnx_runtime(path, x=floats(1, 2, 20, 3))


def test_zeros_are_quantized_with_a_scale_of_one(kiln, model):
    path = model("(float[3] x) => (uint8[] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }")
    out = kiln.run(path, x=np.zeros(3, np.float32))
    assert (out["y"].tolist(), out["s"], out["z"]) == ([0, 0, 0], 1, 0)


@pytest.mark.parametrize("lengths", [[3, 0], [0, 0]])
@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_sequence_of_length_zero(model, floats, matches_onnx_runtime, cell, gates, lengths):
    outputs, states = (["y", "h", "c"], "h0, h0") if cell == "LSTM" else (["y", "h"], "h0")
    node = f'{cell}<hidden_size = 4, direction = "bidirectional">(x, w, r, "", n, {states})'
    path = model(
        f"(float[3, 2, 3] x, int32[2] n) => (float[] {', float[] '.join(outputs)}) {{ {', '.join(outputs)} = {node} }}",
        w=floats(2, 4 * gates, 3), r=floats(2, 4 * gates, 4), h0=floats(2, 2, 4),
    )  # fmt: skip
    matches_onnx_runtime(path, x=floats(3, 2, 3), n=np.int32(lengths))


@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_no_steps_are_a_length_of_zero(kiln, model, floats, cell, gates):
    nodes = f'y, h = {cell}<hidden_size = 4>(x, w, r, "", "", h0)'
    weights = {"w": floats(1, 4 * gates, 3), "r": floats(1, 4 * gates, 4), "h0": floats(1, 2, 4)}
    path = model(f"(float[n, 2, 3] x) => (float[] y, float[] h) {{ {nodes} }}", **weights)
    kiln("build", path, "-o", "model.plan")
    for each in (path, "model.plan"):
        np.testing.assert_array_equal(kiln.run(each, x=floats(0, 2, 3))["h"], np.zeros((1, 2, 4)))
    outputs = kiln.run("model.plan", x=floats(2, 2, 3))
    assert outputs["h"].all() and (outputs["h"] == outputs["y"][-1]).all()
