"""Lengths as a plugin works with them: trees, which the native module hands to the library after the call."""

import operator
from collections.abc import Callable, Iterable

from ._enums import DimensionOperation
from ._values import Dims

#: In the order of DimensionOperation.
_FUNCTIONS: tuple[Callable[[int, int], int], ...] = (
    *(operator.add, operator.mul, max, min, operator.sub, operator.eq, operator.lt, operator.floordiv),
    lambda left, right: -(-left // right),
)


class IDimensionExpr:
    """`number` is a constant, or the index of a given length, of the output that gives a size, or of an operation."""

    def __init__(self, kind: str, number: int, *operands: "IDimensionExpr") -> None:
        if not all(isinstance(operand, IDimensionExpr) for operand in operands):
            raise TypeError(f"the operands must be IDimensionExprs, but are {operands}")
        self._kind, self._number, self._operands = kind, int(number), operands

    def is_constant(self) -> bool:
        return self._kind == "constant"

    def get_constant_value(self) -> int:
        """The least 64-bit number when it is not constant."""
        return self._number if self.is_constant() else -(2**63)

    def is_size_tensor(self) -> bool:
        return self._kind == "size"


class IExprBuilder:
    def constant(self, value: int) -> IDimensionExpr:
        return IDimensionExpr("constant", operator.index(value))

    def operation(self, op: DimensionOperation, first: IDimensionExpr, second: IDimensionExpr) -> IDimensionExpr:
        tree = IDimensionExpr("operation", int(op), first, second)
        if first.is_constant() and second.is_constant():
            return self.constant(_FUNCTIONS[op](first._number, second._number))
        return tree

    def declare_size_tensor(self, output_index: int, opt: IDimensionExpr, upper: IDimensionExpr) -> IDimensionExpr:
        return IDimensionExpr("size", output_index, opt, upper)


class DimsExprs(list[IDimensionExpr | None]):
    """From a rank, with the lengths still to be set, or from the lengths."""

    def __init__(self, lengths: int | Iterable[IDimensionExpr | None] = 0) -> None:
        super().__init__(lengths if isinstance(lengths, Iterable) else [None] * lengths)


def checked_lengths(shape: Iterable[object]) -> list[object]:
    lengths = list(shape)
    if len(lengths) > Dims.MAX_DIMS or not all(isinstance(length, IDimensionExpr) for length in lengths):
        raise ValueError(f"an output's shape is up to {Dims.MAX_DIMS} IDimensionExprs, but the plugin gave {lengths}")
    return lengths
