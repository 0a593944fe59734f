"""The few calls of CUDA's driver that plugins need. They use the context that the engine has made current."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

from ..._nvidia import has_driver

_MEMORY_TYPE, _DEVICE_MEMORY = 2, 2
_MAX_DYNAMIC_SHARED_BYTES = 8


@functools.cache
def _library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA's error {status}")


def is_on_device(address: int) -> bool:
    if not has_driver():
        return False
    kind = ctypes.c_uint()
    status = _library().cuPointerGetAttribute(ctypes.byref(kind), _MEMORY_TYPE, ctypes.c_void_p(address))
    return status == 0 and kind.value == _DEVICE_MEMORY


def copy(target: int, source: int, size: int, stream: int) -> None:
    """After the stream's work. It waits for the copy."""
    _call("cuMemcpyAsync", *map(ctypes.c_void_p, (target, source, size, stream)))
    _call("cuStreamSynchronize", ctypes.c_void_p(stream))


def current_context() -> int | None:
    context = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(context))
    return context.value


@functools.cache
def kernel(name: bytes, image: bytes, context: int | None) -> ctypes.c_void_p:
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    _call("cuModuleLoadData", ctypes.byref(module), image)
    _call("cuModuleGetFunction", ctypes.byref(function), module, name)
    return function


def launch(function: ctypes.c_void_p, sizes: Sequence[int], stream: int, arguments: Sequence[Any]) -> None:
    """`sizes` are the grid's three, the block's three and the shared bytes."""
    if 0 not in sizes[:3]:
        _call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, sizes[-1])
        addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        _call("cuLaunchKernel", function, *sizes, ctypes.c_void_p(stream), addresses, None)
