"""What a plugin's functions get: descriptions during the build, and tensors in a run."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._enums import DataType, TensorFormat
from .._plugins import DynamicPluginTensorDesc, PluginTensorDesc
from .._values import Weights, nptype
from . import _driver
from ._lengths import FakeShapeExprs, ShapeExpr, ShapeExprs, SizeTensorShapeExpr


class Shape(list[int]):
    """A length that varies is -1, and lies between those of `min` and `max`."""

    def __init__(self, tensor_desc: Iterable[int] | DynamicPluginTensorDesc | PluginTensorDesc = ()) -> None:
        ranged = tensor_desc if isinstance(tensor_desc, DynamicPluginTensorDesc) else None
        plain: Any = ranged.desc if ranged else tensor_desc
        super().__init__(plain.dims if isinstance(plain, PluginTensorDesc) else plain)
        self.min, self.opt, self.max = map(tuple, (ranged.min, ranged.opt, ranged.max) if ranged else [self] * 3)

    @property
    def is_dynamic(self) -> bool:
        return -1 in self

    def numel(self) -> int:
        if self.is_dynamic:
            raise ValueError(f"the shape {tuple(self)} varies")
        return math.prod(self)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == tuple(other) if isinstance(other, tuple | list) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other


class TensorDesc:
    """`register` works with `shape_expr`. `autotune` and `aot_impl` also get `shape`."""

    is_size_tensor = False

    def __init__(
        self,
        shape_expr: Iterable[Any] | None = None,
        dtype: DataType | None = None,
        format: TensorFormat | None = None,
        scale: float | None = None,
    ) -> None:
        self.shape_expr, self.dtype, self.format, self.scale = shape_expr, dtype, format, scale
        self.shape: Any = None
        self._aliased: TensorDesc | None = None

    @property
    def shape_expr(self) -> Any:
        return self._shape_expr

    @shape_expr.setter
    def shape_expr(self, lengths: Iterable[Any] | None) -> None:
        is_kept = lengths is None or isinstance(lengths, FakeShapeExprs)
        self._shape_expr = lengths if is_kept else ShapeExprs.from_tuple(lengths or ())

    @property
    def has_shape(self) -> bool:
        return self.shape is not None

    @property
    def has_shape_expr(self) -> bool:
        return self.shape_expr is not None

    @property
    def ndim(self) -> int:
        return len(self.shape if self.has_shape else self.shape_expr)

    @property
    def is_dynamic(self) -> bool:
        return self.shape.is_dynamic if self.has_shape else not all(each.is_constant for each in self.shape_expr)

    @property
    def is_aliased(self) -> bool:
        return self._aliased is not None

    def numel(self) -> Any:
        return (self.shape if self.has_shape else self.shape_expr).numel()

    def like(self) -> "TensorDesc":
        return TensorDesc(self.shape_expr, self.dtype, self.format, self.scale)

    def aliased(self) -> "TensorDesc":
        """An output that starts as this input, and that `impl` changes in place."""
        output = self.like()
        output._aliased = self
        return output

    def get_aliased(self) -> "TensorDesc | None":
        return self._aliased


class SizeTensorDesc(TensorDesc):
    """A scalar output that gives a length of other outputs, up to `upper_bound`."""

    is_size_tensor = True

    def __init__(self, opt: Any, upper_bound: Any) -> None:
        super().__init__((), DataType.INT32)
        self.opt, self.upper_bound = ShapeExpr(opt), ShapeExpr(upper_bound)
        #: Among the outputs.
        self.index: int | None = None

    def expr(self) -> SizeTensorShapeExpr:
        return SizeTensorShapeExpr(self)


def size_tensor(opt: Any, upper_bound: Any) -> SizeTensorDesc:
    return SizeTensorDesc(opt, upper_bound)


def from_shape_expr(shape_expr: Iterable[Any], dtype: DataType) -> TensorDesc:
    return TensorDesc(shape_expr, dtype)


class Tensor:
    """Valid during the call. PyTorch and CuPy take it where it lies. So does NumPy on the CPU back end; on a GPU,
    NumPy gets a copy, which for an output is written back after the call."""

    def __init__(self, desc: PluginTensorDesc, data_ptr: int, stream: int, is_writable: bool) -> None:
        self.data_ptr, self.dtype, self.format, self.scale = data_ptr, desc.type, desc.format, desc.scale
        self.shape = Shape(desc)
        self._stream, self._is_writable = stream, is_writable
        self._aliased: Tensor | None = None
        #: The host's copy of all its bytes, shared by its views, and by an input and the output that it is aliased to.
        self._staged: list[Any] = []
        self._size = self._nbytes()

    def _nbytes(self) -> int:
        return math.ceil(self.numel() * self.dtype.itemsize)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        self._require_linear()
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))

    @property
    def is_aliased(self) -> bool:
        return self._aliased is not None

    def get_aliased(self) -> "Tensor | None":
        return self._aliased

    def numel(self) -> int:
        return self.shape.numel()

    def aliased(self, shape: Any = None) -> "Tensor":
        """The first of its elements, in another shape. A length that depends on data is otherwise at its bound."""
        view = copy.copy(self)
        view.shape, view._aliased = Shape(self.shape if shape is None else shape), self
        if view._nbytes() > self._size:
            raise ValueError(f"the shape {tuple(view.shape)} has more elements than {tuple(self.shape)}")
        return view

    def _require_linear(self) -> None:
        if self.format != TensorFormat.LINEAR:
            raise ValueError(f"a tensor in {self.format} is no plain array; use its data_ptr")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._size > 0 and not _driver.is_on_device(self.data_ptr):
            raise AttributeError("the tensor is in host memory; use numpy.asarray")
        self._require_linear()
        # PyTorch refuses a tensor that is marked as read-only.
        interface = {"shape": tuple(self.shape), "data": (self.data_ptr, False), "strides": None, "version": 3}
        return interface | {"typestr": np.dtype(nptype(self.dtype)).str, "stream": self._stream or 1}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        self._require_linear()
        if self._size > 0 and not _driver.is_on_device(self.data_ptr):
            memory = Weights(DataType.UINT8, self.data_ptr, self._size).numpy()
        else:
            if not self._staged:
                self._staged.append(np.empty(self._size, np.uint8))
                if self._size > 0:
                    _driver.copy(self._staged[0].ctypes.data, self.data_ptr, self._size, self._stream)
            memory = self._staged[0]
        array = memory[: self._nbytes()].view(nptype(self.dtype)).reshape(self.shape)
        array.flags.writeable = self._is_writable
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def _write_back(self) -> None:
        if self._staged and self._size > 0:
            _driver.copy(self.data_ptr, self._staged[0].ctypes.data, self._size, self._stream)
