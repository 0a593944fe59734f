"""A segment as an ONNX file, with the shapes to build it for."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch.fx import Node

from .model import ELEMENT_TYPES, Length, Shape, Value, is_fixed
from .nodes import example_of, hint_of, memory_order
from .partition import Partition, Segment
from .translation import Translation

OPSET = 23
NO_LIMIT = 2**63 - 1
#: Larger constants lie beside the model, since an ONNX file ends at 2 GB.
LARGEST_INLINE_BYTES = 1024
WEIGHTS_FILE = "weights"
#: An input without elements, whose lengths are the symbols that no other input has as a length.
SIZES_INPUT = "sizes"


class Export:
    def __init__(self, segment: Segment, partition: Partition, constants: Mapping[Node, torch.Tensor]) -> None:
        translation = Translation(segment.nodes.keys() | partition.views, constants)
        self._model = translation.model
        self.inputs = translation.inputs
        self.origins = translation.origins
        #: A range for each input whose shape varies.
        self.shapes: dict[str, list[list[int]]] = {}
        #: The arguments of the graph that give the lengths of SIZES_INPUT.
        self.sizes: list[Node] = []
        #: For each output, the order in which it has the axes of its result.
        self.orders = [memory_order(example_of(each)) or [] for each in segment.results]
        self._length_names: dict[Length, str] = {}
        self._external: list[torch.Tensor] = []

        # In order, since a node that had to compute all that is before it would recurse too deeply.
        for node in segment.nodes:
            translation.value_of(node)
        self._model.origin = "output"
        results = zip(segment.results, self.orders, strict=True)
        outputs = [translation.value_of(node).permute(order).apply("Identity") for node, order in results]
        self.output_names = [each.name for each in outputs]
        self._proto = self._finish(outputs, partition.symbols)

    def digest(self) -> bytes:
        whole = hashlib.sha256(self._proto.SerializeToString())
        for tensor in self._external:
            whole.update(bytes_of(tensor))
        return whole.digest()

    def save(self, folder: Path) -> Path:
        with open(folder / WEIGHTS_FILE, "wb") as weights:
            weights.writelines(map(bytes_of, self._external))
        (folder / "model.onnx").write_bytes(self._proto.SerializeToString())
        return folder / "model.onnx"

    def _finish(self, outputs: list[Value], symbols: Mapping[Any, Node]) -> onnx.ModelProto:
        model = self._model
        inputs = [each.value for each in self.inputs]
        declared = [
            self._declare(each.value, [hint_of(example_of(each.node).shape[axis]) for axis in each.order])
            for each in self.inputs
        ]
        if absent := [symbol for symbol in model.symbols if symbol not in self._length_names]:
            self.sizes = [symbols[each] for each in absent]
            inputs.append(Value(model, SIZES_INPUT, torch.float32, [0, *absent]))
            declared.append(self._declare(inputs[-1], [0, *(hint_of(example_of(each)) for each in self.sizes)]))
        readers = []
        for symbol, value in model.symbols.items():
            source = next(each for each in inputs if symbol in each.shape)
            axis = model.scalar(list(source.shape).index(symbol), torch.int64)
            readers.append(helper.make_node("Shape", [source.name], [f"{value.name}_among"]))
            readers.append(helper.make_node("Gather", [f"{value.name}_among", axis.name], [value.name]))
        results = [helper.make_tensor_value_info(each.name, ELEMENT_TYPES[each.dtype], None) for each in outputs]
        constants = [self._store(name, tensor) for name, tensor in model.constants.items()]
        graph = helper.make_graph(readers + model.nodes, "segment", declared, results, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=11)

    def _declare(self, value: Value, hints: list[int]) -> onnx.ValueInfoProto:
        if not all(map(is_fixed, value.shape)):
            self.shapes[value.name] = [bound(value.shape, 0), [*hints], bound(value.shape, NO_LIMIT)]
        names = self._length_names
        lengths = [each if is_fixed(each) else names.setdefault(each, f"length_{len(names)}") for each in value.shape]
        return helper.make_tensor_value_info(value.name, ELEMENT_TYPES[value.dtype], lengths)

    def _store(self, name: str, tensor: torch.Tensor) -> TensorProto:
        stored = TensorProto(name=name, data_type=ELEMENT_TYPES[tensor.dtype], dims=tensor.shape)
        if tensor.nbytes <= LARGEST_INLINE_BYTES:
            stored.raw_data = bytes(bytes_of(tensor))
            return stored
        stored.data_location = TensorProto.EXTERNAL
        offset = sum(each.nbytes for each in self._external)
        for key, entry in {"location": WEIGHTS_FILE, "offset": offset, "length": tensor.nbytes}.items():
            stored.external_data.add(key=key, value=str(entry))
        self._external.append(tensor)
        return stored


def bound(shape: Shape, limit: int) -> list[int]:
    return [each if is_fixed(each) else limit for each in shape]


def bytes_of(tensor: torch.Tensor) -> memoryview:
    dense = tensor.detach().to("cpu", memory_format=torch.contiguous_format).contiguous()
    return dense.as_strided([dense.numel()], [1]).view(torch.uint8).numpy().data
