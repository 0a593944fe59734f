"""Caffe layers and files, against their definitions in NumPy."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from gates import needs
from numpy.lib.stride_tricks import sliding_window_view
from wire import field, packed

GENERATOR = np.random.default_rng(0)
X, GAIN, BIAS, KERNEL, MATRIX = (
    GENERATOR.standard_normal(shape, np.float32) for shape in [(2, 4, 6, 6), 4, 4, (4, 2, 3, 2), (3, 144)]
)
CHANNELS = (slice(None), None, None)
INPUT = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 4, 6, 6] } } }\n'


def layer(kind, settings="", bottoms="x", tops="y", name="it"):
    ends = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} some_param {{ {settings} }} }}\n'


def save(text, **blobs):
    def blob(array):
        return field(7, field(7, field(1, packed(np.shape(array)))) + field(5, np.float32(array).tobytes()))

    Path("net.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
    layers = [field(100, field(1, name) + b"".join(map(blob, arrays))) for name, arrays in blobs.items()]
    Path("net.caffemodel").write_bytes(field(1, "net") + b"".join(layers))
    return "net.prototxt", "--weights", "net.caffemodel"


def windows(x, size, pads, fill=0.0):
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill), size, (2, 3))


def grouped_convolution():
    patches = windows(X, (3, 2), [(1, 1), (0, 0)])[:, :, ::2, ::2].reshape(2, 2, 2, 3, 3, 3, 2)
    return (
        np.einsum("ngchwij,gmcij->ngmhw", patches, KERNEL.reshape(2, 2, 2, 3, 2)).reshape(2, 4, 3, 3) + BIAS[CHANNELS]
    )


def overhanging_average():
    """The last window counts the padding, but not what lies past it."""
    inside = np.ones((1, 1, 8, 8))
    sums = windows(X, (3, 3), [(1, 2), (1, 2)]).sum((4, 5)) / windows(inside, (3, 3), [(0, 1), (0, 1)]).sum((4, 5))
    return sums[:, :, ::2, ::2]


NEIGHBOURS = sliding_window_view(np.pad(X**2, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1).mean(4)
CENTERED = X - X.mean((2, 3), keepdims=True)

LAYERS = [
    (
        "Convolution",
        "num_output: 4 group: 2 kernel_h: 3 kernel_w: 2 pad_h: 1 stride: 2 weight_filler { std: 1 }",
        [KERNEL, BIAS],
        grouped_convolution(),
    ),
    (
        "Deconvolution",
        "num_output: 4 group: 4 kernel_size: 2 stride: 2 bias_term: false",
        [np.ones((4, 1, 2, 2))],
        X.repeat(2, 2).repeat(2, 3),
    ),
    (
        "Pooling",
        "kernel_size: 3 stride: 2",
        [],
        windows(X, (3, 3), [(0, 1), (0, 1)], -np.inf).max((4, 5))[:, :, ::2, ::2],
    ),
    (
        "Pooling",
        "kernel_size: 3 stride: 2 round_mode: FLOOR",
        [],
        windows(X, (3, 3), [(0, 0), (0, 0)]).max((4, 5))[:, :, ::2, ::2],
    ),
    ("Pooling", "pool: AVE kernel_size: 3 stride: 2 pad: 1", [], overhanging_average()),
    ("Pooling", "pool: 1 global_pooling: true", [], X.mean((2, 3), keepdims=True)),
    ("InnerProduct", "num_output: 3", [MATRIX[None, None], BIAS[:3]], X.reshape(2, -1) @ MATRIX.T + BIAS[:3]),
    ("InnerProduct", "num_output: 3 transpose: true bias_term: false", [MATRIX.T], X.reshape(2, -1) @ MATRIX.T),
    ("BatchNorm", "eps: 1e-1", [BIAS * 8, GAIN**2 * 8, [8]], (X - BIAS[CHANNELS]) / np.sqrt(GAIN**2 + 0.1)[CHANNELS]),
    ("Scale", "bias_term: true", [GAIN, BIAS], X * GAIN[CHANNELS] + BIAS[CHANNELS]),
    ("Bias", "axis: 2 num_axes: -1", [X[0, 0]], X + X[0, 0]),
    ("PReLU", "", [GAIN], np.where(X < 0, X * GAIN[CHANNELS], X)),
    ("ReLU", "negative_slope: .1f", [], np.where(X < 0, X * 0.1, X)),
    ("Power", "power: 2 scale: -1 shift: 0.5", [], (0.5 - X) ** 2),
    ("Exp", "base: 2 scale: 0.5", [], 2 ** (X / 2)),
    ("Log", "base: 10 shift: 9", [], np.log10(X + 9)),
    ("Threshold", "threshold: 0.5", [], X > 0.5),
    ("LRN", "local_size: 3 alpha: 0.5 k: 2", [], X / (2 + 0.5 * NEIGHBOURS) ** 0.75),
    (
        "LRN",
        "local_size: 3 norm_region: WITHIN_CHANNEL",
        [],
        X / (1 + windows(X**2, (3, 3), [(1, 1), (1, 1)]).mean((4, 5))) ** 0.75,
    ),
    ("MVN", "", [], CENTERED / CENTERED.std((2, 3), keepdims=True)),
    (
        "Normalize",
        "across_spatial: false channel_shared: false",
        [GAIN],
        X / np.linalg.norm(X, axis=1, keepdims=True) * GAIN[CHANNELS],
    ),
    ("Reshape", "axis: 1 num_axes: 2 shape { dim: 0 dim: 2 dim: -1 }", [], X.reshape(2, 4, 2, 3, 6)),
    ("Flatten", "axis: 1 end_axis: -2", [], X.reshape(2, 24, 6)),
    ("Permute", "order: 0 order: 2", [], X.transpose(0, 2, 1, 3)),
    ("Tile", "axis: 2 tiles: 2", [], np.tile(X, (1, 1, 2, 1))),
    ("ShuffleChannel", "group: 2", [], X[:, [0, 2, 1, 3]]),
    ("Reduction", "operation: ASUM axis: 2 coeff: 2", [], 2 * np.abs(X).sum((2, 3))),
    ("ArgMax", "axis: 1", [], X.argmax(1, keepdims=True)),
    ("ArgMax", "out_max_val: true", [], np.stack([X.reshape(2, -1).argmax(1), X.max((1, 2, 3))], 1)[..., None, None]),
]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.float32(expected), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(("kind", "settings", "blobs", "expected"), LAYERS, ids=[row[0] for row in LAYERS])
def test_layers(kiln, kind, settings, blobs, expected):
    assert_close(kiln.run(*save(INPUT + layer(kind, settings), it=blobs), x=X)["y"], expected)


BRANCHING_NET = (
    layer("Slice", "slice_point: 1 slice_point: 2", tops="a b c")
    + layer("Eltwise", "coeff: 2 coeff: -0.5", "a b", "d")
    + layer("Concat", "", "c d", "e")
    + layer("Pooling", "kernel_size: 3", tops="small")
    + layer("Crop", "offset: [2, 1]", "e small")
)


def test_several_bottoms_and_tops(kiln):
    expected = np.concatenate([X[:, 2:], 2 * X[:, :1] - X[:, 1:2] / 2], 1)[:, :, 2:6, 1:5]
    assert_close(kiln.run(*save(INPUT + BRANCHING_NET), x=X)["y"], expected)


def test_a_name_means_the_last_version_of_a_blob(kiln):
    net = layer("Power", "shift: 1", tops="x") + layer("AbsVal", tops="a") + layer("Power", "scale: 2", "a", "a")
    outputs = kiln.run(*save(INPUT + net + layer("TanH", "", "a")), "--output", "a", "--output", "y", x=X)
    assert_close(outputs["a"], 2 * np.abs(X + 1))
    assert_close(outputs["y"], np.tanh(outputs["a"]))


OLD_NET = """# Réseau
input: "x" input_dim: 1 input_dim: 4 input_dim: 6 input_dim: 6
layers { name: "fc" type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1
         inner_product_param { num_output: 3 bias_term: false } }
