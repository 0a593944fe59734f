"""The enums, with the numbers of the headers. Those that one version lacks are missing here too, as scripts ask."""

import enum
import functools
from typing import Self

from . import _nvinfer

VERSION_10: bool = _nvinfer.version[0] >= 10


class _EnumType(enum.EnumType):
    def __dir__(cls) -> list[str]:
        """With aliases and properties."""
        return sorted({*super().__dir__(), *cls.__members__, *vars(cls)})


@functools.total_ordering
class _Enum(enum.Enum, metaclass=_EnumType):
    """A member converts to its number, but is none: it is always true, and compares only within its own enum."""

    def __index__(self) -> int:
        return self._value_

    def __lt__(self, other: Self) -> bool:
        return self._value_ < other._value_ if type(other) is type(self) else NotImplemented

    __int__ = __index__
    __repr__ = enum.Enum.__str__


def _moved(first: int, end: int, by: int) -> range:
    """Numbers of version 10, which in 8.6 are so much higher."""
    return range(first, end) if VERSION_10 else range(first + by, end + by)


class DataType(_Enum):
    FLOAT, HALF, INT8, INT32, BOOL, UINT8, FP8, BF16, INT64 = range(9)
    if VERSION_10:
        INT4, FP4, E8M0 = range(9, 12)

    @property
    def itemsize(self) -> float:
        return (4, 2, 1, 4, 1, 1, 1, 2, 8, 0.5, 0.5, 1)[self]


class ActivationType(_Enum):
    RELU, SIGMOID, TANH, LEAKY_RELU, ELU, SELU, SOFTSIGN, SOFTPLUS, CLIP, HARD_SIGMOID, SCALED_TANH = range(11)
    THRESHOLDED_RELU = 11
    if VERSION_10:
        GELU_ERF, GELU_TANH = range(12, 14)


class AllocatorFlag(_Enum):
    RESIZABLE = 0


class BoundingBoxFormat(_Enum):
    CORNER_PAIRS, CENTER_SIZES = range(2)


class BuilderFlag(_Enum):
    FP16, INT8, DEBUG, GPU_FALLBACK = range(4)
    REFIT, DISABLE_TIMING_CACHE, TF32, SPARSE_WEIGHTS, SAFETY_SCOPE, OBEY_PRECISION_CONSTRAINTS = _moved(4, 10, by=1)
    PREFER_PRECISION_CONSTRAINTS, DIRECT_IO, REJECT_EMPTY_ALGORITHMS = _moved(10, 13, by=1)
    VERSION_COMPATIBLE, EXCLUDE_LEAN_RUNTIME, FP8 = _moved(13, 16, by=2)
    BF16 = 17 if VERSION_10 else 18
    if VERSION_10:
        ERROR_ON_TIMING_CACHE_MISS = 16
        DISABLE_COMPILATION_CACHE, STRIP_PLAN, REFIT_IDENTICAL, WEIGHT_STREAMING, INT4, REFIT_INDIVIDUAL = range(18, 24)
        STRICT_NANS, MONITOR_MEMORY, FP4, EDITABLE_TIMING_CACHE, DISTRIBUTIVE_INDEPENDENCE = range(24, 29)
        WEIGHTLESS = STRIP_PLAN
    else:
        STRICT_TYPES, ENABLE_TACTIC_HEURISTIC = 4, 14


class CalibrationAlgoType(_Enum):
    LEGACY_CALIBRATION, ENTROPY_CALIBRATION, ENTROPY_CALIBRATION_2, MINMAX_CALIBRATION = range(4)


class DeviceType(_Enum):
    GPU, DLA = range(2)


class ElementWiseOperation(_Enum):
    SUM, PROD, MAX, MIN, SUB, DIV, POW, FLOOR_DIV, AND, OR, XOR, EQUAL, GREATER, LESS = range(14)


class EngineCapability(_Enum):
    STANDARD, SAFETY, DLA_STANDALONE = range(3)
    if not VERSION_10:
        DEFAULT, SAFE_GPU, SAFE_DLA = range(3)


class ErrorCode(_Enum):
    SUCCESS, INTERNAL_ERROR, MEM_ALLOC_FAILED, MODEL_DESERIALIZE_FAILED, INVALID_VALUE, INVALID_GRAPH = range(6)
    INVALID_NODE, UNSUPPORTED_GRAPH, UNSUPPORTED_NODE = range(6, 9)
    if VERSION_10:
        UNSUPPORTED_NODE_ATTR, UNSUPPORTED_NODE_INPUT, UNSUPPORTED_NODE_DATATYPE = range(9, 12)
        UNSUPPORTED_NODE_DYNAMIC, UNSUPPORTED_NODE_SHAPE, REFIT_FAILED = range(12, 15)


class ErrorCodeTRT(_Enum):
    SUCCESS, UNSPECIFIED_ERROR, INTERNAL_ERROR, INVALID_ARGUMENT, INVALID_CONFIG, FAILED_ALLOCATION = range(6)
    FAILED_INITIALIZATION, FAILED_EXECUTION, FAILED_COMPUTATION, INVALID_STATE, UNSUPPORTED_STATE = range(6, 11)


