"""Lengths that compute with Python's operators."""

import ctypes
import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

from .._enums import DimensionOperation
from .._expressions import IDimensionExpr, IExprBuilder

_builder = IExprBuilder()


def _operator(op: DimensionOperation, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(self: "SymIntExpr", other: Any) -> "SymIntExpr":
        trees = [self._tree, SymIntExpr(other)._tree][:: -1 if is_reflected else 1]
        if op == DimensionOperation.EQUAL and trees[0] is trees[1] is not None:
            return type(self)(1)
        kind = ShapeExpr if isinstance(self, ShapeExpr) else type(self)
        return kind(_builder.operation(op, trees[0], trees[1]) if trees[0] and trees[1] else None)

    return apply


class SymIntExpr:
    """With no value it is fake, as all lengths are while only the outputs' types are asked for."""

    _C_TYPE: ClassVar[Any] = ctypes.c_int32

    def __init__(self, value: Any = None) -> None:
        given = value._tree if isinstance(value, SymIntExpr) else value
        self._tree: IDimensionExpr | None = (
            given if given is None or isinstance(given, IDimensionExpr) else _builder.constant(given)
        )

    __add__ = __radd__ = _operator(DimensionOperation.SUM)
    __mul__ = __rmul__ = _operator(DimensionOperation.PROD)
    __sub__, __rsub__ = _operator(DimensionOperation.SUB), _operator(DimensionOperation.SUB, True)
    __floordiv__ = _operator(DimensionOperation.FLOOR_DIV)
    __rfloordiv__ = _operator(DimensionOperation.FLOOR_DIV, True)
    __lt__, __gt__ = _operator(DimensionOperation.LESS), _operator(DimensionOperation.LESS, True)
    __eq__ = _operator(DimensionOperation.EQUAL)  # type: ignore[assignment]

    @property
    def is_fake(self) -> bool:
        return self._tree is None

    @property
    def is_constant(self) -> bool:
        return self._tree is not None and self._tree.is_constant()

    def constant_value(self) -> int:
        if self._tree is None or not self._tree.is_constant():
            raise RuntimeError("the length is not known at build time; ask is_constant first")
        return self._tree.get_constant_value()

    def __bool__(self) -> bool:
        """A check of fake lengths passes, as it is made again with the real ones."""
        return self.is_fake or self.constant_value() != 0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.constant_value() if self.is_constant else '?'})"


class SymInt8(SymIntExpr):
    _C_TYPE = ctypes.c_int8


class SymInt16(SymIntExpr):
    _C_TYPE = ctypes.c_int16


class SymInt32(SymIntExpr):
    pass


class ShapeExpr(SymInt32):
    @property
    def is_size_tensor(self) -> bool:
        return False


class SizeTensorShapeExpr(ShapeExpr):
    """The length that an output gives. It may be in no operation."""

    def __init__(self, size_tensor_desc: Any) -> None:
        # The output's number is only known once the function has returned.
        super().__init__(_builder.declare_size_tensor(-1, _builder.constant(0), _builder.constant(0)))
        self.desc = size_tensor_desc

    @property
    def is_size_tensor(self) -> bool:
        return True


def cdiv(first: Any, second: Any) -> ShapeExpr:
    return _operator(DimensionOperation.CEIL_DIV)(ShapeExpr(first), second)


def max(first: Any, second: Any) -> ShapeExpr:
    return _operator(DimensionOperation.MAX)(ShapeExpr(first), second)


def min(first: Any, second: Any) -> ShapeExpr:
    return _operator(DimensionOperation.MIN)(ShapeExpr(first), second)


class SymExprs(list[Any]):
    _ITEM: ClassVar[type[SymIntExpr]] = SymInt32

    def __init__(self, length: int = 0) -> None:
        super().__init__(self._ITEM() for _ in range(length))

    @classmethod
    def from_tuple(cls, shape_exprs: Iterable[Any]) -> Self:
        made = cls()
        made.extend(map(cls._converted, shape_exprs))
        return made

    @classmethod
    def _converted(cls, value: Any) -> SymIntExpr:
        return value if isinstance(value, SymIntExpr) else cls._ITEM(value)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, self._converted(value))


class SymIntExprs(SymExprs):
    pass


class ShapeExprs(SymExprs):
    _ITEM = ShapeExpr

    def numel(self) -> ShapeExpr:
        return math.prod(self, start=ShapeExpr(1))


class FakeShapeExprs(ShapeExprs):
    """Of an unknown rank: it has every index."""

    def __getitem__(self, index: Any) -> Any:
        return self if isinstance(index, slice) else ShapeExpr()

    def __setitem__(self, index: Any, value: Any) -> None:
        pass

    def numel(self) -> ShapeExpr:
        return ShapeExpr()
