import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

ROOT = Path(__file__).resolve().parents[1]

# Both are read on import, here and in the programs that the tests start.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
# Or transformers wants to fetch kernels for each model that it loads.
os.environ["USE_HUB_KERNELS"] = "NO"


class Kiln:
    """The command, run in the test's own folder."""

    path = Path(os.environ.get("KILN", ROOT / "build/tools/kiln")).resolve()
    faulty_plugin = ["--plugin-dir", path.parents[1] / "tests/cli", "--backend", "cpu", "--effort", "0"]

    def __call__(self, *words, status=0, **options):
        done = subprocess.run([self.path, *map(str, words)], capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def error(self, *words, status=1, **options):
        done = self(*words, status=status, **options)
        assert "kiln: error: " in done.stderr
        return done.stderr

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout)

    def skip_without(self, backend):
        if not any(device["backend"] == backend and "identity" in device for device in self.json("plugins")["devices"]):
            pytest.skip(f"no {backend} device")

    def skip_unless_built(self, backend):
        """For tests that need the back end, but not its device."""
        if backend not in [device["backend"] for device in self.json("plugins")["devices"]]:
            pytest.skip(f"built without {backend}")

    def run(self, *words, **inputs):
        if inputs:
            np.savez("inputs.npz", **inputs)
            words += ("--inputs", "inputs.npz")
        self("run", *words, "--outputs", "outputs.npz")
        return dict(np.load("outputs.npz"))


# The package as the build folder has it, for the tests and for the programs that they start.
PACKAGE_FOLDER = str(Kiln.path.parent / "python")
sys.path.append(PACKAGE_FOLDER)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), PACKAGE_FOLDER]))


@pytest.fixture
def kiln(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Kiln()


@pytest.fixture
def save_model(tmp_path):
    """Saves a graph that is written in ONNX's text form."""

    def save(graph, name="model.onnx"):
        header = '<ir_version: 8, opset_import: ["": 18, "example": 1]> graph '
        onnx.save(onnx.parser.parse_model(header + graph), tmp_path / name)
        return name

    return save


@pytest.fixture
def adder(save_model):
    return save_model("(float[batch, 3] a, float[batch, 3] b) => (float[batch, 3] total) { total = Add(a, b) }")


@pytest.fixture
def scattered_model(save_model, tmp_path):
    """A model with external data in the graph, a branch and a function, and the three files of that data."""
    name = save_model("""(float[2] x, bool c) => (float[2] y) <float[2] top = {1, 2}> {
        y = If(c) <then_branch = a () => (float[2] p) <float[2] inner = {3, 4}> { p = Add(top, inner) },
                   else_branch = b () => (float[2] q) { q = example.Shift(x) }> }
        <domain: "example", opset_import: ["": 18]>
        Shift (x) => (y) { k = Constant<value = float[2] called {5, 6}>() y = Add(x, k) }""")
    model = onnx.load(tmp_path / name)
    branch = model.graph.node[0].attribute[0].g
    (tmp_path / "parts").mkdir()
    for tensor in [model.graph.initializer[0], branch.initializer[0], model.functions[0].node[0].attribute[0].t]:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
        onnx.external_data_helper.set_external_data(tensor, tensor.name)
    onnx.save(model, tmp_path / "parts" / name)
    return f"parts/{name}", ["parts/top", "parts/inner", "parts/called"]


@pytest.fixture
def digits():
    return ROOT / "tools/digits/model.onnx"


@pytest.fixture(scope="session")
def build_folder():
    return Kiln.path.parents[1]


@pytest.fixture
def pictures():
    """Faint digits. For clear ones, and for noise, every probability is 0 or 1, which would hide errors."""
    return runpy.run_path(ROOT / "tools/digits/drawing.py")["draw_digits"](16, seed=2)[0] / 2


@pytest.fixture
def read_digits(digits):
    """What ONNX Runtime makes of pictures."""
    session = pytest.importorskip("onnxruntime").InferenceSession(digits)
    return lambda pictures: session.run(None, {"image": pictures})[0]


@pytest.fixture
def comma_locale(tmp_path):
    """The variables for a locale that writes a half as 0,5."""
    (tmp_path / "letters").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    source = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    # Its status tells of the categories that are left out.
    command = ["localedef", "--force", "--quiet", "--charmap", tmp_path / "letters", tmp_path / "comma"]
    subprocess.run(command, input=source, text=True, check=False)
    return {"LOCPATH": str(tmp_path), "LC_ALL": "", "LC_NUMERIC": "comma"}
