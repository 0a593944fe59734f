"""Turns a graph of ATen operators into one that calls engines."""

import operator
import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx.parser
import torch
from torch.fx import Graph, GraphModule, Node

from .._building import build
from .._engine import Engine
from .._native import Error
from .._plan_cache import cached_engine
from .calling import engine_call
from .export import Export
from .nodes import example_of
from .partition import Partition, Segment

Program = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Source:
    """What a program is made from."""

    module: GraphModule
    #: The positions of the parameters and buffers among its arguments.
    weights: Sequence[int]
    #: Keywords of tensorkiln.build.
    options: Mapping[str, Any]


def make_program(source: Source, frozen: Mapping[Node, torch.Tensor]) -> Program:
    """It takes the module's arguments, but its engines have those that are `frozen` built in."""
    module = source.module
    literals = {each: operator.attrgetter(each.target)(module) for each in module.graph.find_nodes(op="get_attr")}
    constants = {**{node: each for node, each in literals.items() if torch.is_tensor(each)}, **frozen}
    refusals: dict[Node, str] = {}
    # Those of an attempt that failed are kept, so that the next one finds them.
    engines: list[Engine] = []
    while True:
        partition = Partition(module.graph, refusals)
        if misfits := partition.misfits():
            refusals |= misfits
            continue
        assembly = Assembly(source, partition, constants, engines)
        if not assembly.refusals:
            warn_of(partition.obstacles)
            return GraphModule(module, assembly.graph).forward
        refusals |= assembly.refusals


class Assembly:
    """Builds the engines of a partition. The graph is only whole if Kiln refused no node."""

    def __init__(
        self, source: Source, partition: Partition, constants: Mapping[Node, torch.Tensor], engines: list[Engine]
    ) -> None:
        self.graph = Graph()
        self.refusals: dict[Node, str] = {}
        self._partition = partition
        self._constants = constants
        self._options = source.options
        self._engines = engines
        placeholders = source.module.graph.find_nodes(op="placeholder")
        self._weights = {placeholders[index] for index in source.weights}
        self._copies = {each: self.graph.node_copy(each) for each in placeholders}
        for step in partition.steps:
            if isinstance(step, Node):
                self._copy(step)
            elif step.results:
                self._add_segment(step)
        self._copy(source.module.graph.output_node())

    def _copy(self, node: Node) -> Node:
        """Views and lengths are only computed when something asks for them."""
        if node not in self._copies:
            self._copies[node] = self.graph.node_copy(node, self._copy)
        return self._copies[node]

    def _add_segment(self, segment: Segment) -> None:
        device = self._partition.device
        export = Export(segment, self._partition, self._constants)
        has_input = any(example_of(each.node).device == device for each in export.inputs)
        if not has_input or (engine := self._engine_for(segment, export)) is None:
            for node in segment.nodes:
                self._copy(node)
            return
        arguments = [*(each.node for each in export.inputs), *export.sizes]
        call = self.graph.call_function(
            engine_call(engine, export, self._weights, device), tuple(map(self._copy, arguments))
        )
        for index, result in enumerate(segment.results):
            self._copies[result] = self.graph.call_function(operator.getitem, (call, index))

    def _engine_for(self, segment: Segment, export: Export) -> Engine | None:
        device = self._partition.device
        options = {"backend": device.type, **self._options}
        options["settings"] = {**options.get("settings", {}), "cuda.device": device.index}

        def build_engine() -> Engine:
            with tempfile.TemporaryDirectory(prefix="kiln-torch-") as folder:
                # The shapes only say what to tune for, so they are no part of the cache's key.
                return build(export.save(Path(folder)), shape=export.shapes, **options)

        try:
            self._engines.append(cached_engine(export.digest(), options, build_engine))
            return self._engines[-1]
        except Error as error:
            named = {export.origins[each] for each in re.findall(r"\w+#\d+", str(error)) if each in export.origins}
            # PyTorch is no cure for an error in the options, in the calibration data or of the machine.
            if options.get("calibration") is not None or not (named or can_build_anything(options)):
                raise
            self.refusals |= dict.fromkeys(named or segment.nodes, f"Kiln refuses it: {error}")
            return None


def can_build_anything(options: Mapping[str, Any]) -> bool:
    model = '<ir_version: 8, opset_import: ["": 18]> trial (float[1] x) => (float[1] y) { y = Relu(x) }'
    try:
        return bool(build(onnx.parser.parse_model(model), **options))
    except Error:
        return False


def warn_of(obstacles: Mapping[Node, str]) -> None:
    operators = defaultdict(set)
    for node, obstacle in obstacles.items():
        operators[obstacle].add(str(node.target).removesuffix(".default"))
    if operators:
        causes = "; ".join(f"{', '.join(sorted(names))} ({obstacle})" for obstacle, names in operators.items())
        warnings.warn(f"kiln leaves to PyTorch: {causes}", stacklevel=2)
