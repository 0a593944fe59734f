"""Rules for convolutions and pools."""

from collections.abc import Sequence
from typing import Any

from .model import Length, Shape, Value, is_fixed, require, where
from .movement import counting, with_length
from .reductions import reduced
from .rules import require_fast_type, rule, wide


def for_each_axis(numbers: Any, count: int) -> list[int]:
    listed = list(numbers) if isinstance(numbers, Sequence) else [numbers]
    require(all(map(is_fixed, listed)), "its window varies")
    return listed * count if len(listed) == 1 else listed


@rule("convolution")
def convolve(
    out: Value,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
) -> Value:
    require_fast_type(x)
    count = weight.rank - 2
    attributes = {
        "kernel_shape": for_each_axis(weight.shape[2:], count),
        "strides": for_each_axis(stride, count),
        "pads": for_each_axis(padding, count) * 2,
        "dilations": for_each_axis(dilation, count),
        "group": for_each_axis(groups, 1)[0],
    }
    if transposed:
        attributes["output_padding"] = for_each_axis(output_padding, count)
    return x.apply("ConvTranspose" if transposed else "Conv", weight, *([bias] if bias else []), **attributes)


def pooled(
    out: Value, x: Value, operator: str, count: int, window: Any, stride: Any, padding: Any, **more: Any
) -> Value:
    require_fast_type(x)
    has_batch = x.rank == count + 2
    result = (x if has_batch else x.reshape([1, *x.shape])).apply(
        operator,
        kernel_shape=for_each_axis(window, count),
        strides=for_each_axis(stride or window, count),
        pads=for_each_axis(padding, count) * 2,
        **more,
    )
    return result if has_batch else result.reshape(out.shape)


def means_of_parts(x: Value, axis: int, parts: Length) -> Value:
    """Adaptive pooling along one axis. The parts may overlap and differ in length, so each is read at the longest."""
    whole, column = x.shape[axis], [parts, *[1] * (x.rank - axis)]
    numbers = counting(x, parts).reshape(column)
    starts, ends = numbers * whole / parts, ((numbers + 1) * whole + (parts - 1)) / parts
    longest = whole // parts + 2
    places = starts + counting(x, longest).reshape([longest, *column[2:]])
    elements = x.apply("Gather", places.apply("Min", whole - 1).reshape([parts, longest]), axis=axis)
    sums = reduced("ReduceSum", where(places < ends, elements, 0), [axis + 1])
    return (sums / (ends - starts).to(x.dtype)).reshape(with_length(x.shape, axis, parts))


def pools(count: int) -> None:
    @rule(f"max_pool{count}d_with_indices")
    def largest(
        out: Value,
        x: Value,
        window: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> list[Value]:
        dilations = for_each_axis(dilation, count)
        return [
            pooled(out, x, "MaxPool", count, window, stride, padding, dilations=dilations, ceil_mode=int(ceil_mode))
        ]

    @rule(f"avg_pool{count}d")
    def average(
        out: Value,
        x: Value,
        window: Any,
        stride: Any = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        require(divisor_override is None, "it has a divisor of its own")
        flags = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
        return pooled(out, x, "AveragePool", count, window, stride, padding, **flags)

    @rule(f"_adaptive_avg_pool{count}d")
    def adaptive_average(out: Value, x: Value, output_size: Shape) -> Value:
        pairs = [*zip(x.shape[-count:], out.shape[-count:], strict=True)]
        if all(is_fixed(whole) and is_fixed(parts) and whole % parts == 0 for whole, parts in pairs):
            return average(out, x, [whole // parts for whole, parts in pairs])
        x = x.to(wide(x.dtype))
        for axis in range(x.rank - count, x.rank):
            x = means_of_parts(x, axis, out.shape[axis])
        return x


pools(2)
pools(3)
