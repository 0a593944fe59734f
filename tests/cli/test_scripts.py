"""The benchmarks and tools/bundle."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TOOLS = Path(__file__).resolve().parents[2] / "tools"


def script(name, *words, status=0):
    done = subprocess.run([sys.executable, TOOLS / name, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture
def against_peers(kiln, adder):
    """The GPU mode, with a peers script that only reports, and a kiln command that takes the CPU instead."""
    Path("peers.py").write_text("""print('{"case": "sum:5", "gpu": "none", "slow": 8.0, "fast": 2.0}')""")
    Path("on_cpu").write_text(f'#!/bin/bash\nexec "{kiln.path}" "${{@/#cuda/cpu}}"\n')
    Path("on_cpu").chmod(0o755)
    Path("sum").mkdir()
    Path(adder).rename("sum/model.onnx")
    terms = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.savez("sum/inputs.npz", a=terms, b=terms)

    def run(factor, *words, status=0):
        np.savez("sum/expected.npz", total=factor * terms)
        flags = ["--peers", "peers.py", "--export", ".", "--kiln", "./on_cpu", "--precision", "fp32"]
        return script("benchmark", "gpu", *flags, *words, status=status)

    return run


def test_benchmark_compares_with_onnx_runtime(kiln, digits):
    words = ["cpu", digits, "--kiln", kiln.path, "--seconds", "0"]
    row = json.loads(script("benchmark", *words, "--shape", "image=3x1x20x20", "--json").stdout)
    assert row["ratio"] == row["peers_ms"]["onnxruntime"] / row["kiln_ms"] and row["error"] < 1e-4
    assert "--shape image=" in script("benchmark", *words, status=1).stderr
    assert "no file absent.onnx" in script("benchmark", "cpu", "absent.onnx", status=1).stderr


def test_generation_benchmark_takes_the_best_peer_but_not_the_floor(kiln):
    Path("peer.py").write_text("""print('{"case": "tiny:2", "floor": 0.5, "slow": 8.0, "fast": 2.0}')""")
    sizes = ["--context=40", "--long-prompt=50", "--requests=3"]
    words = ["tiny:2", "tiny:1:int4", "--peer=peer.py", "--backend=cpu", "--kiln", kiln.path, *sizes]
    plain, rounded = map(json.loads, script("benchmark_generation", *words).stdout.splitlines())
    assert (plain["case"], plain["weights"], plain["peer_ms"], plain["agreement"]) == ("tiny:2", "bf16", 2, 1)
    assert (rounded["case"], rounded["weights"], rounded["agreement"]) == ("tiny:1", "int4", 1)


def test_benchmark_takes_the_ratio_to_the_best_peer(against_peers):
    row = json.loads(against_peers(2, "--json").stdout)
    assert (row["case"], row["error"], row["ratio"]) == ("sum:5", 0, 2 / row["kiln_ms"])


def test_benchmark_fails_on_a_wrong_output(against_peers):
    assert "sum:5 has an error of 0.2," in against_peers(2.5, status=1).stderr
    assert "error of inf" in against_peers(np.nan, "--tolerance", "1e9", status=1).stderr
    assert "geometric mean" in against_peers(2.5, "--tolerance", "sum=0.3", "--tolerance", "other=0").stdout


def test_a_bundle_runs_on_its_own_libraries(kiln, adder):
    script("bundle", "kiln.tar.gz", "--build", kiln.path.parents[1], "--partial")
    subprocess.run(["tar", "xf", "kiln.tar.gz"], check=True)
    root = Path("kiln").resolve()
    kiln.path = root / "bin/kiln"
    libraries = subprocess.run(["ldd", kiln.path], capture_output=True, text=True, check=True).stdout
    for name in ("libkiln.so", "libzip.so"):
        assert f"{root}/bin/../lib/{name}" in libraries
    assert not [*root.rglob("libcu*"), *root.rglob("libdnnl*"), *root.rglob("libc.so*")]
    for link, library in (("nvinfer", "nvinfer"), ("nvinfer_plugin", "nvinfer"), ("nvonnxparser", "nvparsers")):
        assert [(root / f"lib/kiln-tensorrt/lib{link}.so").resolve()] == [*root.rglob(f"libkiln_{library}.so.1")]
    ones = np.ones((2, 3), np.float32)
    np.testing.assert_array_equal(kiln.run(adder, "--backend", "cpu", a=ones, b=ones)["total"], 2 * ones)


def test_bundle_names_a_missing_build(kiln):
    assert "absent is not a Meson build folder" in script("bundle", "k.tar.gz", "--build", "absent", status=1).stderr
