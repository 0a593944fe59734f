"""A model with inputs and the outputs that they must give, as a peer's script leaves them in a folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.arrays import Arrays, at_batch


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: Arrays
    expected: Arrays


def split_name(name: str) -> tuple[str, int]:
    network, _, batch = name.partition(":")
    if not batch.isdigit():
        raise ValueError(f"'{name}' is not NETWORK:BATCH")
    return network, int(batch)


def load_case(exports: Path, name: str) -> Case:
    """A folder NETWORK:BATCH holds just that case. A folder NETWORK has a free batch, and a few samples."""
    network, batch = split_name(name)
    is_exact = (exports / name).is_dir()
    folder = exports / (name if is_exact else network)
    inputs, expected = (dict(np.load(folder / file)) for file in ("inputs.npz", "expected.npz"))
    if not is_exact:
        inputs, expected = at_batch(inputs, batch), at_batch(expected, batch)
    return Case(name, folder / "model.onnx", inputs, expected)
