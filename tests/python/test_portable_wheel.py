"""What a wheel of tools/wheel has beyond one from `pip install .`, which test_wheel.py tries."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import call
from gates import needs
from manual import SAMPLES

pytestmark = needs("KILN_TEST_DIST")

PROGRAM = """
#include <NvInfer.h>
#include <cstdio>
int main() { std::printf("%d", getInferLibVersion() == NV_TENSORRT_VERSION ? NV_TENSORRT_MAJOR : -1); }
"""
SCRIPT = """
import numpy, onnxruntime, tensorkiln.onnxruntime_provider as provider, tensorkiln.tensorrt, tensorkiln.tensorrt10
assert all(trt.Builder(trt.Logger()) for trt in (tensorkiln.tensorrt, tensorkiln.tensorrt10))
options = onnxruntime.SessionOptions()
provider.add_to(options)
session = onnxruntime.InferenceSession("model.onnx", options)
assert session.get_providers()[0] == provider.NAME
numpy.save("found.npy", session.run(None, {"image": numpy.load("pictures.npy")})[0])
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of commands in a new environment that has the wheel for this Python."""
    folder = tmp_path_factory.mktemp("environment")
    (wheel,) = Path(os.environ["KILN_TEST_DIST"]).glob(
        "*-abi3-*.whl" if sys.version_info >= (3, 12) else "*-cp311-*.whl"
    )
    assert "manylinux_2_28" in wheel.name
    call(sys.executable, "-m", "venv", folder)
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    call(folder / "bin/pip", "install", "--no-compile", wheel, "onnxruntime", env=variables)
    return folder / "bin"


@pytest.fixture(autouse=True)
def without_the_checkout(kiln, programs, digits, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    kiln.path = programs / "kiln"
    shutil.copy(digits, "model.onnx")


def test_the_commands_and_plugins(kiln, programs):
    names = {each["name"] for each in kiln.json("plugins")["plugins"]}
    assert {"cpu", "cuda", "onednn"} <= names and "--precision" in kiln("build", "--help").stdout
    assert "unrecognised option" in kiln.error("build", "model.onnx", "--other", status=2)
    kiln("verify", "model.onnx")
    assert "&&&& PASSED" in call(programs / "trtexec", "--onnx=model.onnx", "--duration=0")
    assert Path(kiln("triton-backends").stdout.strip(), "kiln/libtriton_kiln.so").exists()


def test_the_package_and_the_provider(programs, pictures, read_digits):
    np.save("pictures.npy", pictures)
    call(programs / "python", "-c", SCRIPT)
    np.testing.assert_allclose(np.load("found.npy"), read_digits(pictures), atol=1e-5)


@pytest.mark.parametrize("version", ["8", "10"])
def test_a_program_for_tensorrt_builds_against_a_root(kiln, version):
    root = kiln("tensorrt-root", version).stdout.strip()
    Path("program.cpp").write_text(PROGRAM)
    call("g++", "program.cpp", f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lnvinfer")
    assert call("./a.out") == version
    assert "&&&& PASSED" in call(f"{root}/bin/trtexec", "--onnx=model.onnx", "--duration=0")


def test_a_program_and_a_plugin_build_against_the_sdk(kiln, programs, monkeypatch):
    sdk = call(programs / "python", "-m", "tensorkiln", "sdk").strip()
    monkeypatch.setenv("PKG_CONFIG_PATH", f"{sdk}/pkgconfig")
    Path("program.cpp").write_text(next(each.code for each in SAMPLES if each.page == "cpp.md"))
    call("g++", "program.cpp", *call("pkg-config", "--cflags", "--libs", "kiln-host").split(), f"-Wl,-rpath,{sdk}")
    assert np.argmax(np.float32(call("./a.out").split())) == 1

    kiln("plugins", "new", "mine")
    call("meson", "setup", "mine/build", "mine")
    call("meson", "test", "-C", "mine/build")
