"""Runs a plan of the demo's model on newly drawn digits, and shows what it reads: predict.py KILN PLAN."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from drawing import SIZE, draw_digits
from numpy.typing import NDArray

PICTURES = 256
SHOWN = 4
BLOCKS = " ▀▄█"


def predict(kiln: str, plan: str, pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(inputs, image=pictures)
        subprocess.check_output([kiln, "run", plan, "--inputs", str(inputs), "--outputs", str(outputs)])
        return np.load(outputs)["probabilities"]


def as_text(picture: NDArray[np.float32]) -> list[str]:
    """Two rows of pixels to a line."""
    ink = picture > 0.5
    return ["".join(BLOCKS[block] for block in row) for row in ink[::2] + 2 * ink[1::2]]


def main() -> None:
    kiln, plan = sys.argv[1:]
    pictures, digits = draw_digits(PICTURES, seed=1)  # Training has another seed.
    probabilities = predict(kiln, plan, pictures)
    columns = [
        [*as_text(picture[0]), f"{row.argmax()} ({row.max():.1%})".center(SIZE)]
        for picture, row in zip(pictures[:SHOWN], probabilities[:SHOWN], strict=True)
    ]
    for line in zip(*columns, strict=True):
        print("".join(line).rstrip())
    print(f"\n{np.sum(probabilities.argmax(1) == digits)} of {PICTURES} new pictures are read correctly.")


if __name__ == "__main__":
    main()
