"""From a model or a plan to an engine."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ._native import Error
from .arrays import library_of
from .engine import Engine, Source, build_model, load_plan

#: One shape, or the smallest, the one to tune for and the largest.
Range = Sequence[int] | Sequence[Sequence[int]]


def build(
    model: Source,
    *,
    precision: str | None = None,
    shape: Mapping[str, Range] | None = None,
    values: Mapping[str, Range] | None = None,
    calibration: Iterable[Any] | None = None,
    backend: str | None = None,
    effort: int | None = None,
    settings: Mapping[str, object] | None = None,
) -> Engine:
    """Optimises an ONNX, Caffe or UFF model, given by its path or its bytes.

    The keywords mean what the flags of `kiln build` do, and `settings` takes any key of kiln.toml. `calibration`
    gives batches for int8 and fp8: each is a dict by input name, or a tensor for a model with one input.
    """
    keywords = {"precision": precision, "backend": backend, "effort": effort}
    stated = as_text(settings, keywords | {"shape": range_entries(shape), "values": range_entries(values)})
    if calibration is None:
        return build_model(model, stated, {})[0]
    # On disk, the batches need not fit in memory, and can be read again though a generator made them.
    with tempfile.TemporaryDirectory(prefix="kiln-calibration-") as folder:
        save_batches(calibration, Path(folder))
        return build_model(model, stated | {"calibration.data": folder}, {})[0]


def load(plan: Source, *, backend: str | None = None, settings: Mapping[str, object] | None = None) -> Engine:
    """Opens a plan, given by its path or its bytes. A plan holds compiled code: trust it as you would a program."""
    return load_plan(plan, as_text(settings, {"backend": backend}))


def as_text(settings: Mapping[str, object] | None, keywords: Mapping[str, object]) -> dict[str, str]:
    given = {**(settings or {}), **{key: value for key, value in keywords.items() if value is not None}}
    return {key: setting_text(value) for key, value in given.items()}


def setting_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return "\n".join(map(setting_text, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def range_entries(ranges: Mapping[str, Range] | None) -> list[str] | None:
    def text(stated: Any) -> str:
        is_one_shape = all(np.ndim(part) == 0 for part in stated)
        return "x".join(map(str, stated)) if is_one_shape else ":".join(map(text, stated))

    return [f"{name}={text(stated)}" for name, stated in ranges.items()] if ranges else None


def save_batches(batches: Iterable[Any], folder: Path) -> None:
    def on_host(tensor: Any) -> np.ndarray:
        return library_of(tensor).to_host(tensor)

    index = -1
    for index, batch in enumerate(batches):
        if isinstance(batch, list | tuple):
            raise Error(f"calibration batch {index} is a {type(batch).__name__}; give a tensor or a dict by input name")
        path = folder / f"{index:09}.npz"
        if isinstance(batch, Mapping):
            # Not savez, which would take an input named "file" for its own parameter.
            with zipfile.ZipFile(path, "w") as archive:
                for name, tensor in batch.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, on_host(tensor), allow_pickle=False)
        else:
            np.savez(path, on_host(batch))
    if index < 0:
        raise Error("the calibration data has no batch")
