"""Shapes, weights, plans and the parser's findings. The native module makes them by name."""

import ctypes
import math
import operator
from collections.abc import Iterable
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np

from ._enums import DataType, ErrorCode

#: By NumPy's names. The last two come with the package ml_dtypes.
_TYPES = {
    "float32": DataType.FLOAT,
    "float16": DataType.HALF,
    "int8": DataType.INT8,
    "uint8": DataType.UINT8,
    "int32": DataType.INT32,
    "int64": DataType.INT64,
    "bool": DataType.BOOL,
    "bfloat16": DataType.BF16,
    "float8_e4m3fn": DataType.FP8,
}
_NUMPY_TYPES = {dtype: np.dtype(name).type for name, dtype in list(_TYPES.items())[:-2]}


def nptype(trt_type: DataType) -> type:
    if trt_type not in _NUMPY_TYPES:
        raise TypeError(f"NumPy has no type for {trt_type!r}")
    return _NUMPY_TYPES[trt_type]


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Dims(list[int]):
    """Changes like a list, but prints and slices like a tuple, and equals either."""

    MAX_DIMS: ClassVar[int] = 8

    def __init__(self, shape: Iterable[SupportsIndex] = ()) -> None:
        super().__init__(map(operator.index, shape))
        if len(self) > self.MAX_DIMS:
            raise ValueError(f"Dims takes at most {self.MAX_DIMS} lengths, but was given {self}")

    def __getitem__(self, key: Any) -> Any:
        return tuple(self)[key]

    def __eq__(self, other: object) -> bool:
        return tuple(self) == tuple(other) if isinstance(other, tuple | list) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return tuple(self) != tuple(other) if isinstance(other, tuple | list) else NotImplemented

    def __repr__(self) -> str:
        return repr(tuple(self))


class _DimsOfRank(Dims):
    """Takes its lengths one by one or as a sequence. With none, they are zeros."""

    _AXES: ClassVar[tuple[str, ...]]

    def __init__(self, *lengths: Any, shape: Any = None, **named: SupportsIndex) -> None:
        if shape is None:
            lengths += tuple(named.pop(axis) for axis in self._AXES[len(lengths) :] if axis in named)
            shape = lengths[0] if len(lengths) == 1 else lengths or [0] * len(self._AXES)
        super().__init__(shape)
        if named or len(self) != len(self._AXES):
            raise ValueError(f"{type(self).__name__} takes the lengths {', '.join(self._AXES)}")


class Dims2(_DimsOfRank):
    _AXES = ("dim0", "dim1")


class Dims3(_DimsOfRank):
    _AXES = ("dim0", "dim1", "dim2")


class Dims4(_DimsOfRank):
    _AXES = ("dim0", "dim1", "dim2", "dim3")


class DimsHW(Dims2):
    _AXES = ("h", "w")

    h = property(lambda self: self[0], lambda self, length: self.__setitem__(0, length))
    w = property(lambda self: self[1], lambda self, length: self.__setitem__(1, length))


class Permutation(Dims):
    """Axis i of the result is axis self[i]. The axes that are not given stay where they are."""

    def __init__(self, order: Iterable[SupportsIndex] = ()) -> None:
        super().__init__(order)
        self.extend(range(len(self), self.MAX_DIMS))


class Weights:
    """From an array, which it holds; from a type, an address and a count; or empty."""

    dtype = DataType.FLOAT
    size = 0

    def __init__(self, type: Any = DataType.FLOAT, ptr: int = 0, count: int = 0, *, a: Any = None) -> None:
        self._owner: object = None
        if a is not None or not isinstance(type, DataType):
            array = self._owner = np.asarray(type if a is None else a, order="C")
            if array.dtype.name not in _TYPES or not array.dtype.isnative:
                raise TypeError(f"weights are one of {', '.join(_TYPES)}, but these are {array.dtype}")
            type, ptr, count = _TYPES[array.dtype.name], array.ctypes.data, array.size
        self.dtype = type
        self.size = operator.index(count)
        self._address = int(ptr)

    @property
    def nbytes(self) -> int:
        return math.ceil(self.size * self.dtype.itemsize)

    def __len__(self) -> int:
        return self.size

    def numpy(self) -> Any:
        """A flat view of host memory, or the weights themselves where NumPy lacks their type."""
        if self.dtype not in _NUMPY_TYPES:
            return self
        if self._address == 0:
            return np.empty(0, nptype(self.dtype))
        memory: Any = (ctypes.c_byte * self.nbytes).from_address(self._address)
        memory.owner = self
        return np.frombuffer(memory, nptype(self.dtype))


def _as_weights(given: Any) -> Weights:
    return given if isinstance(given, Weights) else Weights() if given is None else Weights(given)


class ParserError:
    def __init__(self, code: ErrorCode, desc: str, file: str, line: int, func: str, node: int, name: str) -> None:
        self._code, self._desc, self._file, self._line = code, desc, file, line
        self._func, self._node, self._name = func, node, name

    def code(self) -> ErrorCode:
        return self._code

    def desc(self) -> str:
        return self._desc

    def file(self) -> str:
        return self._file

    def line(self) -> int:
        return self._line

    def func(self) -> str:
        return self._func

    def node(self) -> int:
        return self._node

    def node_name(self) -> str:
        return self._name

    def local_function_stack(self) -> list[str]:
        """Empty: the description names the function."""
        return []

    def local_function_stack_size(self) -> int:
        return 0

    node_operator = func
    __str__ = __repr__ = desc


class NodeIndices(list[int]):
    pass


class SubGraphCollection(list[tuple[NodeIndices, bool]]):
    pass


class _CacheBytes(bytes):
    """What a calibrator is given to keep. Scripts also take it for a memoryview."""

    def tobytes(self) -> bytes:
        return bytes(self)


FallbackString = str


class IHostMemory(bytearray):
    """A plan or a timing cache. It outlasts a `with` block."""

    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
