"""The plugin registry, and the creators in it."""

import functools
import os
from typing import Any

from . import _nvinfer
from ._callbacks import _missing
from ._enums import VERSION_10, EngineCapability
from ._plugin_fields import PluginFieldCollection

#: One class serves all V2 plugins that were written in C++.
IPluginV2Ext = _nvinfer.IPluginV2


class IPluginCreatorInterface:
    name = ""
    plugin_version = ""
    plugin_namespace = ""
    field_names = PluginFieldCollection()


class IPluginCreator(IPluginCreatorInterface):
    def create_plugin(self, name: str, field_collection: PluginFieldCollection) -> Any:
        raise _missing(self, "create_plugin")

    def deserialize_plugin(self, name: str, serialized_plugin: bytes) -> Any:
        raise _missing(self, "deserialize_plugin")


class _Compiled(IPluginCreatorInterface):
    """A creator that was written in C++."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.name, self.plugin_version, self.plugin_namespace = handle.name, handle.version, handle.namespace
        self.field_names = handle.fields


class _CompiledCreator(_Compiled, IPluginCreator):
    def create_plugin(self, name: str, field_collection: PluginFieldCollection) -> Any:
        return self._handle.create(name, field_collection)

    def deserialize_plugin(self, name: str, serialized_plugin: bytes) -> Any:
        return self._handle.deserialize(name, serialized_plugin)


#: The script's creators, with their handles, by the address that the library knows each by.
_scripted: dict[int, tuple[Any, Any]] = {}
#: With the number of their users, by key. Plugins that were written in C++ have their own.
_resources: dict[str, list[Any]] = {}


def _creator_of(handle: Any) -> Any:
    if handle.address in _scripted:
        return _scripted[handle.address][0]
    if handle.is_v3:
        from ._plugins import _CompiledCreatorV3

        return _CompiledCreatorV3(handle)
    return _CompiledCreator(handle)


class IPluginRegistry(_nvinfer.Registry):
    @property
    def plugin_creator_list(self) -> list[IPluginCreator]:
        return [_creator_of(handle) for handle in self._creators(False) if not handle.is_v3]

    def get_plugin_creator(self, type: str, version: str, plugin_namespace: str = "") -> Any:
        handle = self._find(type, version, plugin_namespace)
        return None if handle is None or handle.is_v3 else _creator_of(handle)

    def register_creator(self, creator: IPluginCreatorInterface, plugin_namespace: str = "") -> bool:
        if isinstance(creator, _Compiled):
            return self._register(creator._handle, plugin_namespace)
        if not VERSION_10:
            raise TypeError("plugins that are written in Python need tensorkiln.tensorrt10")
        handle = _nvinfer.Creator.scripted(creator, not isinstance(creator, IPluginCreator))
        _scripted[handle.address] = creator, handle
        return self._register(handle, plugin_namespace)

    def deregister_creator(self, creator: IPluginCreatorInterface) -> bool:
        if isinstance(creator, _Compiled):
            return self._deregister(creator._handle)
        return any([self._deregister(handle) for known, handle in _scripted.values() if known is creator])

    def load_library(self, plugin_path: str | os.PathLike[str]) -> int | None:
        return self._load_library(os.fspath(plugin_path)) or None

    if VERSION_10:

        @property
        def all_creators(self) -> list[Any]:
            return [_creator_of(handle) for handle in self._creators(False)]

        @property
        def all_creators_recursive(self) -> list[Any]:
            return [_creator_of(handle) for handle in self._creators(True)]

        def get_creator(self, type: str, version: str, plugin_namespace: str = "") -> Any:
            handle = self._find(type, version, plugin_namespace)
            return None if handle is None else _creator_of(handle)

        def acquire_plugin_resource(self, key: str, resource: Any) -> Any:
            """The first call for a key keeps a clone of `resource`. Each call counts a user of it."""
            if key not in _resources:
                _resources[key] = [resource.clone(), 0]
            _resources[key][1] += 1
            return _resources[key][0]

        def release_plugin_resource(self, key: str) -> int:
            if key not in _resources:
                return -1
            _resources[key][1] -= 1
            if _resources[key][1] == 0:
                _resources.pop(key)[0].release()
            return 0


@functools.cache
def get_plugin_registry() -> IPluginRegistry:
    return _nvinfer.global_registry()


def get_builder_plugin_registry(capability: EngineCapability = EngineCapability.STANDARD) -> IPluginRegistry | None:
    return get_plugin_registry() if capability == EngineCapability.STANDARD else None
