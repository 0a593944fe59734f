"""tools/benchmark, on the CPU."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gates import needs
from manual import ROOT


@pytest.fixture
def benchmark(kiln):
    def run(*words, status=0):
        command = [sys.executable, ROOT / "tools/benchmark", *map(str, words)]
        done = subprocess.run(command + ["--kiln", kiln.path] * (words[0] != "chart"), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def rows_of(done):
    return {row["case"]: row for row in map(json.loads, done.stdout.splitlines())}


@pytest.fixture
def against_peers(benchmark, adder):
    """With a peers' script that only reports. The right outputs are twice the inputs."""
    Path("peers.py").write_text("""print('{"case": "sum:5", "gpu": "none", "slow": 8.0, "fast": 2.0}')""")
    Path("sum").mkdir()
    Path(adder).rename("sum/model.onnx")
    terms = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.savez("sum/inputs.npz", a=terms, b=terms)

    def run(factor, *words, status=0):
        np.savez("sum/expected.npz", total=factor * terms)
        flags = ["--peers", "peers.py", "--export", ".", "--trial", "--precision", "fp32"]
        return benchmark("gpu", *words, *flags, status=status)

    return run


def test_a_file_is_compared_with_onnx_runtime(benchmark, digits):
    words = ["cpu", digits, "--seconds", "0"]
    row = json.loads(benchmark(*words, "--shape", "image=3x1x20x20", "--json").stdout)
    assert row["ratio"] == row["peers_ms"]["onnxruntime"] / row["kiln_ms"] and row["error"] < 1e-4
    assert "--shape image=" in benchmark(*words, status=1).stderr
    assert "no file absent.onnx" in benchmark("cpu", "absent.onnx", status=1).stderr


def test_the_ratio_is_to_the_best_peer(against_peers):
    row = json.loads(against_peers(2, "--json").stdout)
    assert (row["case"], row["error"], row["ratio"]) == ("sum:5", 0, 2 / row["kiln_ms"])


def test_a_wrong_output_fails_and_is_not_charted(against_peers):
    assert "sum:5 has an error of 0.2," in against_peers(2.5, "--out", "out", status=1).stderr
    assert "sum:5" not in Path("out/speed.svg").read_text()
    assert "error of inf" in against_peers(np.nan, "--tolerance", "1e9", status=1).stderr
    assert "geometric mean" in against_peers(2.5, "--tolerance", "sum=0.3", "--tolerance", "other=0").stdout


def test_fp16_may_have_twice_the_error_of_the_peer(against_peers):
    Path("peers.py").write_text("""print('{"case": "sum:5", "eager": 1.0, "accuracy": {"error": 0.001}}')""")
    against_peers(2.003, "sum:5:fp16")
    assert "above 0.002" in against_peers(2.005, "sum:5:fp16", status=1).stderr


def test_a_case_that_fails_spares_the_others(against_peers):
    rows = rows_of(against_peers(2, "absent:1", "sum:5:ranged", "sum:5:fp32", "--json", status=1))
    assert rows["absent:1"]["fault"].startswith("failed") and rows["sum:5:ranged"]["ratio"] > 0
    assert (rows["sum:5:fp32"]["error"], rows["sum:5:fp32"]["ratio"]) == (0, None)
    assert rows["sum:5:fp32"]["kiln_fp16_ms"] > 0
    assert rows["sum:5:fp32"]["samples_per_second"] == 5000 / rows["sum:5:fp32"]["kiln_ms"]


def test_another_build_is_measured_in_the_same_run(against_peers, kiln):
    slow = """sed 's/"median_ms": *[^,]*/"median_ms": 500/'"""
    Path("older").write_text(f'#!/bin/bash\nset -o pipefail; "{kiln.path}" "$@" | {slow}\n')
    Path("older").chmod(0o755)
    assert "vs baseline" in against_peers(2, "--baseline", "./older", "--out", "out").stdout
    (row,) = json.loads(Path("out/results.json").read_text())["gpu"]
    assert (row["baseline"]["kiln_ms"], row["baseline_ratio"]) == (500, 500 / row["kiln_ms"])
    assert f"{row['ratio']:.2f}x" in ElementTree.parse("out/speed.svg").getroot().itertext()
    assert "in the baseline, sum:5 failed" in against_peers(2, "--baseline", "./absent", status=1).stderr


def test_the_readmes_chart_shows_the_recorded_figures(benchmark):
    drawn = benchmark("chart", ROOT / "docs/performance.md").stdout
    assert drawn == (ROOT / "docs/speed.svg").read_text(), "draw it again, as docs/benchmarks.md says"
    assert "no table with the columns" in benchmark("chart", ROOT / "LICENSE", status=1).stderr


def test_generation_takes_the_best_peer_but_not_the_floor(benchmark):
    pytest.importorskip("torch")
    rows = rows_of(benchmark("generation", "llama-1b:2", "llama-1b:2:int4", "--trial", "--json"))
    for row in rows.values():
        assert row["agreement"] == 1 and list(row["peers_ms"]) == ["eager+graph", "compile+graph", "tuned+graph"]
    assert rows["llama-1b:2"]["floor_ms"] > 0 and "floor_ms" not in rows["llama-1b:2:int4"]


def test_attention_agrees_with_pytorch(benchmark):
    pytest.importorskip("torch")
    rows = rows_of(benchmark("published", "attention", "--trial", "--json"))
    assert len(rows) == 7 and all(0 < row["error"] <= 2 * row["peer_error"] for row in rows.values())


@needs("KILN_TEST_TORCH")
@pytest.mark.parametrize("section", ["networks", "variants", "costs", "card", "shapes", "cpu", "cpu-shapes"])
def test_a_published_section_runs(benchmark, section):
    # Importing it here would start its telemetry.
    if section == "cpu" and importlib.util.find_spec("openvino") is None:
        pytest.skip("needs OpenVINO")
    assert rows_of(benchmark("published", section, "--trial", "--json"))


@needs("KILN_TEST_TORCH")
def test_the_zoo_runs(benchmark):
    assert len(rows_of(benchmark("zoo", "--trial", "--json"))) == 14
