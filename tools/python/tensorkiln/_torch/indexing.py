"""Rules for operators that choose elements by position."""

from collections.abc import Sequence
from typing import Any

import torch

from .model import Length, Value, require, where
from .movement import sliced
from .rules import rule


def from_the_start(indices: Value, length: Length) -> Value:
    """ONNX counts a negative index from the end. Where PyTorch refuses one, it is moved out of range."""
    indices = indices.to(torch.int64)
    return where(indices < 0, indices - length, indices)


@rule("embedding")
def embedding(out: Value, weight: Value, indices: Value, *_: Any, **__: Any) -> Value:
    return weight.apply("Gather", from_the_start(indices, weight.shape[0]))


@rule("index_select")
def index_select(out: Value, x: Value, dim: int, index: Value) -> Value:
    require(x.rank, "it takes a scalar")
    return x.apply("Gather", from_the_start(index, x.shape[dim]), axis=dim).reshape(out.shape)


@rule("gather")
def gather(out: Value, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    require(x.rank and index.rank, "it takes a scalar")
    for axis, length in enumerate(index.shape):
        if axis != dim % index.rank and length != x.shape[axis]:
            x = Value(x.model, sliced(x, axis, 0, length).name, x.dtype, x.shape)
    return x.apply("GatherElements", from_the_start(index, x.shape[dim]), axis=dim)


@rule("index.Tensor _unsafe_index.Tensor")
def index(out: Value, x: Value, indices: Sequence[Value | None]) -> Value:
    lists = {axis: each for axis, each in enumerate(indices) if each is not None}
    require(all(each.dtype in (torch.int32, torch.int64) for each in lists.values()), "it indexes by a mask")
    first, count, rank = min(lists), len(lists), max(each.rank for each in lists.values())
    if count == 1:
        return x.apply("Gather", lists[first], axis=first)
    are_adjacent = max(lists) - first + 1 == count
    # The axes of the indices replace adjacent axes, and else come first.
    place = first if are_adjacent else 0
    common = out.shape[place : place + rank]
    if are_adjacent and rank == count and all(varies_only_along(lists[first + i], i, rank) for i in range(count)):
        for axis, each in lists.items():
            x = x.apply("Gather", each.reshape([out.shape[axis]]), axis=axis)
        return x
    columns = (each.to(torch.int64).expand(common).reshape([*common, 1]) for each in lists.values())
    front = x.permute([*lists, *(axis for axis in range(x.rank) if axis not in lists)])
    found = front.apply("GatherND", out.model.add("Concat", *columns, axis=-1))
    return found.permute([*range(rank, rank + place), *range(rank), *range(rank + place, out.rank)])


def varies_only_along(indices: Value, axis: int, rank: int) -> bool:
    return all(length == 1 for each, length in enumerate(indices.shape, rank - indices.rank) if each != axis)
