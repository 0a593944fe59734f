"""What PyTorch's trace knows of the nodes of a graph. Asking a symbol for its value would add a guard."""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from .model import Length

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def example_of(node: Node) -> Any:
    """A fake tensor, a list of them, or a symbolic number."""
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    example = example_of(node)
    return [each for each in (example if isinstance(example, list | tuple) else [example]) if torch.is_tensor(each)]


def length_of(number: Any) -> Length:
    if not isinstance(number, SYMBOLIC):
        return number
    expression = number.node.expr
    return int(expression) if expression.is_Integer else expression


def shape_of(tensor: torch.Tensor) -> tuple[Length, ...]:
    return tuple(map(length_of, tensor.shape))


def hint_of(number: Any) -> Any:
    """Its value in the call that was traced, or None if it depends on data."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def memory_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the outermost to the innermost, or None if there are gaps or overlaps."""
    lengths, strides = [*map(hint_of, tensor.shape)], [*map(hint_of, tensor.stride())]
    if None in lengths or None in strides:
        return None
    axes = range(tensor.ndim)
    for order in (list(axes), sorted(axes, key=lambda axis: (-strides[axis], lengths[axis] == 1))):
        step = 1
        for axis in reversed(order):
            step = step * lengths[axis] if lengths[axis] == 1 or strides[axis] == step else -1
        if step >= 0:
            return order
    return None


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False) or str(node.target) == "aten._unsafe_view.default"


def is_number(node: Node) -> bool:
    """Arithmetic on lengths, as opposed to a number that is read from a tensor."""
    return isinstance(example_of(node), (*SYMBOLIC, int, float)) and hint_of(example_of(node)) is not None


def inputs_of(nodes: Iterable[Node]) -> list[Node]:
    return [each for node in nodes for each in node.all_input_nodes]
