"""Models that are too large to write out."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

BUILD = ["build", "model.onnx", "-o", "model.plan", "--backend", "cpu", "--threads", "1"]


def tensor(name, shape=None):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def weights(name, shape):
    return numpy_helper.from_array(np.random.default_rng(list(name.encode())).random(shape, np.float32), name)


def graph_of(nodes, inputs=("t0",), outputs=None, constants=(), shape=(4, 16)):
    outputs = [tensor(name) for name in outputs or nodes[-1].output]
    return helper.make_graph(nodes, "graph", [tensor(name, shape) for name in inputs], outputs, constants)


def save(graph):
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), "model.onnx")
