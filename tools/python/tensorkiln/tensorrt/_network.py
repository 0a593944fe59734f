"""What the networks of both versions share. An add method that fails reports why to the logger, and gives None."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from . import _enums as enums
from . import _layers as layers
from . import _nvinfer
from ._constructs import IIfConditional, ILoop
from ._enums import DataType
from ._nvinfer import ITensor
from ._settings import ILayer
from ._values import Weights, _as_weights

L = TypeVar("L", bound=ILayer)
Lengths = Sequence[int]


class Network(_nvinfer.Network):
    @functools.cached_property
    def _borrowed(self) -> list[object]:
        """The library reads these until the build ends."""
        return []

    def _hold(self, value: Any) -> Any:
        if isinstance(value, Weights):
            self._borrowed.append(value)
        return value

    def _layer_as(self, kind: type[L], index: int) -> Any:
        layer = self._layer(index, kind)
        if layer is not None:
            layer._network = self
        return layer

    def _newest(self, kind: type[L], is_added: bool) -> Any:
        return self._layer_as(kind, self.num_layers - 1) if is_added else None

    def _add(self, kind: type[L], /, *inputs: ITensor, **settings: Any) -> L:
        """`settings` have the names of the class's own. None leaves a later version's setting out."""
        fields = {}
        for name, value in settings.items():
            if value is not None:
                setting = getattr(kind, name)
                fields[int(setting.fields[0])] = self._hold(setting.convert(value))
        return self._newest(kind, self._add_layer(kind._TYPE, inputs, fields))

    def get_layer(self, index: int) -> ILayer:
        return self._layer_as(ILayer, index)

    def __getitem__(self, index: int) -> ILayer:
        return self.get_layer(range(self.num_layers)[index])

    def __len__(self) -> int:
        return self.num_layers

    def __bool__(self) -> bool:
        """With a length, an empty network would be false, and scripts test what they have just made."""
        return True

    def set_weights_name(self, weights: Any, name: str) -> bool:
        return self._set_weights_name(_as_weights(weights), name)

    def add_convolution_nd(
        self, input: ITensor, num_output_maps: int, kernel_shape: Lengths, kernel: Any, bias: Any = None
    ) -> layers.IConvolutionLayer:
        return self._add_filter(layers.IConvolutionLayer, input, num_output_maps, kernel_shape, kernel, bias)

    def add_deconvolution_nd(
        self, input: ITensor, num_output_maps: int, kernel_shape: Lengths, kernel: Any, bias: Any = None
    ) -> layers.IDeconvolutionLayer:
        return self._add_filter(layers.IDeconvolutionLayer, input, num_output_maps, kernel_shape, kernel, bias)

    def _add_filter(self, kind: type[L], input: ITensor, maps: int, window: Lengths, kernel: Any, bias: Any) -> L:
        return self._add(kind, input, num_output_maps=maps, kernel_size_nd=window, kernel=kernel, bias=bias)

    def add_pooling_nd(self, input: ITensor, type: enums.PoolingType, window_size: Lengths) -> layers.IPoolingLayer:
        return self._add(layers.IPoolingLayer, input, type=type, window_size_nd=window_size)

    def add_lrn(self, input: ITensor, window: int, alpha: float, beta: float, k: float) -> layers.ILRNLayer:
        return self._add(layers.ILRNLayer, input, window_size=window, alpha=alpha, beta=beta, k=k)

    def add_padding_nd(self, input: ITensor, pre_padding: Lengths, post_padding: Lengths) -> layers.IPaddingLayer:
        return self._add(layers.IPaddingLayer, input, pre_padding_nd=pre_padding, post_padding_nd=post_padding)

    def add_resize(self, input: ITensor) -> layers.IResizeLayer:
        return self._add(layers.IResizeLayer, input)

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> layers.IGridSampleLayer:
        return self._add(layers.IGridSampleLayer, input, grid)

    def add_activation(self, input: ITensor, type: enums.ActivationType) -> layers.IActivationLayer:
        return self._add(layers.IActivationLayer, input, type=type)

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> layers.IParametricReLULayer:
        return self._add(layers.IParametricReLULayer, input, slopes)

    def add_unary(self, input: ITensor, op: enums.UnaryOperation) -> layers.IUnaryLayer:
        return self._add(layers.IUnaryLayer, input, op=op)

    def add_elementwise(
        self, input1: ITensor, input2: ITensor, op: enums.ElementWiseOperation
    ) -> layers.IElementWiseLayer:
        return self._add(layers.IElementWiseLayer, input1, input2, op=op)

    def add_select(self, condition: ITensor, then_input: ITensor, else_input: ITensor) -> layers.ISelectLayer:
        return self._add(layers.ISelectLayer, condition, then_input, else_input)

    def add_scale_nd(
        self,
        input: ITensor,
        mode: enums.ScaleMode,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int | None = None,
    ) -> layers.IScaleLayer:
        return self._add(
            layers.IScaleLayer, input, mode=mode, shift=shift, scale=scale, power=power, channel_axis=channel_axis
        )

    add_scale = add_scale_nd

    def add_identity(self, input: ITensor) -> layers.IIdentityLayer:
        return self._add(layers.IIdentityLayer, input)

    def add_cast(self, input: ITensor, to_type: DataType) -> layers.ICastLayer:
        return self._add(layers.ICastLayer, input, to_type=to_type)

    def add_normalization(
        self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int
    ) -> layers.INormalizationLayer:
        return self._add(layers.INormalizationLayer, input, scale, bias, axes=axesMask)

    def add_quantize(
        self, input: ITensor, scale: ITensor, output_type: DataType | None = None
    ) -> layers.IQuantizeLayer:
        return self._add(layers.IQuantizeLayer, input, scale, to_type=output_type)

    def add_dequantize(
        self, input: ITensor, scale: ITensor, output_type: DataType | None = None
    ) -> layers.IDequantizeLayer:
        return self._add(layers.IDequantizeLayer, input, scale, to_type=output_type)

    def add_matrix_multiply(
        self, input0: ITensor, op0: enums.MatrixOperation, input1: ITensor, op1: enums.MatrixOperation
    ) -> layers.IMatrixMultiplyLayer:
        return self._add(layers.IMatrixMultiplyLayer, input0, input1, op0=op0, op1=op1)

    def add_einsum(self, inputs: Iterable[ITensor], equation: str) -> layers.IEinsumLayer:
        return self._add(layers.IEinsumLayer, *inputs, equation=equation)

    def add_reduce(self, input: ITensor, op: enums.ReduceOperation, axes: int, keep_dims: bool) -> layers.IReduceLayer:
        return self._add(layers.IReduceLayer, input, op=op, axes=axes, keep_dims=keep_dims)

    def add_softmax(self, input: ITensor) -> layers.ISoftMaxLayer:
        return self._add(layers.ISoftMaxLayer, input)

    def add_ragged_softmax(self, input: ITensor, bounds: ITensor) -> layers.IRaggedSoftMaxLayer:
        return self._add(layers.IRaggedSoftMaxLayer, input, bounds)

    def add_constant(self, shape: Lengths, weights: Any) -> layers.IConstantLayer:
        return self._add(layers.IConstantLayer, shape=shape, weights=weights)

    def add_fill(
        self, shape: Lengths, op: enums.FillOperation, output_type: DataType | None = None
    ) -> layers.IFillLayer:
        return self._add(layers.IFillLayer, shape=shape, operation=op, to_type=output_type)

    def add_shape(self, input: ITensor) -> layers.IShapeLayer:
        return self._add(layers.IShapeLayer, input)

    def add_concatenation(self, inputs: Iterable[ITensor]) -> layers.IConcatenationLayer:
        return self._add(layers.IConcatenationLayer, *inputs)

    def add_shuffle(self, input: ITensor) -> layers.IShuffleLayer:
        return self._add(layers.IShuffleLayer, input)

    def add_slice(self, input: ITensor, start: Lengths, shape: Lengths, stride: Lengths) -> layers.ISliceLayer:
        return self._add(layers.ISliceLayer, input, start=start, shape=shape, stride=stride)

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> layers.IGatherLayer:
        return self._add(layers.IGatherLayer, input, indices, axis=axis)

    def add_gather_v2(self, input: ITensor, indices: ITensor, mode: enums.GatherMode) -> layers.IGatherLayer:
        return self._add(layers.IGatherLayer, input, indices, mode=mode)

    def add_scatter(
        self, data: ITensor, indices: ITensor, updates: ITensor, mode: enums.ScatterMode
    ) -> layers.IScatterLayer:
        return self._add(layers.IScatterLayer, data, indices, updates, mode=mode)

    def add_one_hot(self, indices: ITensor, values: ITensor, depth: ITensor, axis: int) -> layers.IOneHotLayer:
        return self._add(layers.IOneHotLayer, indices, values, depth, axis=axis)

    def add_reverse_sequence(self, input: ITensor, sequence_lens: ITensor) -> layers.IReverseSequenceLayer:
        return self._add(layers.IReverseSequenceLayer, input, sequence_lens)

    def add_topk(
        self, input: ITensor, op: enums.TopKOperation, k: int, axes: int, indices_type: DataType | None = None
    ) -> layers.ITopKLayer:
        return self._add(layers.ITopKLayer, input, op=op, k=k, axes=axes, indices_type=indices_type)

    def add_non_zero(self, input: ITensor, indices_type: DataType | None = None) -> layers.INonZeroLayer:
        return self._add(layers.INonZeroLayer, input, indices_type=indices_type)

    def add_nms(
        self, boxes: ITensor, scores: ITensor, max_output_boxes_per_class: ITensor, indices_type: DataType | None = None
    ) -> layers.INMSLayer:
        return self._add(layers.INMSLayer, boxes, scores, max_output_boxes_per_class, indices_type=indices_type)

    def add_assertion(self, condition: ITensor, message: str) -> layers.IAssertionLayer:
        return self._add(layers.IAssertionLayer, condition, message=message)

    def add_plugin_v2(self, inputs: Iterable[ITensor], plugin: Any) -> layers.IPluginV2Layer:
        self._borrowed.append(plugin)
        return self._newest(layers.IPluginV2Layer, self._add_plugin_v2(list(inputs), plugin))

    def add_loop(self) -> ILoop:
        return ILoop(self, self._add_loop())

    def add_if_conditional(self) -> IIfConditional:
        return IIfConditional(self, self._add_conditional())
