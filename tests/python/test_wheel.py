"""pip makes a wheel of the last commit, which then works on its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from gates import needs

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = """
import numpy, tensorkiln, tensorkiln.tensorrt as trt
engine = tensorkiln.build("model.onnx", shape={"image": (16, 1, 20, 20)})
numpy.save("found.npy", engine.run({"image": numpy.load("pictures.npy")})["probabilities"])
assert trt.Runtime(trt.Logger()).deserialize_cuda_engine(engine.plan).num_io_tensors == 2
engine.save("model.plan")
"""


@needs("KILN_TEST_WHEEL")
def test_a_wheel_from_git(kiln, digits, pictures, read_digits, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    # The checkout's own Meson and options give the same compiler commands, which a compiler cache may know.
    monkeypatch.setenv("MESON", shutil.which("meson"))

    def call(*words):
        done = subprocess.run([*map(str, words)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    call(sys.executable, "-m", "venv", "fresh")
    call("fresh/bin/pip", "wheel", "--config-settings=setup-args=-Dwerror=true", f"git+{ROOT.as_uri()}")
    call("fresh/bin/pip", "install", "--no-index", "--find-links=.", "tensorkiln")
    shutil.copy(digits, "model.onnx")
    np.save("pictures.npy", pictures)
    call("fresh/bin/python", "-c", SCRIPT)
    np.testing.assert_allclose(np.load("found.npy"), read_digits(pictures), atol=1e-5)
    assert "&&&& PASSED" in call("fresh/bin/trtexec", "--loadEngine=model.plan", "--duration=0")
    assert any(Path("fresh").rglob("tensorkiln/_nvinfer.pyi"))

    built = kiln.json("plugins")
    kiln.path = Path("fresh/bin/kiln").resolve()
    installed = kiln.json("plugins")
    assert [each["name"] for each in installed["plugins"]] == [each["name"] for each in built["plugins"]]
    assert all(each["path"].startswith(str(kiln.path.parents[1])) for each in installed["plugins"])
