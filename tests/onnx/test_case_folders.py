"""Trained ONNX, Caffe and UFF models, and graphs that trip optimisers, from $KILN_TEST_DATA/cases."""

import os
from pathlib import Path

import numpy as np
import pytest
from closeness import agrees

DATA = os.environ.get("KILN_TEST_DATA")
CASES = sorted(file.parent for file in Path(DATA, "cases").rglob("expected.npz")) if DATA else []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(kiln, request, case):
    if case.name == "dynamic-quantized-lstm":
        reason = "its expected values hold the 16-bit saturation of ONNX Runtime's AVX2 kernel; Kiln's sums are exact"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    expected = dict(np.load(case / "expected.npz"))
    model = [*case.glob("model.*")] or [case / "deploy.prototxt", "--weights", case / "weights.caffemodel"]
    actual = kiln.run(
        *model, "--inputs", case / "inputs.npz", *(word for name in expected for word in ("--output", name))
    )
    assert [name for name in expected if not agrees(actual[name], expected[name])] == []
