"""Writes the golden plans that are missing, with their caches and expected outputs. It changes none that is there.

Usage: ninja -C build command tests/golden/golden && python tests/golden/write.py build
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))

from recipes import RECIPES  # noqa: E402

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
    call("build", model, "-o", f"{name}.plan", *recipe.flags, *effort, *["--calibration-data=0.npz"] * calibrates)
    np.savez_compressed(FILES / f"{name}.npz", **arrays)
    for file in [work / f"{name}.plan", *work.glob("*.cache")]:
        shutil.copy(file, FILES)
    if kernels := list(work.glob("kernels/*")):
        shutil.copy(min(kernels, key=os.path.getsize), FILES / f"{name}-kernel.cache")


def main(build):
    FILES.mkdir(exist_ok=True)
    for name, recipe in RECIPES.items():
        if not (FILES / f"{name}.plan").exists():
            with tempfile.TemporaryDirectory() as work:
                write(build / "tools/kiln", name, recipe, Path(work))
    settings = {"KILN_BACKEND": "cpu", "KILN_TEST_WRITE_GOLDEN": "1"}
    subprocess.run([build / "tests/golden/golden"], env=os.environ | settings, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
