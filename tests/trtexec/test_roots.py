"""The folders that `kiln tensorrt-root` prints."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

# It includes every header that a program names, and declares a class ahead as real ones do.
PROGRAM = """
namespace nvinfer1 { class ICudaEngine; class ILogger; }
#include <NvInfer.h>
#include <NvInferConsistency.h>
#include <NvInferPlugin.h>
#include <NvInferSafeRuntime.h>
#include <NvOnnxParser.h>
#include <cstdio>
int main() { std::printf("%d %d %d", NV_TENSORRT_MAJOR, getInferLibVersion(), int(sizeof nvinfer1::Dims().d[0])); }
"""


def output_of(*words):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize(("version", "printed"), [(8, "8 8601 4"), (10, "10 101600 8")])
def test_a_program_builds_against_a_root_alone(kiln, version, printed):
    root = Path(kiln("tensorrt-root", version).stdout.strip())
    Path("app.cpp").write_text(PROGRAM)
    names = ["nvinfer", "nvinfer_plugin", "nvinfer_lean", "nvinfer_dispatch", "nvinfer_vc_plugin", "nvonnxparser"]
    flags = [f"-isystem{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", *(f"-l{name}" for name in names)]
    output_of(os.environ.get("CXX", "c++"), "-std=c++11", "-Wall", "-Werror", "app.cpp", *flags)
    assert output_of("./a.out") == printed
    assert f"#define NV_TENSORRT_MAJOR {version}\n" in (root / "include/NvInferVersion.h").read_text()


def test_each_trtexec_runs_the_others_plan(kiln, adder):
    eight, ten = (Path(kiln("tensorrt-root", version).stdout.strip(), "bin/trtexec") for version in (8, 10))
    for maker, user, flags in [(ten, eight, ["--stronglyTyped"]), (eight, ten, [])]:
        output_of(maker, f"--onnx={adder}", "--saveEngine=m.plan", "--skipInference", *flags)
        last = output_of(user, "--loadEngine=m.plan", "--duration=0", "--warmUp=0").splitlines()[-1]
        assert last.startswith(f"&&&& PASSED TensorRT.trtexec [TensorRT v{101600 if user == ten else 8601}]")


def test_trtexec_runs_a_stripped_plan_only_after_a_refit(kiln, save_model):
    eight, ten = (Path(kiln("tensorrt-root", version).stdout.strip(), "bin/trtexec") for version in (8, 10))
    model = save_model("(float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }")
    output_of(
        ten, f"--onnx={model}", "--stripWeights", "--setBuildRoute=-effort=0", "--saveEngine=m.plan", "--skipInference"
    )
    for trtexec in (eight, ten):
        done = subprocess.run([trtexec, "--loadEngine=m.plan", "--dumpOutput"], capture_output=True, text=True)
        assert done.returncode == 1 and "stripped of its weights" in done.stdout + done.stderr
    np.float32([1, -1]).tofile("x.bin")
    flags = ["--duration=0", "--warmUp=0", "--loadInputs=x:x.bin", "--exportOutput=y.json", "--dumpRefit"]
    assert "Refittable weights: w" in output_of(ten, "--loadEngine=m.plan", f"--refitFromOnnx={model}", *flags)
    assert json.loads(Path("y.json").read_text())[0]["values"] == [2, -3]


def test_trtexec_loads_a_library_that_lists_its_creators(kiln, save_model, build_folder, monkeypatch):
    monkeypatch.setenv("KILN_BACKEND", "cpu")
    ten = Path(kiln("tensorrt-root", 10).stdout.strip(), "bin/trtexec")
    model = save_model("""(float[4] x) => (float[k] y) <int64[1] most = {2}> {
        y, count = example.Positives<tensorrt_plugin_shape_input_indices = [1]>(x, most) }""")
    np.float32([-1, 5, 6, 7]).tofile("x.bin")
    flags = [
        f"--dynamicPlugins={build_folder}/tests/plugins/positives.so",
        "--loadInputs=x:x.bin",
        "--exportOutput=y.json",
    ]
    output_of(ten, f"--onnx={model}", "--duration=0", "--warmUp=0", *flags)
    assert json.loads(Path("y.json").read_text())[0]["values"] == [5, 6]


def test_the_command_loads_neither_version_and_refuses_others(kiln):
    assert "nvinfer" not in output_of("ldd", kiln.path)
    assert "8 or 10" in kiln.error("tensorrt-root", 9, status=2)


def test_a_script_imports_tensorrt_unchanged(kiln, monkeypatch):
    for version, script in [
        (8, "import tensorrt"),
        (10, "import tensorrt.plugin as p, tensorrt; assert p is tensorrt.plugin"),
    ]:
        monkeypatch.setenv("PYTHONPATH", kiln("tensorrt-root", version).stdout.strip() + "/python")
        assert output_of(sys.executable, "-c", f"{script}; print(tensorrt.__version__)").startswith(f"{version}.")


def test_the_package_loads_a_version_only_when_it_is_imported():
    script = "import tensorkiln{}; print(open('/proc/self/maps').read())"
    assert "nvinfer" not in output_of(sys.executable, "-c", script.format(""))
    assert "libkiln_nvinfer.so" not in output_of(sys.executable, "-c", script.format(".tensorrt10"))
