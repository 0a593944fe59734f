"""Cuts a graph into segments for engines, and nodes for PyTorch between them.

Views are never a segment's results. Each engine that needs one makes it for itself, and so does PyTorch. That costs no
copy, and results share memory with each other and with the inputs just as they do without Kiln.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node

from .nodes import example_of, hint_of, inputs_of, is_number, is_view, length_of, memory_order, tensors_of
from .translation import obstacle_to


@dataclass(eq=False)
class Segment:
    #: In the graph's order.
    nodes: dict[Node, None] = field(default_factory=dict)
    results: list[Node] = field(default_factory=list)


class Partition:
    def __init__(self, graph: Graph, refusals: Mapping[Node, str]) -> None:
        """`refusals` are nodes that stay in PyTorch whatever the rules say, with their reasons."""
        devices = [tensor.device for node in graph.nodes for tensor in tensors_of(node)]
        self.device = next((each for each in devices if each.type == "cuda"), torch.device("cpu"))
        #: The argument that gives each symbol which cannot be negative, and so can reach an engine as a length.
        self.symbols = {
            length_of(example_of(each)): each for each in graph.find_nodes(op="placeholder") if is_size(each)
        }
        #: In the order in which they run.
        self.steps: list[Segment | Node] = []
        #: Why nodes stay in PyTorch. Those that nobody would expect of an engine have no entry.
        self.obstacles: dict[Node, str] = {}
        #: The views that an engine can make.
        self.views: set[Node] = set()
        self._refusals = refusals
        self._segments: dict[Node, Segment] = {}
        self._open: Segment | None = None
        for node in graph.nodes:
            if node.op == "call_function" and not is_number(node):
                self._place(node)
        self._find_results(graph.output_node())

    def misfits(self) -> dict[Node, str]:
        """The nodes whose results an engine would have to lay out with gaps, or not at the start of their memory."""
        results = (each for step in self.steps if isinstance(step, Segment) for each in step.results)
        makers = (
            each.args[0] if each.target is operator.getitem else each for each in results if has_gaps(example_of(each))
        )
        return dict.fromkeys(makers, "its result has gaps in memory")

    def _place(self, node: Node) -> None:
        source = node.args[0] if node.target is operator.getitem else None
        if source in self.views or (source is None and is_view(node) and self._fits_an_engine(node)):
            self.views.add(node)
        elif source in self._segments:
            self._add(node, self._segments[source])
        elif source is None and not is_view(node) and self._fits_an_engine(node):
            if self._open is None:
                self._open = Segment()
                self.steps.append(self._open)
            self._add(node, self._open)
        elif self._open is not None and not any(each in self._open.nodes for each in self._sources([node])):
            self.steps.insert(-1, node)
        else:
            self._open = None
            self.steps.append(node)

    def _add(self, node: Node, segment: Segment) -> None:
        segment.nodes[node] = None
        self._segments[node] = segment

    def _fits_an_engine(self, node: Node) -> bool:
        results = tensors_of(node)
        operands = [each for source in node.all_input_nodes for each in tensors_of(source)]
        # PyTorch lets a scalar on the host stand beside tensors on a GPU.
        devices = {each.device for each in [*results[:1], *(each for each in operands if each.ndim or each.is_cuda)]}
        is_empty = not results or 0 in map(hint_of, results[0].shape)
        if is_empty or (devices != {self.device} and all(each.type in ("cpu", "cuda") for each in devices)):
            return False
        if devices != {self.device}:
            obstacle = "Kiln does not run on its device"
        else:
            obstacle = self._refusals.get(node) or obstacle_to(node, self.symbols) or ""
        if obstacle and not is_view(node):
            self.obstacles[node] = obstacle
        return not obstacle

    def _sources(self, nodes: list[Node], reads_lengths: bool = True) -> set[Node]:
        """What `nodes` read, behind the views and the arithmetic on lengths."""
        pending, seen, found = inputs_of(nodes), set(), set()
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                if node in self.views or (is_number(node) and reads_lengths):
                    pending += node.all_input_nodes
                else:
                    found.add(node)
        return found

    def _find_results(self, output: Node) -> None:
        needed = self._sources([output])
        for step in reversed(self.steps):
            if isinstance(step, Segment):
                step.results = [each for each in step.nodes if each in needed and torch.is_tensor(example_of(each))]
                needed |= self._sources([*step.nodes], reads_lengths=False)
            else:
                needed |= self._sources([step])


def has_gaps(tensor: torch.Tensor) -> bool:
    return memory_order(tensor) is None or hint_of(tensor.storage_offset()) != 0


def is_size(node: Node) -> bool:
    example: Any = example_of(node)
    if not isinstance(example, torch.SymInt) or isinstance(length_of(example), int) or hint_of(example) is None:
        return False
    # The ragged length of a nested tensor has no bounds.
    bounds = example.node.expr.is_Symbol and example.node.shape_env.bound_sympy(example.node.expr)
    return bool(bounds) and bounds.lower >= 0
