"""The table of layers that both versions have: each class's type, and the fields behind its settings."""

import numbers
from typing import Any

from . import _enums as enums
from . import _settings as kind
from ._enums import VERSION_10, DataType, LayerType
from ._settings import Field as _Field
from ._settings import ILayer as ILayer


class _WindowLayer(ILayer):
    stride_nd = kind.lengths(_Field.STRIDE)
    padding_nd = kind.lengths(_Field.PRE_PADDING, _Field.POST_PADDING)
    pre_padding = kind.lengths(_Field.PRE_PADDING)
    post_padding = kind.lengths(_Field.POST_PADDING)
    padding_mode = kind.choice(_Field.MODE, enums.PaddingMode)
    if not VERSION_10:
        stride = kind.two_lengths(_Field.STRIDE)
        padding = kind.two_lengths(_Field.PRE_PADDING, _Field.POST_PADDING)


class _FilterLayer(_WindowLayer):
    kernel_size_nd = kind.lengths(_Field.WINDOW)
    dilation_nd = kind.lengths(_Field.DILATION)
    num_output_maps = kind.integer(_Field.COUNT)
    num_groups = kind.integer(_Field.GROUPS)
    kernel = kind.elements(_Field.KERNEL)
    bias = kind.elements(_Field.BIAS)
    if not VERSION_10:
        kernel_size = kind.two_lengths(_Field.WINDOW)
        dilation = kind.two_lengths(_Field.DILATION)


class IConvolutionLayer(_FilterLayer):
    _TYPE = LayerType.CONVOLUTION


class IDeconvolutionLayer(_FilterLayer):
    _TYPE = LayerType.DECONVOLUTION


class IPoolingLayer(_WindowLayer):
    _TYPE = LayerType.POOLING
    type = kind.choice(_Field.OPERATION, enums.PoolingType)
    window_size_nd = kind.lengths(_Field.WINDOW)
    blend_factor = kind.real(_Field.ALPHA)
    average_count_excludes_padding = kind.flag(_Field.EXCLUDES_OUTSIDE)
    if not VERSION_10:
        window_size = kind.two_lengths(_Field.WINDOW)


class ILRNLayer(ILayer):
    _TYPE = LayerType.LRN
    window_size = kind.integer(_Field.COUNT)
    alpha = kind.real(_Field.ALPHA)
    beta = kind.real(_Field.BETA)
    k = kind.real(_Field.EPSILON)


class IPaddingLayer(ILayer):
    _TYPE = LayerType.PADDING
    pre_padding_nd = kind.lengths(_Field.PRE_PADDING)
    post_padding_nd = kind.lengths(_Field.POST_PADDING)
    if not VERSION_10:
        pre_padding = kind.two_lengths(_Field.PRE_PADDING)
        post_padding = kind.two_lengths(_Field.POST_PADDING)


class IResizeLayer(ILayer):
    _TYPE = LayerType.RESIZE
    shape = kind.lengths(_Field.DIMENSIONS)
    scales = kind.reals(_Field.SCALES)
    resize_mode = kind.choice(_Field.OPERATION, enums.InterpolationMode)
    coordinate_transformation = kind.choice(_Field.MAPPING, enums.ResizeCoordinateTransformation)
    selector_for_single_pixel = kind.choice(_Field.SELECTOR, enums.ResizeSelector)
    nearest_rounding = kind.choice(_Field.ROUNDING, enums.ResizeRoundMode)
    cubic_coeff = kind.real(_Field.ALPHA)
    exclude_outside = kind.flag(_Field.EXCLUDES_OUTSIDE)


class IGridSampleLayer(ILayer):
    _TYPE = LayerType.GRID_SAMPLE
    interpolation_mode = kind.choice(_Field.OPERATION, enums.InterpolationMode)
    align_corners = kind.flag(_Field.ALIGNS_CORNERS)
    sample_mode = kind.choice(_Field.MODE, enums.SampleMode)


class IActivationLayer(ILayer):
    _TYPE = LayerType.ACTIVATION
    type = kind.choice(_Field.OPERATION, enums.ActivationType)
    alpha = kind.real(_Field.ALPHA)
    beta = kind.real(_Field.BETA)


class IParametricReLULayer(ILayer):
    _TYPE = LayerType.PARAMETRIC_RELU


class IUnaryLayer(ILayer):
    _TYPE = LayerType.UNARY
    op = kind.choice(_Field.OPERATION, enums.UnaryOperation)


class IElementWiseLayer(ILayer):
    _TYPE = LayerType.ELEMENTWISE
    op = kind.choice(_Field.OPERATION, enums.ElementWiseOperation)


class ISelectLayer(ILayer):
    _TYPE = LayerType.SELECT


class IScaleLayer(ILayer):
    _TYPE = LayerType.SCALE
    mode = kind.choice(_Field.MODE, enums.ScaleMode)
    shift = kind.elements(_Field.SHIFT)
    scale = kind.elements(_Field.SCALE)
    power = kind.elements(_Field.POWER)
    channel_axis = kind.integer(_Field.AXIS)


class IIdentityLayer(ILayer):
    _TYPE = LayerType.IDENTITY


class ICastLayer(ILayer):
    _TYPE = LayerType.CAST
    to_type = kind.choice(_Field.TYPE, DataType)


class INormalizationLayer(ILayer):
    _TYPE = LayerType.NORMALIZATION
    epsilon = kind.real(_Field.EPSILON)
    axes = kind.integer(_Field.AXES)
    num_groups = kind.integer(_Field.GROUPS)
    compute_precision = kind.choice(_Field.TYPE, DataType)
    if VERSION_10:
        is_v2 = kind.flag(_Field.IS_V2)