class FillOperation(_Enum):
    LINSPACE, RANDOM_UNIFORM, RANDOM_NORMAL = range(3)


class GatherMode(_Enum):
    DEFAULT, ELEMENT, ND = range(3)


class HardwareCompatibilityLevel(_Enum):
    NONE, AMPERE_PLUS = range(2)
    if VERSION_10:
        SAME_COMPUTE_CAPABILITY = 2


class InterpolationMode(_Enum):
    NEAREST, LINEAR, CUBIC = range(3)


class LayerInformationFormat(_Enum):
    ONELINE, JSON = range(2)


class LayerType(_Enum):
    CONVOLUTION = 0
    ACTIVATION, POOLING, LRN, SCALE, SOFTMAX, DECONVOLUTION, CONCATENATION, ELEMENTWISE, PLUGIN, UNARY = range(2, 12)
    PADDING, SHUFFLE, REDUCE, TOPK, GATHER, MATRIX_MULTIPLY, RAGGED_SOFTMAX, CONSTANT = range(12, 20)
    if not VERSION_10:
        FULLY_CONNECTED, RNN_V2 = 1, 20
    IDENTITY, PLUGIN_V2, SLICE, SHAPE, PARAMETRIC_RELU, RESIZE, TRIP_LIMIT, RECURRENCE = _moved(20, 28, by=1)
    ITERATOR, LOOP_OUTPUT, SELECT, FILL, QUANTIZE, DEQUANTIZE, CONDITION, CONDITIONAL_INPUT = _moved(28, 36, by=1)
    CONDITIONAL_OUTPUT, SCATTER, EINSUM, ASSERTION, ONE_HOT, NON_ZERO, GRID_SAMPLE, NMS = _moved(36, 44, by=1)
    REVERSE_SEQUENCE, NORMALIZATION = _moved(44, 46, by=1)
    CAST = 1 if VERSION_10 else 47
    if VERSION_10:
        PLUGIN_V3, SQUEEZE, UNSQUEEZE, CUMULATIVE, DYNAMIC_QUANTIZE, ATTENTION_INPUT, ATTENTION_OUTPUT = range(46, 53)
        ROTARY_EMBEDDING, KV_CACHE_UPDATE, MOE, DIST_COLLECTIVE = range(53, 57)


class LoopOutput(_Enum):
    LAST_VALUE, CONCATENATE, REVERSE = range(3)


class MatrixOperation(_Enum):
    NONE, TRANSPOSE, VECTOR = range(3)


class MemoryPoolType(_Enum):
    WORKSPACE, DLA_MANAGED_SRAM, DLA_LOCAL_DRAM, DLA_GLOBAL_DRAM, TACTIC_DRAM = range(5)
    if VERSION_10:
        TACTIC_SHARED_MEMORY = 5


class NetworkDefinitionCreationFlag(_Enum):
    EXPLICIT_BATCH = 0
    if VERSION_10:
        STRONGLY_TYPED, PREFER_JIT_PYTHON_PLUGINS, PREFER_AOT_PYTHON_PLUGINS = range(1, 4)
    else:
        EXPLICIT_PRECISION = 1


class OnnxParserFlag(_Enum):
    NATIVE_INSTANCENORM = 0
    if VERSION_10:
        ENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA, REPORT_CAPABILITY_DLA, ENABLE_PLUGIN_OVERRIDE = range(1, 4)
        ADJUST_FOR_DLA = 4
    else:
        KEEP_INT64 = 1


class PaddingMode(_Enum):
    EXPLICIT_ROUND_DOWN, EXPLICIT_ROUND_UP, SAME_UPPER, SAME_LOWER = range(4)
    if not VERSION_10:
        CAFFE_ROUND_DOWN, CAFFE_ROUND_UP = range(4, 6)


class PluginFieldType(_Enum):
    FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, CHAR, DIMS, UNKNOWN = range(9)
    if VERSION_10:
        BF16, INT64, FP8, INT4, FP4 = range(9, 14)


class PoolingType(_Enum):
    MAX, AVERAGE, MAX_AVERAGE_BLEND = range(3)


class PreviewFeature(_Enum):
    PROFILE_SHARING_0806 = 0 if VERSION_10 else 2
    if VERSION_10:
        ALIASED_PLUGIN_IO_10_03, RUNTIME_ACTIVATION_RESIZE_10_10, MULTIDEVICE_RUNTIME_10_16 = range(1, 4)
    else:
        FASTER_DYNAMIC_SHAPES_0805, DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = range(2)


class ProfilingVerbosity(_Enum):
    LAYER_NAMES_ONLY, NONE, DETAILED = range(3)
    if not VERSION_10:
        DEFAULT, VERBOSE = 0, 2


class QuantizationFlag(_Enum):
    CALIBRATE_BEFORE_FUSION = 0


class ReduceOperation(_Enum):
    SUM, PROD, MAX, MIN, AVG = range(5)
    if VERSION_10:
        NONE = 5


class ResizeCoordinateTransformation(_Enum):
    ALIGN_CORNERS, ASYMMETRIC, HALF_PIXEL = range(3)