layers { name: 'relu' type: RELU bottom: "y" top: "y" }
layers { name: "loss" type: SOFTMAX_LOSS bottom: "y" top: "loss" include { phase: TRAIN } }
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_old_files_as_editors_save_them(kiln, encoding, newline):
    words = save(OLD_NET.replace("\n", newline).encode(encoding))
    blob = b"".join(field(number + 1, length) for number, length in enumerate([1, 1, 3, 144])) + field(
        5, MATRIX.tobytes()
    )
    Path("net.caffemodel").write_bytes(field(2, field(4, "fc") + field(6, blob)))
    assert_close(kiln.run(*words, x=X)["y"], np.maximum(X.reshape(2, -1) @ MATRIX.T, 0))


PRIORS_NET = layer("Pooling", "kernel_h: 3 kernel_w: 2 stride_h: 3 stride_w: 2", tops="cells") + layer(
    "PriorBox", "min_size: 2 max_size: 4.5 aspect_ratio: 4 clip: true variance: [1, 1, 0.2, 0.2]", "cells x"
)


def test_prior_boxes(kiln):
    boxes = [
        np.clip(np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) / 6, 0, 1)
        for y, x, (width, height) in itertools.product([1.5, 4.5], [1, 3, 5], [(2, 2), (3, 3), (4, 1), (1, 4)])
    ]
    assert_close(kiln.run(*save(INPUT + PRIORS_NET), x=X)["y"], [[np.ravel(boxes), [1, 1, 0.2, 0.2] * 24]])


