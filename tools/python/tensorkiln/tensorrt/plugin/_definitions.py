"""The decorators, which collect a plugin's functions, and `op`, through which a network gets it."""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._enums import PluginFieldType, QuickPluginCreationRequest, TensorRTPhase
from .._nvinfer import ITensor
from .._plugin_fields import PluginField, PluginFieldCollection
from .._plugins import IPluginCreatorV3Quick
from .._registry import get_plugin_registry
from ._instance import AOT_FIELD, Instance
from ._tensors import TensorDesc

F = TypeVar("F", bound=Callable[..., Any])
Request = QuickPluginCreationRequest

_SCALARS = {int: "INT64", bool: "INT64", float: "FLOAT64", str: "CHAR", bytes: "UNKNOWN"}


class Attribute:
    """A parameter of the registered function that is no tensor. Plans and ONNX nodes hold it as a field."""

    def __init__(self, name: str, hint: Any) -> None:
        self.name, self.hint = name, hint
        if hint in _SCALARS:
            self.type = PluginFieldType[_SCALARS[hint]]
            return
        # As in numpy.typing.NDArray[numpy.int32].
        element = hint
        while typing.get_args(element):
            element = typing.get_args(element)[-1]
        if element is hint or not (isinstance(element, type) and issubclass(element, np.number | np.bool_)):
            raise TypeError(
                f"{name} must be annotated as TensorDesc, int, float, bool, str, bytes or an NDArray of a number type"
            )
        self.dtype: Any = np.dtype(element)
        self.type = PluginFieldType.__members__.get(self.dtype.name.upper(), PluginFieldType.INT64)

    def field(self, value: Any) -> PluginField:
        if self.hint not in _SCALARS:
            if np.ndim(value) > 1 or not np.can_cast(np.asarray(value).dtype, self.dtype, "same_kind"):
                raise TypeError(f"{self.name} must be a flat array of {self.dtype}, but is {value!r}")
        elif not isinstance(value, {int: int | np.integer, float: int | float | np.number}.get(self.hint, self.hint)):
            raise TypeError(f"{self.name} must be of the type {self.hint.__name__}, but is {value!r}")
        return PluginField(self.name, value, self.type)

    def value(self, field: PluginField) -> Any:
        if self.hint in (str, bytes):
            return field.data.tobytes().decode() if self.hint is str else field.data.tobytes()
        return self.hint(field.data.item()) if self.hint in _SCALARS else field.data.astype(self.dtype)


