"""pip installs the last commit, which then works without its checkout."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import call
from gates import needs
from manual import ROOT, script_for

WAYS = {
    "readme": script_for(__file__),
    "git": ".venv/bin/pip install git+file://$PWD",
    "wheel": ".venv/bin/pip wheel --no-deps . && .venv/bin/pip install tensorkiln-*.whl",
}
SCRIPT = """
import importlib.metadata, numpy, tensorkiln, tensorkiln.tensorrt as trt, tensorkiln.tensorrt10.plugin
engine = tensorkiln.build("model.onnx", precision="fp32", shape={"image": (16, 1, 20, 20)})
numpy.save("found.npy", engine.run({"image": numpy.load("pictures.npy")})["probabilities"])
assert trt.Runtime(trt.Logger()).deserialize_cuda_engine(engine.plan).num_io_tensors == 2
assert importlib.metadata.entry_points(group="torch_dynamo_backends").names == {"kiln"}
engine.save("model.plan")
"""


@needs("KILN_TEST_WHEEL")
@pytest.mark.parametrize("way", WAYS)
def test_the_package_stands_alone(kiln, digits, pictures, read_digits, monkeypatch, way):
    monkeypatch.delenv("PYTHONPATH")
    fresh = Path("fresh").resolve()
    call(sys.executable, "-m", "venv", fresh)
    call("git", "clone", ROOT, "checkout")
    Path("checkout/.venv").symlink_to(fresh)
    call("bash", "-ec", WAYS[way], cwd="checkout")
    shutil.rmtree("checkout")

    shutil.copy(digits, "model.onnx")
    np.save("pictures.npy", pictures)
    call(fresh / "bin/python", "-c", SCRIPT)
    np.testing.assert_allclose(np.load("found.npy"), read_digits(pictures), atol=1e-5)
    assert "&&&& PASSED" in call(fresh / "bin/trtexec", "--loadEngine=model.plan", "--duration=0")
    sources = {file.name for file in (ROOT / "tools/python/tensorkiln").glob("*.*")} - {"meson.build"}
    assert sources <= {file.name for file in fresh.rglob("site-packages/tensorkiln/*")}
    assert len([*fresh.rglob("site-packages/tensorkiln/tensorrt*/_nvinfer.pyi")]) == 2

    built = kiln.json("plugins")
    kiln.path = fresh / "bin/kiln"
    installed = kiln.json("plugins")
    assert [each["name"] for each in installed["plugins"]] == [each["name"] for each in built["plugins"]]
    assert all(each["path"].startswith(str(fresh)) for each in installed["plugins"])
