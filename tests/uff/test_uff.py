"""UFF operations, against their definitions in NumPy. Tensors are in TensorFlow's axis order."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from wire import field, packed

GENERATOR = np.random.default_rng(0)
X, KERNEL, MATRIX, GAIN = (
    GENERATOR.standard_normal(shape, np.float32) for shape in [(2, 6, 4, 3), (3, 2, 3, 5), (72, 5), 3]
)
TYPES = {np.dtype(np.float32): 0x20020, np.dtype(np.int32): 0x10020}
INCREMENT = 2**31 - 1


def entry(key, data):
    return field(1, key) + field(2, data)


def data(value):
    if isinstance(value, list):
        return field(8, field(1, packed(value)))
    return value if isinstance(value, bytes) else field({str: 1, float: 3, bool: 5, int: 7}[type(value)], value)


def orders(*inputs):
    return field(104, b"".join(field(1, field(1, field(1, -1) + field(2, field(1, packed(axes))))) for axes in inputs))


def node(name, operation, inputs=(), **fields):
    parts = [field(2, each) for each in inputs] + [field(4, entry(key, data(value))) for key, value in fields.items()]
    return field(2, field(1, name) + field(3, operation) + b"".join(parts))


def save(operation, *constants, shape=(-1, 6, 4, 3), **fields):
    """y = operation(x, constants...), written from the output back, as the converter does."""
    names = [f"c{index}" for index in range(len(constants))]
    nodes, referenced = node("y", operation, ["x", *names], **fields), b""
    for name, array in zip(names, constants, strict=True):
        dtype = field(101, TYPES[array.dtype])
        nodes += node(name, "Const", shape=list(array.shape), dtype=dtype, values=field(100, f"weights_{name}"))
        referenced += field(5, entry(f"weights_{name}", field(9, array.tobytes())))
    nodes += node("x", "Input", shape=list(shape), dtype=field(101, 0x20020)) + node(
        "MarkOutput_0", "MarkOutput", ["y"]
    )
    Path("model.uff").write_bytes(field(1, 1) + field(2, 1) + field(4, field(1, "main") + nodes) + referenced)
    return "model.uff"


def ints(*lists):
    return [np.array(each, np.int32) for each in lists]


def windows(size, rows, columns, fill=0.0):
    return sliding_window_view(np.pad(X, [(0, 0), rows, columns, (0, 0)], constant_values=fill), size, (1, 2))


CONVOLVED = np.einsum("nhwcij,ijck->nhwk", windows((3, 2), (0, 1), (0, 1))[:, ::2], KERNEL)
SAME = {"strides": [2, 1], "implicit_padding": "same"}
NEIGHBOURS = sliding_window_view(np.pad(X**2, [(0, 0)] * 3 + [(1, 1)]), 3, 3).sum(4)
SPREAD = np.einsum("nhwc,ijkc->nhiwjk", X, KERNEL.transpose(0, 1, 3, 2)).reshape(2, 18, 8, 5)

OPERATIONS = [
    ("Conv", [KERNEL], {**SAME, "inputs_orders": orders([0, 2, INCREMENT, 1], [2, INCREMENT, 1, 0])}, CONVOLVED),
    (
        "ConvTranspose",
        [KERNEL.transpose(0, 1, 3, 2), *ints([2, 17, 8, 5])],
        {"strides": [3, 2], "implicit_padding": "same"},
        SPREAD[:, :17],
    ),
    (
        "Pool",
        [],
        {"func": "avg", "kernel": [3, 2], **SAME},
        np.nanmean(windows((3, 2), (0, 1), (0, 1), np.nan), (4, 5))[:, ::2],
    ),
    (
        "Pool",
        [],
        {"func": "max", "kernel": [3, 3], "padding": [1, 0]},
        windows((3, 3), (1, 1), (0, 0), -np.inf).max((4, 5)),
    ),
    ("FullyConnected", [MATRIX], {"inputs_orders": orders([0, 1], [1, 0])}, X.reshape(2, -1) @ MATRIX),
    ("BatchNorm", [GAIN, -GAIN, GAIN, GAIN**2], {"epsilon": 0.5}, (X - GAIN) / np.sqrt(GAIN**2 + 0.5) * GAIN - GAIN),
    ("LRN", [], {"window_size": 1, "alpha": 0.5, "beta": 0.75, "k": 2.0}, X / (2 + NEIGHBOURS / 2) ** 0.75),
    ("Binary", [GAIN], {"func": "sub"}, X - GAIN),
    ("Unary", [], {"func": "square"}, X**2),
    ("Activation", [], {"func": "softsign"}, X / (1 + np.abs(X))),
    ("Softmax", [], {"axis": 0}, np.exp(X) / np.exp(X).sum(3, keepdims=True)),
    ("Reduce", [], {"func": "mean", "axes": [1, 2]}, X.mean((1, 2))),
    ("ArgMax", [], {"axis": 3}, X.argmax(3)),
    ("Reshape", ints([0, -1, 3]), {}, X.reshape(2, 24, 3)),
    ("Transpose", [], {"permutation": [0, 3, 1, 2]}, X.transpose(0, 3, 1, 2)),
    ("Concat", [X], {"axis": -1}, np.concatenate([X, X], 3)),
    ("Pad", ints([[0, 0], [1, 2], [0, 1], [0, 0]]), {}, np.pad(X, [(0, 0), (1, 2), (0, 1), (0, 0)])),
    (
        "StridedSlice",
        ints([0, -2, 0], [0, 0, 1], [1, 1, -1]),
        {"begin_mask": 5, "end_mask": 1, "shrink_axis_mask": 2},
        X[:, -2, :1:-1],
    ),
    ("GatherV2", ints([3, 0]), {"axis": 1}, X[:, :, [3, 0]]),
    ("Shape", [], {}, X.shape),
]


@pytest.mark.parametrize(
    ("operation", "constants", "fields", "expected"), OPERATIONS, ids=[row[0] for row in OPERATIONS]
)
def test_operations(kiln, operation, constants, fields, expected):
    actual = kiln.run(save(operation, *constants, **fields), x=X)["y"]
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_a_graph_with_channels_first(kiln):
    path = save("Conv", KERNEL, shape=[], inputs_orders=orders([0, 1, 2, INCREMENT], [2, INCREMENT, 1, 0]), **SAME)
    np.testing.assert_allclose(
        kiln.run(path, x=X.transpose(0, 3, 1, 2))["y"], CONVOLVED.transpose(0, 3, 1, 2), atol=1e-5
    )


def test_faults_are_named(kiln):
    assert "'uff.MaxPool'" in kiln.error("inspect", save("_MaxPool"))
    assert "attribute 'func' is 'hypot'" in kiln.error("inspect", save("Binary", GAIN, func="hypot"))
    assert "which shape its input 'x' has" in kiln.error("inspect", save("Identity", shape=[]))
