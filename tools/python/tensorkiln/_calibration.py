"""Hands calibration data to a build."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import NumPy, library_of
from ._native import Error
from ._text import Tokenizer, is_text, token_ids

CalibrationData = Iterable[Any] | str | os.PathLike[str]
Batch = dict[str, object]


class Batches:
    """Takes each batch from the iterable when the build asks for it."""

    def __init__(self, data: Iterable[Any]) -> None:
        self._data = [data] if is_batch(data) else data
        self._iterator: Iterator[Any] | None = None
        self._taken = 0
        # The first, which the build looks at ahead; and all of an iterator that it will read twice.
        self._kept: list[Batch] = []
        #: It cannot pass through the builder, so the caller of the build raises it.
        self.failure: BaseException | None = None

    def read(self, index: int, is_read_again: bool) -> Batch | None:
        try:
            if self.failure is not None:
                raise self.failure
            return self._read(index, is_read_again)
        except BaseException as error:
            self.failure = error
            raise

    def _read(self, index: int, is_read_again: bool) -> Batch | None:
        is_one_shot = isinstance(self._data, Iterator)
        if self._iterator is None or (index == 0 and self._taken > 1 and not is_one_shot):
            self._iterator, self._taken, self._kept = iter(self._data), 0, []
        if index < len(self._kept):
            return self._kept[index]
        if index < self._taken:
            raise Error("the calibration data is needed twice; give a list in place of an iterator")
        try:
            given = next(self._iterator)
        except StopIteration:
            if index == 0:
                raise Error("the calibration data has no batch") from None
            return None
        self._taken += 1
        batch = dense_copy(given, self._taken)
        if index == 0 or (is_one_shot and is_read_again):
            self._kept.append(batch)
        return batch


def tokenized(data: CalibrationData, folder: Path) -> CalibrationData:
    """For a language model: turns a text file, texts, conversations and lists of ids into batches of ids."""
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if not os.path.isfile(path) or path.suffix.lower() in (".npy", ".npz"):
            return data
        try:
            data = [path.read_text(encoding="utf-8-sig")]
        except UnicodeDecodeError as error:
            raise Error(f"the calibration text '{path}' is not UTF-8: {error}") from None
    if is_batch(data):
        return data
    tokenizer = Tokenizer(folder)
    return [
        one if is_batch(one) else np.array(tokenizer.encode(one) if is_text(one) else token_ids(one), np.int64)
        for one in data
    ]


def is_batch(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "shape")


def dense_copy(batch: Any, number: int) -> Batch:
    """A copy, since a generator may fill one array again and again. Entries such as file names are left out."""
    if isinstance(batch, list | tuple):
        raise Error(f"calibration batch {number} is a {type(batch).__name__}; give a tensor, or a dict of inputs")
    copies: Batch = {}
    # arr_0 is NumPy's key for an array without a name.
    for name, tensor in (batch if isinstance(batch, Mapping) else {"arr_0": batch}).items():
        array = library_of(tensor).to_host(tensor)
        if array.dtype == np.uint64 and array.max(initial=0) <= np.iinfo(np.int64).max:
            array = array.astype(np.int64)
        if array.dtype.kind not in "OSUMm":
            copies[name] = NumPy().lend(array.copy())
    return copies
