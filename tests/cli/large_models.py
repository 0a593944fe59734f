"""Models that are too large to write out, and what building them costs."""

import os
import resource
import subprocess

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node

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


def within_2_gb(kiln, *words):
    """The exit status, the errors, and the processor time, which other programs on the machine do not add to."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))

    with subprocess.Popen([kiln.path, *words], stderr=subprocess.PIPE, text=True, preexec_fn=cap) as child:
        errors = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
    return os.waitstatus_to_exitcode(status), errors, usage.ru_utime + usage.ru_stime


def chain(count):
    return graph_of([make_node(["Softmax", "Tanh"][i % 2], [f"t{i}"], [f"t{i + 1}"]) for i in range(count)])
