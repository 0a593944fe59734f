"""tools/bundle."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from commands import call
from manual import ROOT

BUNDLE = [sys.executable, ROOT / "tools/bundle"]


def test_a_bundle_runs_on_its_own_libraries(kiln, adder):
    call(*BUNDLE, "kiln.tar.gz", "--build", kiln.path.parents[1], "--partial", "--benchmarks", "--tests")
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

    np.savez("inputs.npz", a=ones, b=ones)
    words = ["overhead", adder, "inputs.npz", "--trial", "--kiln", kiln.path]
    assert "onnxruntime" in call(sys.executable, root / "tools/benchmark", *words, env=os.environ | {"PYTHONPATH": ""})
    words = ["generation", "llama-1b:1", "--no-peer", "--trial", "--json", "--kiln", kiln.path]
    printed = call(sys.executable, root / "tools/benchmark", *words, env=os.environ | {"PYTHONPATH": ""})
    assert json.loads(printed)["agreement"] == 1 and (root / "bin/traffic_benchmark").is_file()


def test_bundle_names_a_missing_build(kiln):
    done = subprocess.run([*BUNDLE, "kiln.tar.gz", "--build", "absent"], capture_output=True, text=True)
    assert done.returncode == 1 and "absent is not a Meson build folder" in done.stderr