class ResizeRoundMode(_Enum):
    HALF_UP, HALF_DOWN, FLOOR, CEIL = range(4)


class ResizeSelector(_Enum):
    FORMULA, UPPER = range(2)


class SampleMode(_Enum):
    STRICT_BOUNDS, WRAP, CLAMP, FILL, REFLECT = range(5)
    if not VERSION_10:
        DEFAULT = 0


class ScaleMode(_Enum):
    UNIFORM, CHANNEL, ELEMENTWISE = range(3)


class ScatterMode(_Enum):
    ELEMENT, ND = range(2)


class Severity(_Enum):
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = range(5)


class TacticSource(_Enum):
    CUBLAS, CUBLAS_LT, CUDNN, EDGE_MASK_CONVOLUTIONS, JIT_CONVOLUTIONS = range(5)


class TempfileControlFlag(_Enum):
    ALLOW_IN_MEMORY_FILES, ALLOW_TEMPORARY_FILES = range(2)


class TensorFormat(_Enum):
    LINEAR, CHW2, HWC8, CHW4, CHW16, CHW32, DHWC8, CDHW32, HWC, DLA_LINEAR, DLA_HWC4, HWC16, DHWC = range(13)


class TensorIOMode(_Enum):
    NONE, INPUT, OUTPUT = range(3)


class TensorLocation(_Enum):
    DEVICE, HOST = range(2)


class TopKOperation(_Enum):
    MAX, MIN = range(2)


class TripLimit(_Enum):
    COUNT, WHILE = range(2)


class UnaryOperation(_Enum):
    EXP, LOG, SQRT, RECIP, ABS, NEG, SIN, COS, TAN, SINH, COSH, ASIN, ACOS, ATAN, ASINH, ACOSH, ATANH, CEIL = range(18)
    FLOOR, ERF, NOT, SIGN, ROUND, ISINF = range(18, 24)
    if VERSION_10:
        ISNAN = 24


class WeightsRole(_Enum):
    KERNEL, BIAS, SHIFT, SCALE, CONSTANT, ANY = range(6)


if VERSION_10:

    class APILanguage(_Enum):
        CPP, PYTHON = range(2)

    class AttentionIOForm(_Enum):
        PADDED_BHND, PACKED_NHD = range(2)

    class AttentionNormalizationOp(_Enum):
        NONE, SOFTMAX = range(2)

    class CausalMaskKind(_Enum):
        NONE, UPPER_LEFT, LOWER_RIGHT = range(3)

    class CollectiveOperation(_Enum):
        ALL_REDUCE, ALL_GATHER, BROADCAST, REDUCE, REDUCE_SCATTER, ALL_TO_ALL, GATHER, SCATTER = range(8)

    class CumulativeOperation(_Enum):
        SUM = 0

    class DimensionOperation(_Enum):
        SUM, PROD, MAX, MIN, SUB, EQUAL, LESS, FLOOR_DIV, CEIL_DIV = range(9)

    class EngineStat(_Enum):
        TOTAL_WEIGHTS_SIZE, STRIPPED_WEIGHTS_SIZE = range(2)

    class ExecutionContextAllocationStrategy(_Enum):
        STATIC, ON_PROFILE_CHANGE, USER_MANAGED = range(3)

    class KVCacheMode(_Enum):
        LINEAR = 0

    class MoEActType(_Enum):
        NONE, SILU = range(2)

    class PluginArgDataType(_Enum):
        INT8, INT16, INT32 = range(3)

    class PluginArgType(_Enum):
        INT = 0

    class PluginCapabilityType(_Enum):
        CORE, BUILD, RUNTIME = range(3)

    class QuickPluginCreationRequest(_Enum):
        UNKNOWN, PREFER_JIT, PREFER_AOT, STRICT_JIT, STRICT_AOT = range(5)

    class RuntimePlatform(_Enum):
        SAME_AS_BUILD, WINDOWS_AMD64 = range(2)

    class SeekPosition(_Enum):
        SET, CUR, END = range(3)

    class SerializationFlag(_Enum):
        EXCLUDE_WEIGHTS, EXCLUDE_LEAN_RUNTIME, INCLUDE_REFIT = range(3)

    class TensorRTPhase(_Enum):
        BUILD, RUNTIME = range(2)

    class TilingOptimizationLevel(_Enum):
        NONE, FAST, MODERATE, FULL = range(4)

    class PluginCreatorVersion(_Enum):
        V1, V1_PYTHON = 0, 64

else:

    class RNNDirection(_Enum):
        UNIDIRECTION, BIDIRECTION = range(2)

    class RNNGateType(_Enum):
        INPUT, OUTPUT, FORGET, UPDATE, RESET, CELL, HIDDEN = range(7)

    class RNNInputMode(_Enum):
        LINEAR, SKIP = range(2)

    class RNNOperation(_Enum):
        RELU, TANH, LSTM, GRU = range(4)

    class UffInputOrder(_Enum):
        NCHW, NHWC, NC = range(3)

    ResizeMode, SliceMode = InterpolationMode, SampleMode
