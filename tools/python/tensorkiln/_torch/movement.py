"""Rules for operators that rearrange elements, convert them, or make a tensor from a description."""

from collections.abc import Sequence
from typing import Any

import torch

from .model import Length, Shape, Value, is_fixed, require, where
from .rules import rule, wide

#: Past the end of any axis.
FAR = 2**63 - 1


def with_length(shape: Shape, axis: int, length: Length) -> list[Length]:
    return [length if index == axis % len(shape) else each for index, each in enumerate(shape)]


def sliced(x: Value, axis: int, start: Length, end: Length, step: Length = 1) -> Value:
    return x.apply("Slice", *(x.model.lengths([each]) for each in (start, end, axis, step)))


def counting(out: Value, length: Length) -> Value:
    return out.model.add("Range", *(out.model.scalar(each, torch.int64) for each in (0, length, 1)))


@rule("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze")
def reshape(out: Value, x: Value, *_: Any) -> Value:
    return x.reshape(out.shape)


@rule("alias detach clone lift_fresh_copy _to_copy prims::convert_element_type")
def same_elements(out: Value, x: Value, *_: Any, **__: Any) -> Value:
    """Each result of a rule is cast to PyTorch's type, and each of an engine gets PyTorch's strides."""
    return x


@rule("as_strided")
def restride(out: Value, x: Value, size: Shape, stride: Shape, storage_offset: Any = None) -> Value:
    """Global pooling marks its result as channels-last so, by the strides of its axes of length 1."""
    require(tuple(size) == tuple(x.shape) and storage_offset is None, "it reads other elements")
    axes = zip(size, stride, x.strides, strict=True)
    require(all(length == 1 or new == old for length, new, old in axes), "it reads other elements")
    return x


@rule("expand")
def expand(out: Value, x: Value, *_: Any, **__: Any) -> Value:
    return x if x.shape == out.shape else x.expand(out.shape)


@rule("copy")
def copy(out: Value, target: Value, source: Value, non_blocking: bool = False) -> Value:
    return expand(out, source.to(out.dtype))


@rule("permute")
def permute(out: Value, x: Value, dims: Sequence[int]) -> Value:
    return x.permute([axis % x.rank for axis in dims])


@rule("slice.Tensor")
def slice_axis(out: Value, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Length = 1) -> Value:
    if x.shape == out.shape:
        return x
    # PyTorch's guards know more than Kiln does of where the slice ends, and the reshape tells it.
    return sliced(x, dim, start or 0, FAR if end is None else end, step).reshape(out.shape)


@rule("select.int")
def select(out: Value, x: Value, dim: int, index: Length) -> Value:
    start = index % x.shape[dim] if not is_fixed(index) else index if index >= 0 else x.shape[dim] + index
    return sliced(x, dim, start, start + 1).reshape(out.shape)


@rule("split_with_sizes")
def split(out: Value, x: Value, split_sizes: Shape, dim: int = 0) -> list[Value]:
    starts = [sum(split_sizes[:index]) for index in range(len(split_sizes))]
    return [
        sliced(x, dim, start, start + length).reshape(with_length(x.shape, dim, length))
        for start, length in zip(starts, split_sizes, strict=True)
    ]


@rule("cat")
def concatenate(out: Value, tensors: Sequence[Value], dim: int = 0) -> Value:
    # An empty one may have another rank.
    return out.model.add("Concat", *(each.to(out.dtype) for each in tensors if 0 not in each.shape), axis=dim)


@rule("flip")
def flip(out: Value, x: Value, dims: Sequence[int]) -> Value:
    for axis in dims if x.rank else ():
        x = sliced(x, axis, -1, -FAR, -1)
    return x


@rule("repeat")
def repeat(out: Value, x: Value, repeats: Shape) -> Value:
    return x.reshape([*[1] * (out.rank - x.rank), *x.shape]).apply("Tile", out.model.lengths(repeats))


def padded(x: Value, pad: Shape, mode: str, *fill: Any) -> Value:
    amounts = [*pad, *[0] * (2 * x.rank - len(pad))]
    return x.apply("Pad", x.model.lengths([*amounts[-2::-2], *amounts[::-2]]), *fill, mode=mode)


@rule("constant_pad_nd")
def pad_with_constant(out: Value, x: Value, pad: Shape, value: Any = 0) -> Value:
    return padded(x, pad, "constant", value)


@rule("slice_scatter")
def scatter_slice(
    out: Value, x: Value, src: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    if src.shape == out.shape:
        return src
    require(step == 1, "it writes a slice with a step")
    if 0 in src.shape:
        return x
    before = [sliced(x, dim, 0, start)] if start not in (None, 0) else []
    after = [sliced(x, dim, end, FAR)] if end not in (None, FAR) else []
    return out.model.add("Concat", *before, src.to(out.dtype), *after, axis=dim).reshape(out.shape)


@rule("select_scatter")
def scatter_element(out: Value, x: Value, src: Value, dim: int, index: Length) -> Value:
    places = counting(out, x.shape[dim]).reshape(with_length([1] * x.rank, dim, x.shape[dim]))
    source = src.to(out.dtype).reshape(with_length(x.shape, dim, 1))
    return where(places.compare("Equal", index % x.shape[dim]), source, x)


@rule("full full_like")
def full(out: Value, _: Any, fill_value: Any, **__: Any) -> Value:
    return out.model.full(out.shape, fill_value, out.dtype)


@rule("scalar_tensor")
def scalar(out: Value, number: Any, **_: Any) -> Value:
    return out.model.scalar(number, out.dtype)


@rule("empty.memory_format empty_strided empty_permuted")
def empty(out: Value, *_: Any, **__: Any) -> Value:
    return out.model.full(out.shape, 0, out.dtype)


@rule("arange.start_step")
def count_from(out: Value, start: Any, end: Any, step: Any = 1, **_: Any) -> Value:
    counted = counting(out, out.shape[0])
    if any(isinstance(each, float) or not (is_fixed(each) or each.is_integer) for each in (start, step)):
        counted = counted.to(torch.float64 if out.dtype.is_floating_point else wide(out.dtype))
    counted = counted if step == 1 else counted * step
    return counted if start == 0 else counted + start


@rule("prims::iota")
def iota(out: Value, length: Length, start: Length, step: Length, **_: Any) -> Value:
    return count_from(out, start, None, step)
