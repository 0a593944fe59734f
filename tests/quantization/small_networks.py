"""Networks and helpers for the tests of 8-bit builds."""

import struct
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

INT8 = ["--precision", "int8", "--effort", "0"]
CPU_INT8 = [*INT8, "--backend", "cpu"]


def normal(*shape, seed=0, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype("f4")


def save(graph, path="model.onnx", **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> graph ' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    for node in model.graph.node:
        node.name = node.output[0] + "_layer"
    onnx.save(model, path)
    return path


def dense():
    return save("(float[n, 16] x) => (float[n, 16] y) { y = MatMul(x, w) }", w=normal(16, 16, seed=1))


def residual_network():
    """A stem, a pool, a block with a projection, a plain block and a classifier."""
    return save(
        """(float[n, 3, 16, 16] x) => (float[n, 16] y) {
            stem = Conv<pads=[1,1,1,1]>(x, w0, b)  s = Relu(stem)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s)
            c1 = Conv<pads=[1,1,1,1]>(p, w1, b)  r1 = Relu(c1)  c2 = Conv<pads=[1,1,1,1]>(r1, w2, b)
            projected = Conv(p, w3, b)  a1 = Add(c2, projected)  r2 = Relu(a1)
            c3 = Conv<pads=[1,1,1,1]>(r2, w4, b)  a2 = Add(c3, r2)  r3 = Relu(a2)
            g = GlobalAveragePool(r3)  f = Flatten(g)  y = Gemm<transB=1>(f, w5)
        }""",
        w0=normal(32, 3, 3, 3, seed=1, scale=0.3),
        **{f"w{n}": normal(32, 32, 3, 3, seed=n, scale=0.07) for n in (1, 2, 4)},
        w3=normal(32, 32, 1, 1, seed=3, scale=0.2),
        w5=normal(16, 32, seed=5, scale=0.2),
        b=normal(32, seed=6, scale=0.1),
    )


def encoder_layer():
    """As in BERT: each norm's result feeds a matmul and the next residual."""
    return save(
        """(float[n, 16, 64] x) => (float[n, 16, 64] y) {
            h = LayerNormalization(x, gain, bias)
            q = MatMul(h, wq)  k = MatMul(h, wk)  v = MatMul(h, wv)
            q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
            qt = Transpose<perm=[0,2,1,3]>(q4)  kt = Transpose<perm=[0,2,3,1]>(k4)  vt = Transpose<perm=[0,2,1,3]>(v4)
            scores = MatMul(qt, kt)  weights = Softmax(scores)  mixed = MatMul(weights, vt)
            back = Transpose<perm=[0,2,1,3]>(mixed)  joined = Reshape(back, flat)
            out = MatMul(joined, wo)  a = Add(out, h)  m = LayerNormalization(a, gain, bias)
            up = MatMul(m, wu)  biased = Add(up, bu)  act = Gelu(biased)  down = MatMul(act, wd)  y = Add(down, m)
        }""",
        **{name: normal(64, 64, seed=seed, scale=0.06) for seed, name in enumerate(["wq", "wk", "wv", "wo"], 1)},
        wu=normal(64, 128, seed=5, scale=0.1),
        bu=normal(128, seed=6, scale=0.1),
        wd=normal(128, 64, seed=7, scale=0.1),
        gain=1 + normal(64, seed=8, scale=0.1),
        bias=normal(64, seed=9, scale=0.1),
        heads=np.array([0, 16, 2, 32]),
        flat=np.array([0, 16, 64]),
    )


def calibrate_on(**arrays):
    np.savez("calibration.npz", **arrays)
    return ["--calibration-data", "calibration.npz"]


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def cached_ranges(path):
    entries = (line.rsplit(": ", 1) for line in Path(path).read_text().splitlines()[1:])
    return {name: 127 * struct.unpack(">f", int(bits, 16).to_bytes(4, "big"))[0] for name, bits in entries}


def steps_of(kiln, plan):
    return kiln.json("inspect", plan)["profiles"][0]["steps"]
