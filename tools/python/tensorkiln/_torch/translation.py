"""From nodes of PyTorch's graph to an ONNX model."""

import inspect
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from . import indexing, movement, pointwise, products, reductions, windows  # noqa: F401  They fill the table.
from .model import ELEMENT_TYPES, Model, Unsupported, Value, is_fixed, require
from .nodes import SYMBOLIC, example_of, hint_of, length_of, memory_order, shape_of, tensors_of
from .rules import RULES


@dataclass
class Input:
    node: Node
    #: The engine takes the tensor with its axes in this order, in which it lies densely.
    order: list[int]
    value: Value


class Translation:
    """Computes the nodes that are `inside`. Any other that they need is a constant or an input of the model."""

    def __init__(self, inside: Collection[Node], constants: Mapping[Node, torch.Tensor]) -> None:
        self.model = Model()
        self.inputs: list[Input] = []
        #: The nodes by the names that those of the model start with. A name does not tell the place in the graph, so
        #: that segments which are alike become the same model.
        self.origins: dict[str, Node] = {}
        self._inside = inside
        self._constants = constants
        self._values: dict[Node, Any] = {}

    def value_of(self, node: Node) -> Any:
        if isinstance(example_of(node), (*SYMBOLIC, int, float)):
            return length_of(example_of(node))
        if node not in self._values:
            if node in self._constants:
                self._values[node] = self.model.constant(self._constants[node])
            else:
                self._values[node] = self._compute(node) if node in self._inside else self._add_input(node)
            if isinstance(self._values[node], Value):
                self._values[node].strides = [*map(length_of, example_of(node).stride())]
        return self._values[node]

    def _add_input(self, node: Node) -> Value:
        example = example_of(node)
        order = memory_order(example) or list(range(example.ndim))
        shape = [shape_of(example)[axis] for axis in order]
        value = Value(self.model, f"input_{len(self.inputs)}", example.dtype, shape)
        self.inputs.append(Input(node, order, value))
        self.model.origin = value.name
        # ONNX cannot state that a length is a formula, but a reshape can.
        if not all(is_fixed(length) or length.is_Symbol for length in shape):
            value = value.reshape(shape)
        return value.permute([order.index(axis) for axis in range(example.ndim)])

    def _compute(self, node: Node) -> Any:
        arguments, options = torch.fx.node.map_arg((node.args, node.kwargs), self.value_of)
        if node.target is operator.getitem:
            return arguments[0][arguments[1]]
        self.model.origin = f"{str(node.target).split('.')[1]}#{len(self.origins)}"
        self.origins[self.model.origin] = node
        expected = [Value(self.model, "", each.dtype, shape_of(each)) for each in tensors_of(node)]
        rule = RULES[str(node.target)]
        try:
            inspect.signature(rule).bind(expected[0], *arguments, **options)
        except TypeError:
            raise Unsupported("it has arguments that Kiln does not know") from None
        found = rule(expected[0], *arguments, **options)
        results = [
            Value(self.model, value.to(wanted.dtype).name, wanted.dtype, wanted.shape)
            for value, wanted in zip(found if isinstance(found, list) else [found], expected, strict=False)
        ]
        return results if isinstance(found, list) else results[0]


def obstacle_to(node: Node, symbols: Collection[Any]) -> str | None:
    """Why an engine cannot compute the node as PyTorch does, if the values of `symbols` are at hand."""
    try:
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        require(str(node.target) in RULES, "it draws random numbers" if is_random else "Kiln has no rule for it")
        for tensor in [
            *tensors_of(node)[:1],
            *(each for source in node.all_input_nodes for each in tensors_of(source)),
        ]:
            require(tensor.layout == torch.strided and not tensor.is_nested, "a tensor is sparse or nested")
            require(tensor.dtype in ELEMENT_TYPES, f"Kiln lacks {tensor.dtype}")
            require(None not in map(hint_of, tensor.shape), "a shape depends on data")
        trial = Translation([node], {})
        results = trial.value_of(node)
        if isinstance(results, list):
            require(all(user.args[1] < len(results) for user in node.users), "Kiln lacks one of its results")
        require(all(each in symbols for each in trial.model.symbols), "it takes a number that varies and is no length")
    except Unsupported as reason:
        return str(reason)
    return None