def detector(tops):
    settings = (
        "num_classes: 3 code_type: CENTER_SIZE keep_top_k: 3 confidence_threshold: 0.1 nms_param { nms_threshold: 0.5 }"
    )
    inputs = "".join(
        f'input: "{name}" input_shape {{ dim: {shape} }}\n'
        for name, shape in {"shifts": [1, 12], "scores": [1, 9], "priors": [1, 2, 12]}.items()
    )
    return inputs + layer("DetectionOutput", settings, "shifts scores priors", tops)


def detect(kiln, scores, tops):
    """Three priors, of which the first two overlap, and two classes beside the background."""
    priors = np.float32([[[0, 0, 0.4, 0.4, 0, 0, 0.4, 0.5, 0.5, 0.5, 0.7, 0.7], [0.5] * 12]])
    shifts = np.float32([[0] * 8 + [1, 0, 0, 2 * np.log(2)]] * 2)
    return kiln.run(*save(detector(tops)), shifts=shifts, scores=np.float32(scores).reshape(2, 9), priors=priors)


def test_detections(kiln):
    scores = [[[0.9, 0.3, 0.2], [0.9, 0.4, 0], [0.9, 0.35, 0.8]], np.zeros((3, 3))]
    found = [[0, 1, 0.4, 0, 0, 0.4, 0.5], [0, 1, 0.35, 0.6, 0.4, 0.8, 0.8], [0, 2, 0.8, 0.6, 0.4, 0.8, 0.8]]
    empty = [[image] + [-1] * 6 for image in (0, 1)]
    assert_close(detect(kiln, scores, "y")["y"], [[found]])
    assert_close(detect(kiln, np.zeros(18), "y")["y"], [[empty]])
    padded = detect(kiln, scores, "y counts")
    assert_close(padded["y"], [[[found[2], *found[:2]]], [[empty[1]] * 3]])
    assert padded["counts"].ravel().tolist() == [3, 0]


def test_a_fork_s_field_is_refused_unless_it_changes_no_result(kiln):
    kiln("build", *save(INPUT + layer("ReLU", "engine: CUDNN")), "-o", "net.plan")
    assert "'ceiling' is not supported" in kiln.error(
        "build", *save(INPUT + layer("ReLU", "ceiling: 6")), "-o", "a.plan"
    )


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (
            layer("Python", tops="a") + layer("Pooling", "pool: STOCHASTIC", "a"),
            ["2 nodes", "'caffe.Python'", "'STOCHASTIC'"],
        ),
        (layer("InnerProduct", "num_output: 3"), ["'it' (InnerProduct)", ".caffemodel"]),
        (layer("ReLU")[:-3], ["line 2", "found the end"]),
        (layer("ReLU", bottoms="typo"), ["no tensor 'typo'"]),
    ],
)
def test_faults_are_named(kiln, net, words):
    report = kiln.error("inspect", *save(INPUT + net))
    assert all(word in report for word in words), report


def test_weights_given_as_the_model(kiln):
    assert "give the .prototxt" in kiln.error("inspect", save(INPUT)[2])


@needs("KILN_TEST_DATA")
def test_a_trained_detector_finds_its_code(kiln):
    case = Path(os.environ["KILN_TEST_DATA"], "cases/caffe/wechat_qr_ssd")
    outputs = kiln.run(
        case / "deploy.prototxt", "--weights", case / "weights.caffemodel", "--inputs", case / "inputs.npz"
    )
    np.testing.assert_allclose(
        outputs["detection_output"][0, 0, 0], [0, 1, 1, 0.2975, 0.1888, 0.7532, 0.6216], atol=1e-4
    )
