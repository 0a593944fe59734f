"""Rules for reductions, softmax and norms."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .model import Shape, Value, require
from .rules import require_fast_type, rule, wide

Axes = int | Sequence[int] | None


def axes_of(x: Value, dim: Axes) -> list[int]:
    """None and an empty list both mean all."""
    listed = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis % x.rank for axis in listed] if x.rank else []


def reduced(operator: str, x: Value, axes: Sequence[int]) -> Value:
    """The axes stay, with a length of 1."""
    return x.apply(operator, x.model.lengths(axes)) if axes else x


def reduction(names: str, operator: str) -> None:
    def translate(out: Value, x: Value, dim: Axes = None, keepdim: bool = False, dtype: Any = None) -> Value:
        return reduced(operator, x.to(out.dtype).to(wide(out.dtype)), axes_of(x, dim)).reshape(out.shape)

    rule(names)(translate)


reduction("sum sum.dim_IntList", "ReduceSum")
reduction("mean mean.dim", "ReduceMean")
reduction("prod prod.dim_int", "ReduceProd")
reduction("amax max", "ReduceMax")
reduction("amin min", "ReduceMin")


@rule("any any.dim any.dims")
def is_any(out: Value, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
    axes = [] if dim == [] else axes_of(x, dim)
    return (reduced("ReduceMax", x.to(torch.bool).to(torch.int32), axes) > 0).reshape(out.shape)


def extreme(name: str) -> None:
    def position(out: Value, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        rows = x.reshape([math.prod(x.shape)]) if dim is None or not x.rank else x
        found = rows.to(wide(x.dtype)).apply(f"Arg{name}", axis=dim or 0, dtype=torch.int64)
        return found.reshape(out.shape)

    def both(out: Value, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
        values = reduced(f"Reduce{name}", x.to(wide(x.dtype)), axes_of(x, dim))
        return [values.reshape(out.shape), position(out, x, dim)]

    rule(f"arg{name.lower()}")(position)
    rule(f"{name.lower()}.dim")(both)


extreme("Max")
extreme("Min")


def moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The mean, and the mean square of what is left without it, which does not cancel."""
    x = x.to(wide(x.dtype))
    mean = reduced("ReduceMean", x, axes)
    centered = x - mean
    return mean, reduced("ReduceMean", centered * centered, axes)


@rule("var_mean.correction")
def variance_and_mean(
    out: Value, x: Value, dim: Axes = None, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    axes = axes_of(x, dim)
    mean, square = moments(x, axes)
    if correction != 0:
        count = square.like(math.prod(x.shape[axis] for axis in axes))
        square = square * (count / (count - (1 if correction is None else correction)).apply("Max", 0))
    return [square.reshape(out.shape), mean.reshape(out.shape)]


@rule("var.correction")
def variance(out: Value, *arguments: Any, **options: Any) -> Value:
    return variance_and_mean(out, *arguments, **options)[0]


@rule("linalg_vector_norm")
def norm(out: Value, x: Value, ord: float = 2, dim: Axes = None, keepdim: bool = False, dtype: Any = None) -> Value:
    operator = {1: "ReduceSum", 2: "ReduceL2", math.inf: "ReduceMax"}.get(ord)
    require(operator, f"its order is {ord}")
    sizes = x.to(wide(out.dtype))
    sizes = sizes if ord == 2 and x.rank else sizes.apply("Abs")
    return reduced(str(operator), sizes, axes_of(x, dim)).reshape(out.shape)


@rule("cumsum")
def running_sum(out: Value, x: Value, dim: int, dtype: Any = None) -> Value:
    terms = x.to(out.dtype).to(wide(out.dtype))
    return terms.apply("CumSum", out.model.scalar(dim, torch.int64)) if x.rank else terms


def softmax(name: str, operator: str) -> None:
    def translate(out: Value, x: Value, dim: int, half_to_float: bool) -> Value:
        require(x.rank, "it takes a scalar")
        return x.to(out.dtype).apply(operator, axis=dim)

    rule(name)(translate)


softmax("_softmax", "Softmax")
softmax("_log_softmax", "LogSoftmax")


def with_affine(x: Value, shape: Shape, weight: Value | None, bias: Value | None) -> list[Value]:
    """The input, the gain and the bias in one type."""
    require_fast_type(x)
    dtype = x.dtype if all(each is None or each.dtype == x.dtype for each in (weight, bias)) else torch.float32
    operands = [x, weight or x.model.full(shape, 1, dtype), bias or x.model.full(shape, 0, dtype)]
    return [each.to(dtype) for each in operands]


@rule("native_layer_norm")
def layer_norm(out: Value, x: Value, shape: Shape, weight: Any, bias: Any, eps: float) -> list[Value]:
    operands = with_affine(x, shape, weight, bias)
    return [out.model.add("LayerNormalization", *operands, axis=-len(shape), epsilon=float(eps))]


@rule("native_group_norm")
def group_norm(out: Value, x: Value, weight: Any, bias: Any, *rest: Any) -> list[Value]:
    *_, groups, epsilon = rest
    operands = with_affine(x, x.shape[1:2], weight, bias)
    return [out.model.add("GroupNormalization", *operands, num_groups=groups, epsilon=float(epsilon))]


@rule("_native_batch_norm_legit_no_training")
def batch_norm(
    out: Value, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, momentum: float, eps: float
) -> list[Value]:
    require_fast_type(x)
    gain, shift = (each or x.model.full(mean.shape, absent, mean.dtype) for each, absent in ((weight, 1), (bias, 0)))
    return [x.apply("BatchNormalization", gain, shift, mean, variance, epsilon=float(eps))]


@rule("_native_batch_norm_legit.no_stats")
def batch_norm_by_own_statistics(
    out: Value, x: Value, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> list[Value]:
    """Instance norm comes as this, with one sample."""
    require(x.shape[0] == 1 and x.rank > 2, "it takes statistics across the batch")
    operands = with_affine(x, x.shape[1:2], weight, bias)
    return [out.model.add("InstanceNormalization", *operands, epsilon=float(eps))]


@rule("native_batch_norm")
def batch_norm_of_cudnn(
    out: Value, x: Value, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, eps: float
) -> list[Value]:
    """In inference mode, the norms that PyTorch gives to cuDNN come as this."""
    if not training:
        return batch_norm(out, x, weight, bias, mean, variance, momentum, eps)
    require(mean is None and variance is None, "it updates running statistics")
    return batch_norm_by_own_statistics(out, x, weight, bias, training, momentum, eps)
