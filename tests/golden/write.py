"""Writes the golden plans that are missing, with their caches and expected outputs. It changes none that is there.

Usage: ninja -C build command python-package tests/golden/golden && python tests/golden/write.py build
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("", "python")]

from recipes import PICTURE, PIXELS, RECIPES  # noqa: E402

FILES = Path(__file__).resolve().parent / "files"


def write(kiln, name, recipe, work):
    def call(*words):
        subprocess.run([kiln, *words], cwd=work, check=True)

    model = recipe.save(work)
    arrays = {"tolerance": recipe.tolerance}
    for number, inputs in enumerate(recipe.runs):
        np.savez(work / f"{number}.npz", **inputs)
        call("run", model, f"--inputs={number}.npz", "--outputs=out.npz", "--backend=cpu", "--set=reference=true")
        arrays |= {f"{number}/input/{key}": value for key, value in inputs.items()}
        arrays |= {f"{number}/output/{key}": value for key, value in np.load(work / "out.npz").items()}
    calibrates = any(flag.startswith("--calibration-cache") for flag in recipe.flags)
    effort = [] if any(flag.startswith("--effort") for flag in recipe.flags) else ["--effort=0"]
    data = "0.npz"
    if recipe is PICTURE:
        data = "picture.png"
        Image.fromarray(PIXELS).save(work / data)
    call("build", model, "-o", f"{name}.plan", *recipe.flags, *effort, *[f"--calibration-data={data}"] * calibrates)
    np.savez_compressed(FILES / f"{name}.npz", **arrays)
    for file in [work / f"{name}.plan", *work.glob("*.cache")]:
        shutil.copy(file, FILES)
    if kernels := list(work.glob("kernels/*")):
        shutil.copy(min(kernels, key=os.path.getsize), FILES / f"{name}-kernel.cache")


def write_edited_cache():
    """Its one entry is a layer's choice, edited to the tactic hash 5 and 2 ms."""
    import tensorkiln.tensorrt10 as trt

    builder = trt.Builder(trt.Logger())
    network, config = builder.create_network(), builder.create_builder_config()
    layer = network.add_unary(network.add_input("x", trt.float32, (4,)), trt.UnaryOperation.NEG)
    network.mark_output(layer.get_output(0))
    config.builder_optimization_level = 0
    config.set_flag(trt.BuilderFlag.EDITABLE_TIMING_CACHE)
    config.set_timing_cache(cache := config.create_timing_cache(b""), False)
    assert builder.build_serialized_network(network, config)
    (key,) = cache.queryKeys()
    assert cache.update(key, trt.TimingCacheValue(5, 2))
    (FILES / "edited-timing.cache").write_bytes(cache.serialize())


def write_tensorrt10_plans():
    import tensorrt10_recipes

    for name in tensorrt10_recipes.RECIPES:
        if not (FILES / name).exists():
            (FILES / name).write_bytes(tensorrt10_recipes.build(name))


def main(build):
    FILES.mkdir(exist_ok=True)
    for name, recipe in RECIPES.items():
        if not (FILES / f"{name}.plan").exists():
            with tempfile.TemporaryDirectory() as work:
                write(build / "tools/kiln", name, recipe, Path(work))
    sys.path.append(str(build / "tools/python"))
    os.environ["KILN_BACKEND"] = "cpu"
    if not (FILES / "edited-timing.cache").exists():
        write_edited_cache()
    write_tensorrt10_plans()
    subprocess.run([build / "tests/golden/golden"], env=os.environ | {"KILN_TEST_WRITE_GOLDEN": "1"}, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
