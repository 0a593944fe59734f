"""The IPluginV3 that calls a plugin's functions."""

import copy
import ctypes
import dataclasses
from typing import Any, Self

from .._enums import DataType, PluginFieldType, TensorFormat
from .._expressions import DimsExprs, IExprBuilder
from .._plugin_fields import PluginField, PluginFieldCollection
from .._plugins import Descs, DynamicDescs, IPluginV3, IPluginV3OneBuildV2, IPluginV3OneCore, IPluginV3OneRuntime
from . import _driver
from ._lengths import FakeShapeExprs, SymInt32, SymIntExpr
from ._tensors import Shape, Tensor, TensorDesc

AOT_FIELD = "aot"
#: Triton's kernels end in two pointers to scratch memory, which most do not use.
_SCRATCH_POINTERS = 2


def _described(tensor: Any) -> TensorDesc:
    plain = getattr(tensor, "desc", tensor)
    desc = TensorDesc(None if -1 in plain.dims else plain.dims, plain.type, plain.format, plain.scale)
    desc.shape = Shape(tensor)
    return desc


class Instance(IPluginV3, IPluginV3OneCore, IPluginV3OneBuildV2, IPluginV3OneRuntime):
    def __init__(self, definition: Any, values: dict[str, Any], role: str) -> None:
        self.plugin_name, self.plugin_namespace, self.plugin_version = definition.name, definition.plugin_namespace, "1"
        self.num_outputs = definition.num_outputs
        self._definition, self._values, self._role = definition, values, role
        self._input_types: list[DataType] = []
        self._tactics: list[int] = []
        self._tactic = 0

    def get_capability_interface(self, type: Any) -> Self:
        return self

    def clone(self) -> Self:
        return copy.copy(self)

    def attach_to_context(self, resource_context: Any) -> Self:
        return self.clone()

    def get_fields_to_serialize(self) -> PluginFieldCollection:
        fields = [each.field(self._values[each.name]) for each in self._definition.attributes]
        return PluginFieldCollection([*fields, PluginField(AOT_FIELD, self._role == "aot_impl", PluginFieldType.INT32)])

    def _outputs_for(self, inputs: list[TensorDesc]) -> list[Any]:
        if len(inputs) != len(self._definition.input_names):
            raise ValueError(f"{self.plugin_name} takes {len(self._definition.input_names)} inputs, not {len(inputs)}")
        given = self._definition.call("register", inputs, self._values)
        outputs = list(given) if isinstance(given, tuple | list) else [given]
        for index, output in enumerate(outputs):
            if output.is_size_tensor:
                output.index = index
        return outputs

    def _outputs_without_shapes(self, types: list[DataType]) -> tuple[list[TensorDesc], list[Any]]:
        inputs = [TensorDesc(FakeShapeExprs(), dtype) for dtype in types]
        return inputs, self._outputs_for(inputs)

    def get_output_data_types(self, input_types: list[DataType]) -> list[DataType]:
        self._input_types = input_types
        return [output.dtype for output in self._outputs_without_shapes(input_types)[1]]

    def get_output_shapes(self, inputs: list[DimsExprs], shape_inputs: Any, expr_builder: IExprBuilder) -> list[Any]:
        def tree_of(length: Any) -> Any:
            if not getattr(length, "is_size_tensor", False):
                return length._tree
            if length.desc.index is None:
                raise ValueError(f"a size tensor of {self.plugin_name} must be one of its outputs")
            return expr_builder.declare_size_tensor(
                length.desc.index, length.desc.opt._tree, length.desc.upper_bound._tree
            )

        outputs = self._outputs_for([TensorDesc(*pair) for pair in zip(inputs, self._input_types, strict=True)])
        return [list(map(tree_of, output.shape_expr)) for output in outputs]

    def get_aliased_input(self, output_index: int) -> int:
        inputs, outputs = self._outputs_without_shapes(self._input_types)
        return inputs.index(outputs[output_index].get_aliased()) if outputs[output_index].is_aliased else -1

    def _combinations(self, tensors: DynamicDescs, num_inputs: int) -> list[Any]:
        descs = list(map(_described, tensors))
        return self._definition.call("autotune", descs[:num_inputs], self._values, tuple(descs[num_inputs:]))

    def supports_format_combination(self, pos: int, in_out: DynamicDescs, num_inputs: int) -> bool:
        decided = [tensor.desc for tensor in in_out[: pos + 1]]
        if "autotune" in self._definition.functions:
            return any(each._allows(decided, len(in_out)) for each in self._combinations(in_out, num_inputs))
        # Otherwise the tensors keep the network's types.
        types = [*self._input_types, *self.get_output_data_types(self._input_types)]
        return decided[pos].format == TensorFormat.LINEAR and decided[pos].type == types[pos]

    def configure_plugin(self, inputs: DynamicDescs, outputs: DynamicDescs) -> None:
        if "autotune" in self._definition.functions:
            decided = [tensor.desc for tensor in inputs + outputs]
            combinations = self._combinations(inputs + outputs, len(inputs))
            self._tactics = next(each._tactics for each in combinations if each._allows(decided, len(decided)))

    def get_valid_tactics(self) -> list[int]:
        return self._tactics

    def set_tactic(self, tactic: int) -> None:
        self._tactic = tactic

    def on_shape_change(self, inputs: Descs, outputs: Descs) -> None:
        self._input_types = [desc.type for desc in inputs]
        self._aliases = [self.get_aliased_input(index) for index in range(self.num_outputs)]
        if self._role == "aot_impl":
            described = [list(map(_described, inputs)), self._values, tuple(map(_described, outputs)), self._tactic]
            name, image, launch, arguments = self._definition.call(self._role, *described)
            self._kernel = [text.encode() if isinstance(text, str) else text for text in (name, image)]
            sizes = [getattr(launch, field.name) for field in dataclasses.fields(launch)]
            self._sizes = [SymIntExpr(size).constant_value() for size in sizes]
            numbers = [each if isinstance(each, SymIntExpr) else SymInt32(each) for each in arguments or ()]
            self._arguments = [number._C_TYPE(number.constant_value()) for number in numbers]

    def enqueue(
        self, input_desc: Descs, output_desc: Descs, inputs: list[int], outputs: list[int], workspace: int, stream: int
    ) -> None:
        if self._role == "aot_impl":
            return self._launch(inputs, outputs, stream)
        pairs = enumerate(zip(input_desc, inputs, strict=True))
        given = [Tensor(desc, address, stream, index in self._aliases) for index, (desc, address) in pairs]
        wanted = tuple(Tensor(*pair, stream, True) for pair in zip(output_desc, outputs, strict=True))
        for output, alias in zip(wanted, self._aliases, strict=True):
            if alias >= 0:
                output._aliased, output._staged = given[alias], given[alias]._staged
        self._definition.call(self._role, given, self._values, wanted, stream, self._tactic)
        for output in wanted:
            output._write_back()

    def _launch(self, inputs: list[int], outputs: list[int], stream: int) -> None:
        if not any(map(_driver.is_on_device, outputs)):
            raise RuntimeError(f"the aot_impl of {self.plugin_name} needs the CUDA back end")
        pointers = [*outputs, *[0] * _SCRATCH_POINTERS]
        arguments = [*map(ctypes.c_void_p, inputs), *self._arguments, *map(ctypes.c_void_p, pointers)]
        _driver.launch(_driver.kernel(*self._kernel, _driver.current_context()), self._sizes, stream, arguments)
