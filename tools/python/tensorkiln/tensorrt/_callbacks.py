"""The classes that scripts derive from, and what the library gives their methods."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _nvinfer
from ._enums import CalibrationAlgoType, DataType, ErrorCodeTRT, Severity, TensorFormat
from ._values import Dims


def _missing(instance: object, method: str) -> NotImplementedError:
    return NotImplementedError(f"{type(instance).__name__} must define {method}")


class ILogger(_nvinfer.BaseLogger):
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Severity, msg: str) -> None:
        raise _missing(self, "log")

    Severity = Severity


class Logger(ILogger):
    """Prints to standard error."""

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        super().__init__()
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if int(severity) <= int(self.min_severity):
            print(f"[TRT] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)

    min_severity = Severity.WARNING


class IProfiler(_nvinfer.BaseProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise _missing(self, "report_layer_time")


class Profiler(IProfiler):
    """Prints each layer's time as it is reported."""

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:.6g}ms")


class IErrorRecorder(_nvinfer.ErrorRecorder):
    """The library calls only `report_error`."""

    MAX_DESC_LENGTH = 127

    def report_error(self, val: ErrorCodeTRT, desc: str) -> bool:
        raise _missing(self, "report_error")

    def num_errors(self) -> int:
        raise _missing(self, "num_errors")

    def get_error_code(self, index: int) -> ErrorCodeTRT:
        raise _missing(self, "get_error_code")

    def get_error_desc(self, index: int) -> str:
        raise _missing(self, "get_error_desc")

    def has_overflowed(self) -> bool:
        raise _missing(self, "has_overflowed")

    def clear(self) -> None:
        raise _missing(self, "clear")


class IInt8Calibrator(_nvinfer.Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        raise _missing(self, "get_algorithm")

    def get_batch_size(self) -> int:
        raise _missing(self, "get_batch_size")

    def get_batch(self, names: list[str]) -> Sequence[int] | None:
        """A device address for each name, or None when the data has run out."""
        raise _missing(self, "get_batch")

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: bytes) -> None:
        pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(_nvinfer.LegacyCalibrator):
    """It also needs `get_quantile` and `get_regression_cutoff`."""

    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.LEGACY_CALIBRATION

    get_batch_size, get_batch = IInt8Calibrator.get_batch_size, IInt8Calibrator.get_batch
    read_calibration_cache = IInt8Calibrator.read_calibration_cache
    write_calibration_cache = IInt8Calibrator.write_calibration_cache


class IGpuAllocator(_nvinfer.GpuAllocator):
    """Define `allocate`, and `deallocate` or `free`. The library calls their asynchronous forms."""

    def allocate(self, size: int, alignment: int, flags: int) -> int | None:
        raise _missing(self, "allocate")

    def reallocate(self, address: int, alignment: int, new_size: int) -> int | None:
        return None

    def free(self, memory: int) -> None:
        raise _missing(self, "deallocate")

    def deallocate(self, memory: int) -> bool:
        self.free(memory)
        return True

    def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> int | None:
        return self.allocate(size, alignment, flags)

    def deallocate_async(self, memory: int, stream: int) -> bool:
        return self.deallocate(memory)


class IOutputAllocator(_nvinfer.OutputAllocator):
    """Define either `reallocate_output` or, in version 10, its asynchronous form."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int | None:
        raise _missing(self, "reallocate_output")

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> int | None:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        raise _missing(self, "notify_shape")


@dataclass
class IAlgorithmIOInfo:
    tensor_format: TensorFormat = TensorFormat.LINEAR
    dtype: DataType = DataType.FLOAT
    strides: Sequence[int] = ()
    vectorized_dim: int = -1
    components_per_element: int = -1


@dataclass(frozen=True)
class IAlgorithmVariant:
    implementation: int = 0
    tactic: int = 0


@dataclass
class IAlgorithmContext:
    """One step of the engine. Indices count its inputs, and then its outputs."""

    name: str = ""
    num_inputs: int = 0
    num_outputs: int = 0
    _shapes: Sequence[list[Dims]] = ()

    def get_shape(self, index: int) -> list[Dims]:
        """The smallest, the tuned and the largest."""
        return self._shapes[index]


@dataclass
class IAlgorithm:
    algorithm_variant: IAlgorithmVariant = IAlgorithmVariant()
    timing_msec: float = 0
    workspace_size: int = 0
    _tensors: Sequence[IAlgorithmIOInfo] = ()

    def get_algorithm_io_info(self, index: int) -> IAlgorithmIOInfo:
        return self._tensors[index]


class IAlgorithmSelector(_nvinfer.AlgorithmSelector):
    def select_algorithms(self, context: IAlgorithmContext, choices: list[IAlgorithm]) -> Sequence[int]:
        """The indices of the choices that may be taken. An empty list allows all."""
        raise _missing(self, "select_algorithms")

    def report_algorithms(self, contexts: list[IAlgorithmContext], choices: list[IAlgorithm]) -> None:
        raise _missing(self, "report_algorithms")
