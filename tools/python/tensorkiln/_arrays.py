"""What differs between NumPy, PyTorch and CuPy. Neither of the last two is imported unless the caller did."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._native import Error


def refuse_broadcast(shape: Sequence[int], strides: Sequence[int]) -> None:
    if 0 not in shape and any(length > 1 and stride == 0 for length, stride in zip(shape, strides, strict=True)):
        raise Error("it is broadcast, so several of its elements lie in one place")


class NumPy:
    """Also takes lists, scalars and whatever else becomes an array."""

    def lend(self, tensor: Any) -> object:
        """A dense form of the tensor that the native module can read: the same memory, where that is dense."""
        array = np.asarray(tensor)
        if array.dtype.name in ("bfloat16", "float8_e4m3fn"):
            array = array.astype(np.float32)
        elif array.dtype.name in ("int16", "uint16", "uint32"):
            array = array.astype(np.int64)
        elif array.dtype.kind not in "biuf":
            raise Error(f"an array of {array.dtype} holds no real numbers")
        return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])

    def to_host(self, tensor: Any) -> np.ndarray:
        return np.asarray(tensor)

    def stream(self, tensor: Any) -> int | None:
        """The caller's current CUDA stream, or None for a tensor in host memory."""
        return None

    def empty(self, shape: list[int], dtype: str, like: Any) -> Any:
        return np.empty(shape, named_type(dtype))

    def open_for_writing(self, tensor: Any) -> tuple[str, bool]:
        """Its type as Kiln names it, and whether lend() gives its own memory. Fails for one that cannot be written."""
        if not isinstance(tensor, np.ndarray):
            raise Error(f"a {type(tensor).__name__} is no tensor")
        if not tensor.flags.writeable:
            raise Error("the array is read-only")
        refuse_broadcast(tensor.shape, tensor.strides)
        return tensor.dtype.name, tensor.flags.carray and tensor.dtype.isnative


class Torch(NumPy):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def lend(self, tensor: Any) -> object:
        if tensor.requires_grad or tensor.is_neg():
            tensor = tensor.detach().resolve_neg()
        return self.torch.to_dlpack(tensor.contiguous())

    def to_host(self, tensor: Any) -> np.ndarray:
        return (tensor.float() if tensor.dtype == self.torch.bfloat16 else tensor).numpy(force=True)

    def stream(self, tensor: Any) -> int | None:
        return self.torch.cuda.current_stream(tensor.get_device()).cuda_stream if tensor.is_cuda else None

    def empty(self, shape: list[int], dtype: str, like: Any) -> Any:
        return like.new_empty(shape, dtype=getattr(self.torch, "float8_e4m3fn" if dtype == "float8" else dtype))

    def open_for_writing(self, tensor: Any) -> tuple[str, bool]:
        if tensor.requires_grad:
            raise Error("the tensor requires gradients, which do not pass through an engine")
        refuse_broadcast(tensor.shape, tensor.stride())
        self.torch.autograd.graph.increment_version(tensor)
        dtype = str(tensor.dtype).removeprefix("torch.").removesuffix("_e4m3fn")
        return dtype, tensor.is_contiguous() and not tensor.is_neg()


class CuPy(NumPy):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def lend(self, tensor: Any) -> object:
        # -1 asks for no wait: the engine runs on the stream that CuPy is using.
        return (tensor if tensor.flags.c_contiguous else tensor.copy("C")).__dlpack__(stream=-1)

    def to_host(self, tensor: Any) -> np.ndarray:
        return tensor.get()

    def stream(self, tensor: Any) -> int | None:
        return self.cupy.cuda.get_current_stream(tensor.device.id).ptr

    def empty(self, shape: list[int], dtype: str, like: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, named_type(dtype))

    def open_for_writing(self, tensor: Any) -> tuple[str, bool]:
        refuse_broadcast(tensor.shape, tensor.strides)
        return tensor.dtype.name, tensor.flags.c_contiguous


def named_type(dtype: str) -> np.dtype:
    if dtype not in ("bfloat16", "float8"):
        return np.dtype(dtype)
    raise Error(f"the engine gives {dtype}, which NumPy and CuPy lack; pass PyTorch tensors")


def library_of(tensor: object) -> NumPy:
    kind: type = type(tensor)
    return library_of_class(kind)


@functools.cache
def library_of_class(kind: type) -> NumPy:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return Torch() if "torch" in packages else CuPy() if "cupy" in packages else NumPy()
