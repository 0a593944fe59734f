"""The node tests that ship with the onnx package: each is right or clearly refused, and the count holds."""

import os
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.backend.test.loader
import onnxruntime
from closeness import agrees
from onnx import TensorProto

CASES = 1843
PASSING = 1816
#: Its expected values count the overhang of the last window as padding, which ONNX Runtime does not.
JUDGED_BY_ONNX_RUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

PLAIN_TYPES = {
    getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT32", "INT64", "BOOL")
}


def is_plain_inference(case):
    graph = case.model.graph
    return (
        "training_dropout" not in case.name
        and all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in [*graph.input, *graph.output])
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and not any(node.op_type.startswith(("Random", "Bernoulli", "Multinomial", "Image")) for node in graph.node)
    )


def plain_cases():
    with warnings.catch_warnings(action="ignore"):  # Some cases overflow on purpose.
        return list(filter(is_plain_inference, onnx.backend.test.loader.load_model_tests(kind="node")))


def by_name(values, tensors):
    return {
        value.name: onnx.numpy_helper.to_array(tensor) if isinstance(tensor, TensorProto) else np.asarray(tensor)
        for value, tensor in zip(values, tensors, strict=True)
    }


def verdict(command, case):
    model, inputs, outputs = (f"{case.name}.{ending}" for ending in ("onnx", "in.npz", "out.npz"))
    given, results = case.data_sets[0]
    onnx.save(case.model, model)
    np.savez(inputs, **by_name(case.model.graph.input, given))
    words = [command, "run", model, "--inputs", inputs, "--outputs", outputs, "--backend", "cpu"]
    if case.name == JUDGED_BY_ONNX_RUNTIME:
        results = onnxruntime.InferenceSession(model).run(None, dict(np.load(inputs)))
    done = subprocess.run([*words, "--effort", "0", "--threads", "1"], capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        return "refused" if done.returncode == 1 and "kiln: error: " in done.stderr else f"crashed: {done.stderr}"
    with np.load(outputs) as actual:
        expected = by_name(case.model.graph.output, results)
        return "passed" if all(agrees(actual[name], expected[name]) for name in expected) else "wrong"


def test_cases_pass_or_are_refused(kiln):
    cases = plain_cases()
    assert len(cases) == CASES
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = pool.map(lambda case: verdict(kiln.path, case), cases)
        others = {case.name: result for case, result in zip(cases, verdicts, strict=True) if result != "passed"}
    assert {name: result for name, result in others.items() if result != "refused"} == {}
    assert CASES - len(others) >= PASSING, sorted(others)
