"""The parts of tools/benchmark that time the servers, the provider and torch.compile."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from gates import needs
from manual import ROOT
from servers import GRAPHS, model_of

pytest.importorskip("tensorkiln")

#: Takes the place of tritonserver, and serves another model than it is asked to.
IMPOSTOR = """#!/bin/bash
[[ $* =~ --http-port=([0-9]+) ]]
exec {} -m tensorkiln serve model=other.onnx --backend=cpu --port=${{BASH_REMATCH[1]}}
"""


@pytest.fixture
def benchmark(kiln):
    onnx.save(model_of(GRAPHS["lookup"]), "model.onnx")
    np.savez("inputs.npz", i=np.arange(12).reshape(3, 4) % 4, x=np.float32([[1], [-2], [3]]))

    def run(*words, status=0):
        command = [sys.executable, ROOT / "tools/benchmark", *words, "--kiln", kiln.path, "--trial", "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return {row["case"]: row for row in map(json.loads, done.stdout.splitlines())}

    return run


def test_a_mixed_load_tells_a_right_server_from_a_wrong_one(benchmark):
    pytest.importorskip("tritonclient.http")
    onnx.save(model_of(GRAPHS["lookup"].replace("40", "41")), "other.onnx")
    Path("impostor").write_text(IMPOSTOR.format(sys.executable))
    Path("impostor").chmod(0o755)
    rows = benchmark("serving", "model.onnx", "inputs.npz", "--loads", "mixed", "--triton", "./impostor", status=1)
    right, wrong = rows["serve, mixed"], rows["triton, mixed"]
    assert "fault" not in right and right["refused"] and right["left"]
    assert right["right"] + right["refused"] + right["left"] == 1280
    assert "wrong answers" in wrong["fault"] and wrong["right"] + wrong["wrong"] == right["right"]


def test_a_session_is_timed_against_its_own_plan(benchmark):
    row = benchmark("overhead", "model.onnx", "inputs.npz")["onnxruntime"]
    assert row["over_inner"] == row["kiln_ms"] / row["inner_ms"]


@needs("KILN_TEST_TORCH")
def test_torch_compile_is_timed_with_live_and_frozen_weights(benchmark):
    rows = benchmark("torch-compile", "resnet50:1", "bert-base:2")
    assert [*rows] == [f"{case}, {weights}" for case in ("resnet50:1", "bert-base:2") for weights in ("live", "frozen")]
    assert all(row["ratio"] > 0 and row["error"] > 0 for row in rows.values())