class _ScaledLayer(ILayer):
    axis = kind.integer(_Field.AXIS)
    if VERSION_10:
        to_type = kind.choice(_Field.TYPE, DataType)
        block_shape = kind.lengths(_Field.BLOCK_SHAPE)


class IQuantizeLayer(_ScaledLayer):
    _TYPE = LayerType.QUANTIZE


class IDequantizeLayer(_ScaledLayer):
    _TYPE = LayerType.DEQUANTIZE


class IMatrixMultiplyLayer(ILayer):
    _TYPE = LayerType.MATRIX_MULTIPLY
    op0 = kind.choice(_Field.OPERATION, enums.MatrixOperation)
    op1 = kind.choice(_Field.SECOND_OPERATION, enums.MatrixOperation)


class IEinsumLayer(ILayer):
    _TYPE = LayerType.EINSUM
    equation = kind.text(_Field.TEXT)


class IReduceLayer(ILayer):
    _TYPE = LayerType.REDUCE
    op = kind.choice(_Field.OPERATION, enums.ReduceOperation)
    axes = kind.integer(_Field.AXES)
    keep_dims = kind.flag(_Field.KEEPS_DIMENSIONS)


class ISoftMaxLayer(ILayer):
    _TYPE = LayerType.SOFTMAX
    axes = kind.integer(_Field.AXES)


class IRaggedSoftMaxLayer(ILayer):
    _TYPE = LayerType.RAGGED_SOFTMAX


class IConstantLayer(ILayer):
    _TYPE = LayerType.CONSTANT
    shape = kind.lengths(_Field.DIMENSIONS)
    weights = kind.elements(_Field.CONSTANT)


def _fill_number(real: _Field, wide: _Field) -> Any:
    """An integer that a float would round goes to the wide field, which is 0 unless it was set last."""

    def write(layer: Any, value: float) -> None:
        is_wide = VERSION_10 and isinstance(value, numbers.Integral) and abs(int(value)) > 2**53
        layer._set(int(wide if is_wide else real), int(value) if is_wide else float(value))

    return property(lambda layer: layer._integer(wide) or layer._real(real), write)


class IFillLayer(ILayer):
    _TYPE = LayerType.FILL
    shape = kind.lengths(_Field.DIMENSIONS)
    operation = kind.choice(_Field.OPERATION, enums.FillOperation)
    alpha = _fill_number(_Field.ALPHA, _Field.WIDE_ALPHA)
    beta = _fill_number(_Field.BETA, _Field.WIDE_BETA)
    if VERSION_10:
        to_type = kind.choice(_Field.TYPE, DataType)

        def is_alpha_beta_int64(self) -> bool:
            return self._integer(_Field.MODE) != 0


class IShapeLayer(ILayer):
    _TYPE = LayerType.SHAPE


class IConcatenationLayer(ILayer):
    _TYPE = LayerType.CONCATENATION
    axis = kind.integer(_Field.AXIS)


class IShuffleLayer(ILayer):
    _TYPE = LayerType.SHUFFLE
    first_transpose = kind.order(_Field.FIRST_ORDER)
    reshape_dims = kind.lengths(_Field.DIMENSIONS)
    second_transpose = kind.order(_Field.SECOND_ORDER)
    zero_is_placeholder = kind.flag(_Field.ZERO_IS_PLACEHOLDER)


class ISliceLayer(ILayer):
    _TYPE = LayerType.SLICE
    start = kind.lengths(_Field.START)
    shape = kind.lengths(_Field.DIMENSIONS)
    stride = kind.lengths(_Field.STRIDE)
    mode = kind.choice(_Field.MODE, enums.SampleMode)
    if VERSION_10:
        axes = kind.lengths(_Field.SLICED_AXES)


class IGatherLayer(ILayer):
    _TYPE = LayerType.GATHER
    mode = kind.choice(_Field.MODE, enums.GatherMode)
    axis = kind.integer(_Field.AXIS)
    num_elementwise_dims = kind.integer(_Field.COUNT)


class IScatterLayer(ILayer):
    _TYPE = LayerType.SCATTER
    mode = kind.choice(_Field.MODE, enums.ScatterMode)
    axis = kind.integer(_Field.AXIS)


class IOneHotLayer(ILayer):
    _TYPE = LayerType.ONE_HOT
    axis = kind.integer(_Field.AXIS)


class IReverseSequenceLayer(ILayer):
    _TYPE = LayerType.REVERSE_SEQUENCE
    batch_axis = kind.integer(_Field.AXIS)
    sequence_axis = kind.integer(_Field.SECOND_AXIS)


class _IndexingLayer(ILayer):
    if VERSION_10:
        indices_type = kind.choice(_Field.TYPE, DataType)


class ITopKLayer(_IndexingLayer):
    _TYPE = LayerType.TOPK
    op = kind.choice(_Field.OPERATION, enums.TopKOperation)
    k = kind.integer(_Field.COUNT)
    axes = kind.integer(_Field.AXES)


class INonZeroLayer(_IndexingLayer):
    _TYPE = LayerType.NON_ZERO


class INMSLayer(_IndexingLayer):
    _TYPE = LayerType.NMS
    bounding_box_format = kind.choice(_Field.MODE, enums.BoundingBoxFormat)
    topk_box_limit = kind.integer(_Field.COUNT)


class IAssertionLayer(ILayer):
    _TYPE = LayerType.ASSERTION
    message = kind.text(_Field.TEXT)


class IPluginV2Layer(ILayer):
    @property
    def plugin(self) -> Any:
        """The network's own clone."""
        return self._plugin_v2()
