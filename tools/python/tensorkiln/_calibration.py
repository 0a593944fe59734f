"""Hands calibration data to a build."""

import contextlib
import os
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import library_of
from ._native import Error

CalibrationData = Iterable[Any] | str | os.PathLike[str]


@contextlib.contextmanager
def calibration_path(data: CalibrationData | None) -> Iterator[object]:
    """What the setting calibration.data takes, for as long as the block runs."""
    if isinstance(data, str | os.PathLike | None):
        yield data
        return
    # On disk, the batches need not fit in memory, and can be read again though a generator made them.
    with tempfile.TemporaryDirectory(prefix="kiln-calibration-") as folder:
        is_one_batch = isinstance(data, Mapping) or hasattr(data, "shape")
        save_batches([data] if is_one_batch else data, Path(folder))
        try:
            yield folder
        except Error as error:
            raise Error(re.sub(rf"'{re.escape(folder)}/0*(\d+)\.npz'", r"calibration batch \1", str(error))) from None


def save_batches(batches: Iterable[Any], folder: Path) -> None:
    number = 0
    for number, batch in enumerate(batches, 1):
        if isinstance(batch, list | tuple):
            raise Error(f"calibration batch {number} is a {type(batch).__name__}; give a tensor, or a dict of inputs")
        # Not savez, which would take an input named "file" for its own parameter. arr_0 is its key for no name.
        with zipfile.ZipFile(folder / f"{number:09}.npz", "w") as archive:
            for name, tensor in (batch if isinstance(batch, Mapping) else {"arr_0": batch}).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, library_of(tensor).to_host(tensor), allow_pickle=False)
    if number == 0:
        raise Error("the calibration data has no batch")
