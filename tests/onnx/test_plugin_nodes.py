"""Nodes that exporters write for the plugins of TensorRT, ModelOpt and mmdeploy."""

import numpy as np
import pytest

BOXES = np.float32([[[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]]])
SCORES = np.float32([[[0.8, 0.1], [0.9, 0.6], [0.1, 0.7]]])
DETECTOR = "float[1, 3, 4] boxes, float[1, 3, 2] scores"


@pytest.mark.parametrize("domain", ["", "TRT."])
def test_efficient_nms_builds_into_a_plan(kiln, model, domain):
    node = f'{domain}EfficientNMS_TRT<max_output_boxes = 4, plugin_version = "1", plugin_namespace = "">(boxes, scores)'
    kiln(
        "build",
        model(f"({DETECTOR}) => (int32[] n, float[] b, float[] s, int32[] c) {{ n, b, s, c = {node} }}"),
        "-o",
        "a.plan",
    )
    out = kiln.run("a.plan", boxes=BOXES, scores=SCORES)
    assert (out["n"].tolist(), out["c"].tolist()) == ([[3]], [[0, 1, 1, 0]])
    np.testing.assert_array_equal(out["s"], np.float32([[0.9, 0.7, 0.6, 0]]))
    np.testing.assert_array_equal(out["b"][0], [*BOXES[0, [1, 2, 1]], [0] * 4])


def test_the_nms_of_mmdeploy(kiln, model):
    node = "mmdeploy.TRTBatchedNMS<iou_threshold = 0.5, score_threshold = 0.5, topk = 3, keep_topk = 4>(boxes, scores)"
    path = model(f"({DETECTOR}) => (float[] rows, int32[] labels, int32[] index) {{ rows, labels, index = {node} }}")
    out = kiln.run(path, boxes=BOXES, scores=SCORES)
    assert (out["labels"].tolist(), out["index"].tolist()) == ([[0, 1, 1, -1]], [[1, 2, 1, -1]])
    np.testing.assert_array_equal(out["rows"][0, [0, 3]], np.float32([[0, 0, 4, 5, 0.9], [0] * 5]))


ALIGN = "output_height = 2, output_width = 2, sampling_ratio = 2"
# Each beside what it means in standard operators.
EQUIVALENTS = {
    "y = mmdeploy.grid_sampler<interpolation_mode = 1, padding_mode = 1, align_corners = 1>(x, grid)":
        'y = GridSample<mode = "nearest", padding_mode = "border", align_corners = 1>(x, grid)',
    "y = mmdeploy.MMCVModulatedDeformConv2d<stride = [2, 2], padding = [1, 0], groups = 1>(x, shifts, mask, w, b)":
        "y = DeformConv<strides = [2, 2], pads = [1, 0, 1, 0]>(x, w, shifts, b, mask)",
    f'y = mmdeploy.MMCVRoiAlign<{ALIGN}, mode = "avg", spatial_scale = 0.5>(x, rois)':
        f"y = RoiAlign<{ALIGN}, spatial_scale = 0.5>(x, corners, images)",
    f"n = Neg(x) y = mmdeploy.MMCVMultiLevelRoiAlign<{ALIGN}, finest_scale = 2, featmap_strides = [2.0, 2.0]>"
    "(rois, x, n)":
        f"r = RoiAlign<{ALIGN}, spatial_scale = 0.5>(x, corners, images) y = Mul(r, signs)",
    "y = mmdeploy.GatherTopk(x, picks)": "i = Unsqueeze(picks, last) y = GatherND<batch_dims = 1>(x, i)",
    "q = trt.TRT_FP8QuantizeLinear(x, step) y = trt.TRT_FP8DequantizeLinear(q, step)":
        "s = Div(x, step) q = Cast<to = 17>(s) f = Cast<to = 1>(q) y = Mul(f, step)",
}  # fmt: skip


@pytest.mark.parametrize("nodes", EQUIVALENTS)
def test_a_node_equals_its_standard_form(kiln, model, floats, nodes):
    rois = np.float32([[1, 0, 1, 3, 3], [0, 1, 0, 7, 6]])
    weights = {
        "grid": floats(2, 3, 3, 2), "shifts": floats(2, 8, 3, 2), "mask": floats(2, 4, 3, 2), "w": floats(3, 2, 2, 2),
        "b": floats(3), "rois": rois, "corners": rois[:, 1:], "images": [1, 0], "picks": [[1], [0]], "last": [-1],
        "signs": np.float32([1, -1]).reshape(2, 1, 1, 1), "step": np.float32(1 / 256),
    }  # fmt: skip
    x = floats(2, 2, 4, 4)
    found, expected = (
        kiln.run(model(f"(float[2, 2, 4, 4] x) => (float[] y) {{ {each} }}", 20, **weights), x=x)["y"]
        for each in (nodes, EQUIVALENTS[nodes])
    )
    np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)


def test_deformable_attention_at_the_centres_of_pixels(kiln, model, floats):
    sizes, starts = np.int32([[2, 3], [1, 2]]), np.int32([0, 6])
    values, weights = floats(2, 8, 2, 3), floats(2, 4, 2, 2, 5)
    pixels = np.random.default_rng(0).integers(0, sizes[:, None], (2, 4, 2, 2, 5, 2))
    places = ((pixels + 0.5) / sizes[:, None])[..., ::-1].astype("f")
    index = starts[:, None] + pixels[..., 0] * sizes[:, 1:] + pixels[..., 1]
    samples = values[np.arange(2).reshape(2, 1, 1, 1, 1), index, np.arange(2).reshape(2, 1, 1)]
    node = "MultiscaleDeformableAttnPlugin_TRT(x, sizes, starts, places, weights)"
    path = model(
        f"(float[2, 8, 2, 3] x) => (float[] y) {{ y = {node} }}",
        sizes=sizes,
        starts=starts,
        places=places,
        weights=weights,
    )
    np.testing.assert_allclose(kiln.run(path, x=values)["y"], (samples * weights[..., None]).sum((3, 4)), atol=1e-5)
