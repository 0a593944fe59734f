"""Rules for operators that work on each element, with PyTorch's promotion of types and its accuracy."""

from collections.abc import Callable
from typing import Any

import torch

from .model import Value, is_fixed, require, where
from .rules import rule, wide


def converted(out: Value, dtype: torch.dtype, *operands: Any) -> list[Value]:
    return [each.to(dtype) if isinstance(each, Value) else out.model.scalar(each, dtype) for each in operands]


def formula(names: str, function: Callable[..., Value], operands: int = 1) -> None:
    """The first `operands` arguments, tensors or numbers, come to `function` in the type that PyTorch computes in."""

    def translate(out: Value, *arguments: Any, **options: Any) -> Value:
        return function(*converted(out, wide(out.dtype), *arguments[:operands]), *arguments[operands:], **options)

    rule(names)(translate)


def single(out: Value, operator: str, *operands: Any, **attributes: Any) -> Value:
    """One instruction rounds once, so 16-bit tensors need no casts, which would keep it out of vendors' epilogues."""
    is_plain = out.dtype != torch.bool and all(isinstance(each, Value) and each.dtype == out.dtype for each in operands)
    first, *others = converted(out, out.dtype if is_plain else wide(out.dtype), *operands)
    return first.apply(operator, *others, **attributes)


def instruction(names: str, operator: str) -> None:
    rule(names)(lambda out, *operands: single(out, operator, *operands))


def rounding(name: str, function: Callable[[Value], Value]) -> None:
    formula(name, lambda x: function(x) if x.dtype.is_floating_point else x)


def logic(names: str, operator: str) -> None:
    def translate(out: Value, *operands: Any) -> Value:
        first, *others = converted(out, out.dtype, *operands)
        return first.apply(operator if out.dtype == torch.bool else f"Bitwise{operator}", *others)

    rule(names)(translate)


def comparison(name: str, operator: str, is_negated: bool = False) -> None:
    def stand_in(operand: Any) -> Any:
        if isinstance(operand, Value):
            return torch.empty([1] * min(operand.rank, 1), dtype=operand.dtype, device="meta")
        return operand if is_fixed(operand) else 1

    def translate(out: Value, left: Value, right: Any) -> Value:
        common = torch.result_type(stand_in(left), stand_in(right))
        left, right = converted(out, torch.int32 if common == torch.bool else common, left, right)
        return left.compare(operator, right).apply("Not") if is_negated else left.compare(operator, right)

    rule(f"{name}.Tensor {name}.Scalar")(translate)


def log1p(x: Value) -> Value:
    """Near zero, 1 + x would round x away."""
    return where(x.apply("Abs") < 0.5, (x / (x + 2)).apply("Atanh") * 2, (x + 1).apply("Log"))


def expm1(x: Value) -> Value:
    """Near zero, the subtraction would cancel all that is left of x."""
    half = x * 0.5
    return where(x.apply("Abs") < 0.5, half.apply("Sinh") * half.apply("Exp") * 2, x.apply("Exp") - 1)


def truncated(x: Value) -> Value:
    return where(x < 0, x.apply("Ceil"), x.apply("Floor"))


def clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    for operator, bound in (("Max", min), ("Min", max)):
        if bound is not None:
            x = x.apply(operator, *converted(x, x.dtype, bound))
    return x


def divide(x: Value, y: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None or (rounding_mode == "trunc" and not x.dtype.is_floating_point):
        return x / y
    require(not x.dtype.is_floating_point, "it rounds a quotient of floats")
    # Div truncates. Taking the remainder off first could overflow.
    rest = x.apply("Mod", y)
    return x / y - rest.compare("Equal", x.apply("Mod", y, fmod=1)).apply("Not").to(x.dtype)


def remainder(x: Value, y: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x.apply("Mod", y)
    rest = x.apply("Mod", y, fmod=1)
    has_other_sign = (rest.apply("Sign") * y.apply("Sign")) < 0
    return where(has_other_sign, rest + y, rest)


def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale))