class Definition(IPluginCreatorV3Quick):
    """A plugin's functions. It is also the plugin's creator."""

    def __init__(self, namespace: str, name: str, describe: Callable[..., Any]) -> None:
        self.plugin_namespace, self.name, self.plugin_version = namespace, name, "1"
        self.functions = {"register": describe}
        self.is_registered = False
        hints = typing.get_type_hints(describe)
        parameters = inspect.signature(describe).parameters
        self.input_names = [name for name in parameters if hints.get(name) is TensorDesc]
        self.attributes = [Attribute(name, hints.get(name)) for name in parameters if name not in self.input_names]
        self.defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        results = typing.get_args(hints.get("return")) or [hints.get("return")]
        if not all(isinstance(result, type) and issubclass(result, TensorDesc) for result in results):
            raise TypeError(f"{describe.__name__} must be annotated to return a TensorDesc, or a tuple of so many")
        self.num_outputs = len(results)
        self.field_names = PluginFieldCollection(PluginField(each.name, b"", each.type) for each in self.attributes)
        self.field_names.append(PluginField(AOT_FIELD, b"", PluginFieldType.INT32))

    def enter_registry(self) -> None:
        self.is_registered = self.is_registered or get_plugin_registry().register_creator(self, self.plugin_namespace)

    def call(self, role: str, inputs: Sequence[Any], values: dict[str, Any], *others: Any) -> Any:
        """The function's parameters are the inputs, any of the attributes, and as many of `others` as it wants."""
        function = self.functions[role]
        unnamed = iter([*inputs, *others])
        names = inspect.signature(function).parameters
        if sum(name not in values for name in names) > len(inputs) + len(others):
            raise TypeError(f"{function.__name__} has a parameter that the registered function lacks")
        return function(**{name: values[name] if name in values else next(unnamed) for name in names})

    def create_plugin(
        self,
        name: str,
        namespace: str,
        field_collection: PluginFieldCollection,
        phase: TensorRTPhase,
        quickPluginType: Request = Request.UNKNOWN,
    ) -> Instance:
        fields = {field.name: field for field in field_collection}
        values = self.defaults | {
            each.name: each.value(fields[each.name]) for each in self.attributes if each.name in fields
        }
        if missing := [each.name for each in self.attributes if each.name not in values]:
            raise TypeError(f"the plugin {namespace}::{name} needs {', '.join(missing)}")
        if AOT_FIELD in fields:
            quickPluginType = Request.STRICT_AOT if fields[AOT_FIELD].data.item() else Request.STRICT_JIT
        roles = {
            Request.STRICT_AOT: ["aot_impl"],
            Request.STRICT_JIT: ["impl"],
            Request.PREFER_AOT: ["aot_impl", "impl"],
        }.get(quickPluginType, ["impl", "aot_impl"])
        for role in roles:
            if role in self.functions:
                return Instance(self, values, role)
        raise TypeError(f"the plugin {namespace}::{name} has no {roles[0]} function")

    def __call__(self, *inputs: ITensor, **values: Any) -> Callable[..., tuple[list[ITensor], list[ITensor], Instance]]:
        """For `INetworkDefinition.add_plugin`."""
        tensors = [*inputs, *(values.pop(name) for name in self.input_names[len(inputs) :] if name in values)]
        if len(tensors) != len(self.input_names) or not all(isinstance(tensor, ITensor) for tensor in tensors):
            raise TypeError(f"{self.name} takes the tensors {', '.join(self.input_names)}, and attributes by name")
        fields = PluginFieldCollection(
            each.field(values.pop(each.name)) for each in self.attributes if each.name in values
        )
        if values:
            raise TypeError(f"{self.name} has no attribute {', '.join(values)}")
        self.enter_registry()

        def create(request: Request = Request.UNKNOWN) -> tuple[list[ITensor], list[ITensor], Instance]:
            return (
                tensors,
                [],
                self.create_plugin(self.name, self.plugin_namespace, fields, TensorRTPhase.BUILD, request),
            )

        return create


#: `op.NAMESPACE.NAME(*tensors, **attributes)`.
op: Any = types.SimpleNamespace()


def _split(plugin_id: str) -> tuple[str, str]:
    namespace, _, name = plugin_id.partition("::")
    if not namespace or not name or "::" in name:
        raise ValueError(f"a plugin's id is NAMESPACE::NAME, not {plugin_id!r}")
    return namespace, name


def register(plugin_id: str, lazy_register: bool = False) -> Callable[[F], F]:
    """For the function that gives the outputs' descriptions. A lazy plugin enters the registry when `op` calls it."""
    namespace, name = _split(plugin_id)

    def decorate(function: F) -> F:
        members = vars(vars(op).setdefault(namespace, types.SimpleNamespace()))
        if name in members:
            raise ValueError(f"the plugin {plugin_id} is already registered")
        members[name] = Definition(namespace, name, function)
        if not lazy_register:
            members[name].enter_registry()
        return function

    return decorate


def _decorator(plugin_id: str, role: str) -> Callable[[F], F]:
    namespace, name = _split(plugin_id)
    definition = getattr(getattr(op, namespace, None), name, None)
    if definition is None:
        raise ValueError(f"the plugin {plugin_id} is not registered")

    def decorate(function: F) -> F:
        definition.functions[role] = function
        return function

    return decorate


def impl(plugin_id: str) -> Callable[[F], F]:
    """For the function of (inputs..., attributes..., outputs, stream, tactic) that fills the outputs."""
    return _decorator(plugin_id, "impl")


def aot_impl(plugin_id: str) -> Callable[[F], F]:
    """For the function of (inputs..., attributes..., outputs, tactic) that gives a kernel's name, its PTX, its
    KernelLaunchParams and its further arguments. The kernel takes the inputs, those arguments and the outputs."""
    return _decorator(plugin_id, "aot_impl")


def autotune(plugin_id: str) -> Callable[[F], F]:
    """For the function of (inputs..., attributes..., outputs) that gives a list of AutoTuneCombinations."""
    return _decorator(plugin_id, "autotune")
