"""The node tests that ship with the onnx package: each is right or clearly refused, and the count holds."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from closeness import agrees
from onnx import TensorProto

CASES = 1415
PASSING = 1398

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
PLAIN_TYPES = {
    getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT32", "INT64", "BOOL")
}


def is_plain_inference(case, graph):
    return (
        "training" not in case.name
        and all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in [*graph.input, *graph.output])
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and not any(node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Image")) for node in graph.node)
    )


def tensors(case, kind, values):
    files = (case / f"test_data_set_0/{kind}_{index}.pb" for index in range(len(values)))
    return {
        value.name: onnx.numpy_helper.to_array(onnx.load_tensor(file))
        for value, file in zip(values, files, strict=True)
    }


def verdict(command, case, graph):
    inputs, outputs = f"{case.name}.in.npz", f"{case.name}.out.npz"
    np.savez(inputs, **tensors(case, "input", graph.input))
    words = [command, "run", case / "model.onnx", "--inputs", inputs, "--outputs", outputs, "--backend", "cpu"]
    done = subprocess.run([*words, "--effort", "0", "--threads", "1"], capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        return "refused" if done.returncode == 1 and "kiln: error: " in done.stderr else f"crashed: {done.stderr}"
    with np.load(outputs) as actual:
        expected = tensors(case, "output", graph.output)
        return "passed" if all(agrees(actual[name], expected[name]) for name in expected) else "wrong"


def test_cases_pass_or_are_refused(kiln):
    graphs = {case: onnx.load(case / "model.onnx").graph for case in sorted(NODE_TESTS.iterdir())}
    cases = [case for case, graph in graphs.items() if is_plain_inference(case, graph)]
    assert len(cases) == CASES
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda case: verdict(kiln.path, case, graphs[case]), cases)
        others = {case.name: result for case, result in zip(cases, verdicts, strict=True) if result != "passed"}
    assert {name: result for name, result in others.items() if result != "refused"} == {}
    assert CASES - len(others) >= PASSING, sorted(others)
