"""The classes from which a script derives its plugins. A method that has a body here may be left out."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._callbacks import _missing
from ._enums import (
    APILanguage,
    DataType,
    PluginArgDataType,
    PluginArgType,
    PluginCapabilityType,
    QuickPluginCreationRequest,
    TensorFormat,
    TensorRTPhase,
)
from ._expressions import DimsExprs, IExprBuilder
from ._plugin_fields import PluginFieldCollection
from ._registry import IPluginCreatorInterface, _Compiled


@dataclass(slots=True)
class PluginTensorDesc:
    dims: Sequence[int] = ()
    type: DataType = DataType.FLOAT
    format: TensorFormat = TensorFormat.LINEAR
    scale: float = 1


@dataclass(slots=True)
class DynamicPluginTensorDesc:
    """During the build, a length of `desc` that varies is -1."""

    desc: PluginTensorDesc = field(default_factory=PluginTensorDesc)
    min: Sequence[int] = ()
    opt: Sequence[int] = ()
    max: Sequence[int] = ()


Descs = list[PluginTensorDesc]
DynamicDescs = list[DynamicPluginTensorDesc]


@dataclass(slots=True)
class InterfaceInfo:
    kind: str = ""
    major: int = 1
    minor: int = 0


class IVersionedInterface:
    api_language = APILanguage.PYTHON

    @property
    def interface_info(self) -> InterfaceInfo:
        """Its kind is the name of the first interface that the class derives from."""
        return InterfaceInfo(next(base.__name__ for base in type(self).__mro__ if base.__module__ == __name__))


class IPluginResource(IVersionedInterface):
    def clone(self) -> "IPluginResource":
        raise _missing(self, "clone")

    def release(self) -> None:
        raise _missing(self, "release")


class IPluginResourceContext:
    """Lasts as long as the plugin that was attached with it."""

    error_recorder = None
    gpu_allocator: Any = None

    def __init__(self, gpu_allocator: Any) -> None:
        self.gpu_allocator = gpu_allocator


class _Enqueuing:
    def enqueue(
        self, input_desc: Descs, output_desc: Descs, inputs: list[int], outputs: list[int], workspace: int, stream: int
    ) -> None:
        raise _missing(self, "enqueue")


class IPluginV2DynamicExtBase:
    num_outputs = 0
    plugin_type = ""
    plugin_version = ""
    plugin_namespace = ""


class IPluginV2DynamicExt(IPluginV2DynamicExtBase, _Enqueuing):
    FORMAT_COMBINATION_LIMIT = 100

    def get_output_datatype(self, index: int, input_types: list[DataType]) -> DataType:
        raise _missing(self, "get_output_datatype")

    def get_output_dimensions(self, output_index: int, inputs: list[DimsExprs], expr_builder: IExprBuilder) -> Any:
        raise _missing(self, "get_output_dimensions")

    def supports_format_combination(self, pos: int, in_out: Descs, num_inputs: int) -> bool:
        raise _missing(self, "supports_format_combination")

    def configure_plugin(self, inputs: DynamicDescs, outputs: DynamicDescs) -> None:
        raise _missing(self, "configure_plugin")

    def clone(self) -> "IPluginV2DynamicExt":
        raise _missing(self, "clone")

    def serialize(self) -> bytes | str:
        raise _missing(self, "serialize")

    def get_serialization_size(self) -> int:
        return len(self.serialize())

    def get_workspace_size(self, inputs: Descs, outputs: Descs) -> int:
        return 0

    def initialize(self) -> None:
        pass

    def terminate(self) -> None:
        pass

    def destroy(self) -> None:
        pass


class IPluginV3(IVersionedInterface):
    def get_capability_interface(self, type: PluginCapabilityType) -> Any:
        raise _missing(self, "get_capability_interface")

    def clone(self) -> "IPluginV3":
        raise _missing(self, "clone")

    def destroy(self) -> None:
        pass


class IPluginCapability(IVersionedInterface):
    pass


class IPluginV3OneCore(IPluginCapability):
    plugin_name = ""
    plugin_version = ""
    plugin_namespace = ""


class IPluginV3OneBuild(IPluginCapability):
    DEFAULT_FORMAT_COMBINATION_LIMIT = format_combination_limit = 100
    num_outputs = 0
    metadata_string = ""
    timing_cache_id = ""

    def get_output_data_types(self, input_types: list[DataType]) -> Sequence[DataType]:
        raise _missing(self, "get_output_data_types")

    def get_output_shapes(
        self, inputs: list[DimsExprs], shape_inputs: list[DimsExprs], expr_builder: IExprBuilder
    ) -> Sequence[Any]:
        raise _missing(self, "get_output_shapes")

    def supports_format_combination(self, pos: int, in_out: DynamicDescs, num_inputs: int) -> bool:
        raise _missing(self, "supports_format_combination")

    def configure_plugin(self, inputs: DynamicDescs, outputs: DynamicDescs) -> None:
        pass

    def get_workspace_size(self, inputs: DynamicDescs, outputs: DynamicDescs) -> int:
        return 0

    def get_valid_tactics(self) -> Sequence[int]:
        """Those for the types and formats of the last `configure_plugin`. The build times them."""
        return []


class IPluginV3OneBuildV2(IPluginV3OneBuild):
    def get_aliased_input(self, output_index: int) -> int:
        return -1


class IPluginV3OneRuntime(IPluginCapability, _Enqueuing):
    def attach_to_context(self, resource_context: IPluginResourceContext) -> IPluginV3:
        raise _missing(self, "attach_to_context")

    def get_fields_to_serialize(self) -> PluginFieldCollection:
        raise _missing(self, "get_fields_to_serialize")

    def on_shape_change(self, inputs: Descs, outputs: Descs) -> None:
        pass

    def set_tactic(self, tactic: int) -> None:
        pass


class IPluginCreatorV3One(IPluginCreatorInterface, IVersionedInterface):
    def create_plugin(self, name: str, field_collection: PluginFieldCollection, phase: TensorRTPhase) -> Any:
        raise _missing(self, "create_plugin")

    def _create(self, name: str, fields: PluginFieldCollection, phase: TensorRTPhase) -> Any:
        return self.create_plugin(name, fields, phase)


class IPluginCreatorV3Quick(IPluginCreatorInterface, IVersionedInterface):
    """The creator of a plugin of `tensorrt.plugin`."""

    def create_plugin(
        self,
        name: str,
        namespace: str,
        field_collection: PluginFieldCollection,
        phase: TensorRTPhase,
        quickPluginType: QuickPluginCreationRequest = QuickPluginCreationRequest.UNKNOWN,
    ) -> Any:
        raise _missing(self, "create_plugin")

    def _create(self, name: str, fields: PluginFieldCollection, phase: TensorRTPhase) -> Any:
        return self.create_plugin(self.name, self.plugin_namespace, fields, phase)


# In Kiln, the plugins of `tensorrt.plugin` have the ordinary capabilities.
IPluginV3QuickCore, IPluginV3QuickRuntime = IPluginV3OneCore, IPluginV3OneRuntime
IPluginV3QuickBuild = IPluginV3QuickAOTBuild = IPluginV3OneBuildV2


class _CompiledBuild(IPluginV3OneBuild):
    api_language = APILanguage.CPP

    def __init__(self, native: Any) -> None:
        facts = native.build_facts()
        self.num_outputs, self.format_combination_limit, self.metadata_string, self.timing_cache_id = facts


class _CompiledRuntime(IPluginV3OneRuntime):
    api_language = APILanguage.CPP


class _CompiledPluginV3(IPluginV3, IPluginV3OneCore):
    """Written in C++. A script can add it to a network, clone it and read the attributes of its capabilities."""

    api_language = APILanguage.CPP

    def __init__(self, native: Any) -> None:
        self._native = native
        self.plugin_name, self.plugin_version, self.plugin_namespace = native.names()

    def get_capability_interface(self, type: PluginCapabilityType) -> Any:
        if not self._native.has(type):
            return None
        if type == PluginCapabilityType.BUILD:
            return _CompiledBuild(self._native)
        return _CompiledRuntime() if type == PluginCapabilityType.RUNTIME else self

    def clone(self) -> IPluginV3:
        return _CompiledPluginV3(self._native.clone())


class _CompiledCreatorV3(_Compiled, IPluginCreatorV3One):
    api_language = APILanguage.CPP

    def create_plugin(self, name: str, field_collection: PluginFieldCollection, phase: TensorRTPhase) -> Any:
        native = self._handle.create_v3(name, field_collection, phase)
        return None if native is None else _CompiledPluginV3(native)


@dataclass(slots=True)
class KernelLaunchParams:
    """Each is an integer, or an expression of `tensorrt.plugin`."""

    grid_x: Any = 1
    grid_y: Any = 1
    grid_z: Any = 1
    block_x: Any = 1
    block_y: Any = 1
    block_z: Any = 1
    shared_mem: Any = 0


@dataclass(slots=True)
class ISymExpr:
    """A further argument of a kernel that was compiled ahead."""

    type: PluginArgType = PluginArgType.INT
    dtype: PluginArgDataType = PluginArgDataType.INT32
    expr: Any = None


class ISymExprs(list[Any]):
    @property
    def nbSymExprs(self) -> int:
        return len(self)

    @nbSymExprs.setter
    def nbSymExprs(self, count: int) -> None:
        self[:] = (self + [None] * count)[: operator.index(count)]
