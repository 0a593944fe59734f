"""The named arrays from which a creator makes a plugin."""

import ctypes
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ._enums import VERSION_10, PluginFieldType

#: The other types are held as their bytes.
_NUMBERS = {name.upper(): name for name in ("float16", "float32", "float64", "int8", "int16", "int32", "int64")}
_ITEM_BYTES = {"DIMS": 72 if VERSION_10 else 36, "BF16": 2, "INT4": 0.5, "FP4": 0.5}


def _item_bytes(type: PluginFieldType) -> float:
    return np.dtype(_NUMBERS[type.name]).itemsize if type.name in _NUMBERS else _ITEM_BYTES.get(type.name, 1)


class PluginField:
    """Numbers are converted to `type`. Bytes, and the arrays of a type that NumPy lacks, are taken as they lie."""

    name = ""
    type = PluginFieldType.UNKNOWN

    def __init__(self, name: str = "", data: Any = b"", type: PluginFieldType = PluginFieldType.UNKNOWN) -> None:
        self.name, self.type, self._given = name, type, data

    @property
    def data(self) -> Any:
        given = self._given.encode() if isinstance(self._given, str) else self._given
        dtype = _NUMBERS.get(self.type.name, "int8")
        if isinstance(given, bytes | bytearray):
            return np.frombuffer(given, dtype).copy()
        if self.type.name in _NUMBERS:
            return np.ascontiguousarray(given, dtype).reshape(-1)
        return np.ascontiguousarray(given).reshape(-1).view(dtype)

    @data.setter
    def data(self, data: Any) -> None:
        self._given = data

    @property
    def size(self) -> int:
        return int(self.data.nbytes / _item_bytes(self.type))


class PluginFieldCollection(list[PluginField]):
    pass


PluginFieldCollection_ = PluginFieldCollection


def rows_of(fields: Iterable[PluginField] | None) -> list[tuple[str, int, int, int, object]]:
    """For the native module: each one's name, address, type and length, and the copy that lies there."""
    # Plugins read a text up to its zero.
    ended = [(field, np.append(field.data, field.data.dtype.type(0))) for field in fields or ()]
    return [(field.name, data.ctypes.data, int(field.type), field.size, data) for field, data in ended]


def from_rows(rows: Iterable[tuple[str | None, int, int, int]]) -> PluginFieldCollection:
    fields = PluginFieldCollection()
    for name, address, number, length in rows:
        type = PluginFieldType(number)
        data = ctypes.string_at(address, math.ceil(max(length, 0) * _item_bytes(type))) if address else b""
        fields.append(PluginField(name or "", data, type))
    return fields
