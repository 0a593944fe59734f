"""The shapes and plans of `tensorkiln.tensorrt`. Its native half makes them by name."""

import operator
from collections.abc import Iterable
from typing import Any, ClassVar, Self, SupportsIndex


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


class IHostMemory(bytearray):
    """A plan or a timing cache. It outlasts a `with` block."""

    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
