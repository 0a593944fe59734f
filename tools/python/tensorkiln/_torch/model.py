"""An ONNX model in the making, with PyTorch's types and SymPy's lengths."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from onnx import NodeProto, TensorProto, helper

#: A number, or an expression in the symbols that PyTorch gave to the lengths that vary.
Length = Any
Shape = Sequence[Length]

ELEMENT_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float64: TensorProto.DOUBLE,
    torch.int8: TensorProto.INT8,
    torch.uint8: TensorProto.UINT8,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.bool: TensorProto.BOOL,
}
#: By the names of SymPy's functions.
REAL_OPERATORS = {
    "Add": "Add",
    "Mul": "Mul",
    "FloatTrueDiv": "Div",
    "IntTrueDiv": "Div",
    "FloatPow": "Pow",
    "OpaqueUnaryFn_sqrt": "Sqrt",
    "ToFloat": "Identity",
}
ROUNDINGS = {"CeilToInt": "Ceil", "FloorToInt": "Floor", "RoundToInt": "Round", "TruncToInt": "Identity"}


class Unsupported(Exception):
    """Why a node stays in PyTorch."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def is_fixed(length: Length) -> bool:
    return not isinstance(length, sympy.Basic)


@dataclass(eq=False)
class Value:
    """A tensor of the model. A number beside it in a formula takes its type."""

    model: "Model"
    name: str
    dtype: torch.dtype
    #: Known for the arguments and the results of a rule, and not for what it computes on its way.
    shape: Shape = ()
    #: How PyTorch lays it out. Known for the arguments of a rule.
    strides: Shape = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.model.add(operator, self, *(self.like(each) for each in others), **attributes)

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.model.scalar(other, self.dtype)

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self
        # PyTorch wraps a float that is too large for a byte, where a direct cast saturates.
        source = self.to(torch.int64) if self.dtype.is_floating_point and dtype in (torch.int8, torch.uint8) else self
        return self.model.add("Cast", source, to=ELEMENT_TYPES[dtype], dtype=dtype, shape=self.shape)

    def reshape(self, shape: Shape) -> "Value":
        return self.apply("Reshape", self.model.lengths(shape), allowzero=1, shape=shape)

    def expand(self, shape: Shape) -> "Value":
        return self.apply("Expand", self.model.lengths(shape), shape=shape)

    def permute(self, order: Sequence[int]) -> "Value":
        if list(order) == sorted(order):
            return self
        return self.apply("Transpose", perm=order, shape=[self.shape[axis] for axis in order] if self.shape else ())

    def compare(self, operator: str, other: Any) -> "Value":
        return self.apply(operator, other, dtype=torch.bool)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __lt__(self, other: Any) -> "Value":
        return self.compare("Less", other)

    def __gt__(self, other: Any) -> "Value":
        return self.compare("Greater", other)


def where(condition: Value, chosen: Any, otherwise: Any) -> Value:
    typed = chosen if isinstance(chosen, Value) else otherwise
    return condition.apply("Where", typed.like(chosen), typed.like(otherwise), dtype=typed.dtype)


class Model:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, torch.Tensor] = {}
        #: The tensor that holds each symbol in use. Whoever finishes the model defines them.
        self.symbols: dict[sympy.Symbol, Value] = {}
        #: What the nodes that are added next are named after.
        self.origin = ""
        self._known: dict[object, Value] = {}

    def add(self, operator: str, *inputs: Value, dtype: Any = None, shape: Shape = (), **attributes: Any) -> Value:
        """A node with one result, whose type is that of the first input unless it is stated."""
        name = f"{self.origin}:{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [each.name for each in inputs], [name], name, **attributes))
        return Value(self, name, dtype or inputs[0].dtype, shape)

    def constant(self, tensor: torch.Tensor) -> Value:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = tensor
        return Value(self, name, tensor.dtype, tuple(tensor.shape))

    def scalar(self, number: Any, dtype: torch.dtype) -> Value:
        if not is_fixed(number):
            return self._evaluate(number).to(dtype)
        require(not isinstance(number, complex), "it takes a complex number")
        if dtype != torch.bool and not dtype.is_floating_point:
            require(torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max, f"{number} does not fit {dtype}")
        exact = torch.tensor(number, dtype=torch.float64 if dtype.is_floating_point else dtype, device="cpu")
        return self.constant(exact.to(dtype))

    def full(self, shape: Shape, number: Any, dtype: torch.dtype) -> Value:
        return self.scalar(number, dtype).expand(shape)

    def lengths(self, shape: Shape) -> Value:
        """A list of integers, as Reshape takes it."""
        if (key := tuple(shape)) not in self._known:
            if all(map(is_fixed, shape)):
                self._known[key] = self.constant(torch.tensor(key, dtype=torch.int64, device="cpu"))
            elif len(key) == 1:
                self._known[key] = self._evaluate(key[0]).reshape([1])
            else:
                self._known[key] = self.add("Concat", *(self.lengths([each]) for each in key), axis=0)
        return self._known[key]

    def _evaluate(self, expression: Any) -> Value:
        # SymPy takes 2 and 2.0 for one key.
        if expression.is_Number:
            return self._translate(expression)
        if expression not in self._known:
            self._known[expression] = self._translate(expression)
        return self._known[expression]

    def _translate(self, expression: Any) -> Value:
        require(isinstance(expression, sympy.Expr), "it takes a condition on lengths")
        if expression.is_Integer:
            return self.scalar(int(expression), torch.int64)
        if expression.is_Number:
            return self.scalar(float(expression), torch.float64)
        if expression.is_Symbol:
            return self.symbols.setdefault(expression, Value(self, f"symbol_{len(self.symbols)}", torch.int64))
        # That is what `//` gives in SymPy.
        if isinstance(expression, sympy.floor):
            return self._floor_of_quotient(*expression.args[0].as_numer_denom())
        # PyTorch's own functions of SymPy are private, so they are told by their names.
        kind, operands = type(expression).__name__, [*map(self._evaluate, expression.args)]
        if not expression.is_integer:
            require(kind in REAL_OPERATORS, f"a number is computed with {kind}")
            first, *others = (each.to(torch.float64) for each in operands)
            operator = REAL_OPERATORS[kind]
            return (
                functools.reduce(lambda x, y: x.apply(operator, y), others, first) if others else first.apply(operator)
            )
        if kind in ROUNDINGS:
            return operands[0].to(torch.float64).apply(ROUNDINGS[kind]).to(torch.int64)
        if kind in ("Add", "Mul", "Min", "Max"):
            return functools.reduce(lambda left, right: left.apply(kind, right), operands)
        if kind in ("Pow", "PowByNatural") and expression.args[1].is_Integer and expression.args[1] > 0:
            return functools.reduce(Value.__mul__, [operands[0]] * int(expression.args[1]))
        if kind in ("Mod", "PythonMod"):
            return operands[0].apply("Mod", operands[1])
        require(kind in ("FloorDiv", "CleanDiv"), f"a length is computed with {kind}")
        return self._floor_of_quotient(*expression.args)

    def _floor_of_quotient(self, top: Any, bottom: Any) -> Value:
        require(top.is_integer and bottom.is_integer, "a length is rounded from a real number")
        dividend, divisor = self._evaluate(top), self._evaluate(bottom)
        # Div truncates, which differs only below zero.
        return (dividend if top.is_nonnegative else dividend - dividend.apply("Mod", divisor)) / divisor
