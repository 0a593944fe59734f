"""TensorRT 8.6's Python API for parsing, building and running: `import tensorkiln.tensorrt as trt`."""

import enum
import math
import operator
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _nvinfer
from ._nvidia import prefer_environment as _prefer_environment
from ._nvinfer import *  # noqa: F403
from ._nvinfer import CalibrationAlgoType, DataType, IInt8Calibrator, ILogger, IProfiler
from ._tensorrt_values import Dims, Dims2, Dims3, Dims4, DimsHW, IHostMemory  # noqa: F401

_prefer_environment({"backend": os.environ.get("KILN_BACKEND", "")})

__version__ = _nvinfer.api_version
#: Scripts also spell each name as `trt.tensorrt.NAME`.
tensorrt = sys.modules[__name__]


def _ordering(compare: Callable[[int, int], Any]) -> Callable[[enum.Enum, enum.Enum], Any]:
    return lambda left, right: compare(left.value, right.value) if type(left) is type(right) else NotImplemented


# A member converts to its number, but is none: it is always true, and compares only within its own enum.
for _type in [*vars(_nvinfer).values(), ILogger.Severity]:
    if isinstance(_type, enum.EnumType):
        for _name in ("__int__", "__index__"):
            setattr(_type, _name, lambda member: member.value)
        for _name in ("__lt__", "__le__", "__gt__", "__ge__"):
            setattr(_type, _name, _ordering(getattr(operator, _name)))

float32, float16, bfloat16 = DataType.FLOAT, DataType.HALF, DataType.BF16
int8, uint8, int32, int64, bool = DataType.INT8, DataType.UINT8, DataType.INT32, DataType.INT64, DataType.BOOL

_NUMPY_TYPES = {
    float32: np.float32,
    float16: np.float16,
    int8: np.int8,
    uint8: np.uint8,
    int32: np.int32,
    int64: np.int64,
    bool: np.bool_,
}
_ITEM_SIZES = {dtype: np.dtype(scalar).itemsize for dtype, scalar in _NUMPY_TYPES.items()}
DataType.itemsize = property((_ITEM_SIZES | {bfloat16: 2, DataType.FP8: 1}).__getitem__)
# Its elements are bytes.
IHostMemory.dtype = int8  # type: ignore[attr-defined]


def nptype(dtype: DataType) -> type:
    if dtype not in _NUMPY_TYPES:
        raise TypeError(f"NumPy has no type for {dtype!r}")
    return _NUMPY_TYPES[dtype]


def volume(shape: Iterable[int]) -> int:
    return math.prod(shape)


class Logger(ILogger):
    """Prints to standard error."""

    def __init__(self, min_severity: ILogger.Severity = ILogger.WARNING) -> None:
        super().__init__()
        self.min_severity = min_severity

    def log(self, severity: ILogger.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[TRT] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


class Profiler(IProfiler):
    """Prints each layer's time as it is reported."""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:.6g}ms")


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


def _binding(engine: Any, key: int | str) -> int | str:
    """A binding's name by its number, or its number by its name."""
    if isinstance(key, str):
        return engine.get_binding_index(key)
    return engine.get_binding_name(range(engine.num_bindings)[key])


_nvinfer.ICudaEngine.__getitem__ = _binding
_nvinfer.ICudaEngine.__len__ = lambda engine: engine.num_bindings
_nvinfer.INetworkDefinition.__getitem__ = lambda network, index: network.get_layer(range(network.num_layers)[index])
_nvinfer.INetworkDefinition.__len__ = lambda network: network.num_layers
# With a length, an empty network would be false, and scripts test what they have just made.
_nvinfer.INetworkDefinition.__bool__ = lambda network: True

# Scripts hold these in `with` blocks. An object is freed with its last reference, as any other is.
_HELD = "Builder IBuilderConfig ICudaEngine IExecutionContext ILogger INetworkDefinition OnnxParser Runtime"
for _name in _HELD.split():
    getattr(_nvinfer, _name).__enter__ = lambda self: self
    getattr(_nvinfer, _name).__exit__ = lambda self, *exception: None