def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    return where(x * beta > threshold, x, log1p((x * beta).apply("Exp")) / beta)


for _name in "abs acos acosh asin asinh atan atanh cos cosh erf exp log neg reciprocal relu".split():
    instruction(_name, _name.capitalize())
for _name in "sigmoid sin sinh sqrt tan tanh".split():
    instruction(_name, _name.capitalize())
instruction("mul.Tensor mul.Scalar prims::mul", "Mul")
instruction("div.Tensor div.Scalar true_divide.Tensor prims::div", "Div")
instruction("maximum", "Max")
instruction("minimum", "Min")

rounding("floor", lambda x: x.apply("Floor"))
rounding("ceil", lambda x: x.apply("Ceil"))
rounding("round", lambda x: x.apply("Round"))
rounding("trunc", truncated)

formula("log1p", log1p)
formula("expm1", expm1)
formula("elu", elu)
formula("softplus", softplus)
formula("log2", lambda x: x.apply("Log") * 1.4426950408889634)
formula("log10", lambda x: x.apply("Log") * 0.4342944819032518)
formula("exp2", lambda x: x.like(2).apply("Pow", x))
formula("rsqrt", lambda x: x.apply("Sqrt").apply("Reciprocal"))
formula("sign", lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype))
formula("silu", lambda x: x * x.apply("Sigmoid"))
formula("leaky_relu", lambda x, negative_slope=0.01: where(x < 0, x * negative_slope, x))
formula("clamp clamp.Tensor", clamp)
formula("hardtanh", lambda x, min_val=-1, max_val=1: clamp(x, min_val, max_val))
formula("div.Tensor_mode div.Scalar_mode", divide, 2)
formula("remainder.Tensor remainder.Scalar", remainder, 2)
formula("fmod.Tensor fmod.Scalar", lambda x, y: x.apply("Mod", y, fmod=1), 2)
formula("pow.Tensor_Tensor pow.Scalar", lambda x, y: x.apply("Pow", y), 2)

logic("logical_not bitwise_not", "Not")
for _name in ("and", "or", "xor"):
    logic(f"logical_{_name} bitwise_{_name}.Tensor bitwise_{_name}.Scalar", _name.capitalize())

comparison("eq", "Equal")
comparison("ne", "Equal", is_negated=True)
comparison("lt", "Less")
comparison("le", "LessOrEqual")
comparison("gt", "Greater")
comparison("ge", "GreaterOrEqual")


@rule("add.Tensor add.Scalar")
def add(out: Value, x: Any, y: Any, alpha: Any = 1, operator: str = "Add") -> Value:
    return single(out, operator, x, y if alpha == 1 else converted(out, wide(out.dtype), y)[0] * alpha)


@rule("sub.Tensor sub.Scalar")
def subtract(out: Value, x: Any, y: Any, alpha: Any = 1) -> Value:
    return add(out, x, y, alpha, "Sub")


@rule("pow.Tensor_Scalar")
def power(out: Value, x: Value, exponent: Any) -> Value:
    x = x.to(wide(out.dtype))
    if exponent in (0.5, -0.5):
        return x.apply("Sqrt") if exponent > 0 else x.apply("Sqrt").apply("Reciprocal")
    return x.apply("Pow", exponent)


@rule("gelu")
def gelu(out: Value, x: Value, approximate: str = "none") -> Value:
    return single(out, "Gelu", x, approximate=approximate)


@rule("isnan")
def is_nan(out: Value, x: Value) -> Value:
    return x.apply("IsNaN", dtype=torch.bool) if x.dtype.is_floating_point else out.model.full(out.shape, 0, torch.bool)


@rule("isinf")
def is_inf(out: Value, x: Value) -> Value:
    return x.apply("IsInf", dtype=torch.bool) if x.dtype.is_floating_point else out.model.full(out.shape, 0, torch.bool)


@rule("where.self")
def choose(out: Value, condition: Value, chosen: Value, otherwise: Value) -> Value:
    return where(condition.to(torch.bool), chosen.to(out.dtype), otherwise.to(out.dtype))
