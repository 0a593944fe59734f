"""Plans and caches as a release wrote them open in every later one. Never change a file in files/."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from recipes import RECIPES
from stored import metadata_of

FILES = Path(__file__).parent / "files"


def check_runs(kiln, plan, name, backend):
    arrays = dict(np.load(FILES / f"{name}.npz"))
    tolerance = arrays.pop("tolerance")
    for run in sorted({key.split("/")[0] for key in arrays}):
        inputs, expected = (
            {key.split("/")[2]: value for key, value in arrays.items() if key.startswith(f"{run}/{kind}/")}
            for kind in ("input", "output")
        )
        actual = kiln.run(plan, "--backend", backend, **inputs)
        assert actual.keys() == expected.keys()
        for output, values in expected.items():
            margin = tolerance * np.abs(values[np.isfinite(values)]).max() if values.dtype.kind == "f" else 0
            np.testing.assert_allclose(actual[output], values, rtol=0, atol=margin, strict=True, err_msg=output)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize("name", RECIPES)
def test_plan_gives_its_outputs(kiln, name, backend):
    if backend != "cpu":
        kiln.skip_without(backend)
    check_runs(kiln, FILES / f"{name}.plan", name, backend)


@pytest.mark.parametrize("name", RECIPES)
def test_plan_keeps_its_tactics_on_its_own_device(kiln, name):
    plan = metadata_of((FILES / f"{name}.plan").read_bytes())
    kind, detail = plan["device"].split(", ")
    if plan["backend"] == "cuda" and not any(each["backend"] == "cuda" for each in kiln.json("plugins")["devices"]):
        pytest.skip("no cuda back end")
    setting = f"cuda.offline={detail}" if kind == "offline" else detail.replace(": ", "=")
    done = kiln("inspect", FILES / f"{name}.plan", "--json", "--backend", plan["backend"], "--set", setting)
    if json.loads(done.stdout)["device"] != plan["device"]:
        pytest.skip(f"it was built for {plan['device']}")
    assert "by estimate" not in done.stderr


def build_again(kiln, name, cache):
    shutil.copy(FILES / cache, cache)
    Path("model.onnx").write_bytes(RECIPES[name].model())
    assert kiln("build", "model.onnx", "-o", "new.plan", *RECIPES[name].flags).stderr == ""
    check_runs(kiln, "new.plan", name, "cpu")


def test_timing_cache_keeps_its_timings(kiln):
    build_again(kiln, "fused", "timing.cache")
    old, new = (metadata_of(Path(folder, "timing.cache").read_bytes())["timings"] for folder in (FILES, "."))
    assert old and all(timing in new for timing in old)


def test_edited_timing_cache_keeps_its_edit(kiln):
    shutil.copy(FILES / "edited-timing.cache", "timing.cache")
    Path("model.onnx").write_bytes(RECIPES["fused"].model())
    kiln("build", "model.onnx", "-o", "new.plan", *RECIPES["fused"].flags)
    saved = metadata_of(Path("timing.cache").read_bytes())
    (entry,) = saved["choices"]
    assert saved["timings"] and (entry["choice"], entry["timing"]["milliseconds"], entry["is_edited"]) == (5, 2, True)


@pytest.mark.parametrize("name", ["calibrated", "encoder", "equalized", "float8", "picture"])
def test_calibration_cache_gives_its_ranges(kiln, name):
    build_again(kiln, name, "calibration.cache" if name == "calibrated" else f"{name}.cache")
    old, new = (metadata_of(plan.read_bytes())["ranges"] for plan in (FILES / f"{name}.plan", Path("new.plan")))
    assert old and old == new


def test_calibration_cache_still_knows_its_origin(kiln):
    build_again(kiln, "picture", "picture.cache")
    flags = ["-o", "other.plan", *RECIPES["picture"].flags]
    assert "was made from pictures with scale 1" in kiln.error("build", "model.onnx", *flags, "--image-scale=2")
    model = onnx.load("model.onnx")
    for weights in model.graph.initializer:
        weights.CopyFrom(onnx.numpy_helper.from_array(2 * onnx.numpy_helper.to_array(weights), weights.name))
    onnx.save(model, "model.onnx")
    assert "was made with other weights" in kiln.error("build", "model.onnx", *flags)
