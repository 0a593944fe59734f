"""The layers and the services that came with version 10."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from . import _enums as enums
from . import _nvinfer
from . import _settings as kind
from ._callbacks import IGpuAllocator, _missing
from ._enums import DataType, LayerType, NetworkDefinitionCreationFlag, QuickPluginCreationRequest
from ._layers import INormalizationLayer
from ._network import Network as _Network
from ._nvinfer import ITensor
from ._plugins import _CompiledPluginV3
from ._settings import Field as _Field
from ._settings import ILayer
from ._values import Dims

int4, fp4, e8m0 = DataType.INT4, DataType.FP4, DataType.E8M0


class IPluginV3Layer(ILayer):
    @property
    def plugin(self) -> Any:
        """The network's own clone."""
        found = self._plugin_v3()
        return _CompiledPluginV3(found) if isinstance(found, _nvinfer.CompiledV3) else found


class ISqueezeLayer(ILayer):
    _TYPE = LayerType.SQUEEZE


class IUnsqueezeLayer(ILayer):
    _TYPE = LayerType.UNSQUEEZE


class ICumulativeLayer(ILayer):
    _TYPE = LayerType.CUMULATIVE
    op = kind.choice(_Field.OPERATION, enums.CumulativeOperation)
    exclusive = kind.flag(_Field.EXCLUSIVE)
    reverse = kind.flag(_Field.REVERSE)


class IDynamicQuantizeLayer(ILayer):
    _TYPE = LayerType.DYNAMIC_QUANTIZE
    axis = kind.integer(_Field.AXIS)
    block_size = kind.integer(_Field.COUNT)
    block_shape = kind.lengths(_Field.BLOCK_SHAPE)
    to_type = kind.choice(_Field.TYPE, DataType)
    scale_type = kind.choice(_Field.SECOND_TYPE, DataType)


class IRotaryEmbeddingLayer(ILayer):
    _TYPE = LayerType.ROTARY_EMBEDDING
    interleaved = kind.flag(_Field.INTERLEAVED)
    rotary_embedding_dim = kind.integer(_Field.COUNT)


class IKVCacheUpdateLayer(ILayer):
    _TYPE = LayerType.KV_CACHE_UPDATE
    cache_mode = kind.choice(_Field.MODE, enums.KVCacheMode)
    update_form = kind.choice(_Field.KEY_FORM, enums.AttentionIOForm)
    update_lengths = kind.optional_input(3)


class IAttention(ILayer):
    """In Kiln one layer is the whole attention, and this is a view of it."""

    _TYPE = LayerType.ATTENTION_INPUT
    norm_op = kind.choice(_Field.OPERATION, enums.AttentionNormalizationOp)
    causal = kind.flag(_Field.CAUSALITY)
    causal_kind = kind.choice(_Field.CAUSALITY, enums.CausalMaskKind)
    decomposable = kind.flag(_Field.DECOMPOSABLE)
    normalization_quantize_to_type = kind.choice(_Field.TYPE, DataType)
    query_form = kind.choice(_Field.QUERY_FORM, enums.AttentionIOForm)
    key_value_form = kind.choice(_Field.KEY_FORM, enums.AttentionIOForm)
    mask = kind.optional_input(3)
    normalization_quantize_scale = kind.optional_input(4)
    query_lengths = kind.optional_input(5)
    key_value_lengths = kind.optional_input(6)


class IAttentionBoundaryLayer(ILayer):
    @property
    def attention(self) -> IAttention:
        return self._network._layer_as(IAttention, list(self._network).index(self))


class IAttentionInputLayer(IAttentionBoundaryLayer):
    pass


class IAttentionOutputLayer(IAttentionBoundaryLayer):
    pass


class IMoELayer(ILayer):
    """A network refuses to add it, and the next one."""

    _TYPE = LayerType.MOE
    activation_type = kind.choice(_Field.OPERATION, enums.MoEActType)
    quantization_to_type = kind.choice(_Field.TYPE, DataType)
    quantization_block_shape = kind.lengths(_Field.BLOCK_SHAPE)
    dyn_q_output_scale_type = kind.choice(_Field.SECOND_TYPE, DataType)
    swiglu_param_limit = kind.real(_Field.LIMIT)
    swiglu_param_alpha = kind.real(_Field.ALPHA)
    swiglu_param_beta = kind.real(_Field.BETA)

    def _refuse(self, *arguments: Any, **named: Any) -> None:
        raise NotImplementedError("Kiln has no MoE layer")

    set_gated_weights = set_gated_biases = set_swiglu_params = _refuse
    set_quantization_static = set_quantization_dynamic_dbl_q = _refuse


class IDistCollectiveLayer(ILayer):
    _TYPE = LayerType.DIST_COLLECTIVE


class INetworkDefinition(_Network):
    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return self.flags >> int(flag) & 1 != 0

    def add_plugin_v3(self, inputs: Iterable[ITensor], shape_inputs: Iterable[ITensor], plugin: Any) -> IPluginV3Layer:
        self._borrowed.append(plugin)
        native = plugin._native if isinstance(plugin, _CompiledPluginV3) else plugin
        return self._newest(IPluginV3Layer, self._add_plugin_v3(list(inputs), list(shape_inputs), native))

    def add_plugin(self, func: Callable[..., Any] | tuple[Any, Any, Any], aot: bool | None = None) -> IPluginV3Layer:
        """Takes what `tensorrt.plugin.op` gives, or the arguments of `add_plugin_v3`."""
        if not callable(func):
            return self.add_plugin_v3(*func)
        if aot is not None:
            request = QuickPluginCreationRequest.STRICT_AOT if aot else QuickPluginCreationRequest.STRICT_JIT
        elif self.get_flag(NetworkDefinitionCreationFlag.PREFER_AOT_PYTHON_PLUGINS):
            request = QuickPluginCreationRequest.PREFER_AOT
        else:
            request = QuickPluginCreationRequest.PREFER_JIT
        return self.add_plugin_v3(*func(request))

    def add_normalization_v2(self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int) -> INormalizationLayer:
        return self._add(INormalizationLayer, input, scale, bias, axes=axesMask, is_v2=True)

    def add_squeeze(self, input: ITensor, axes: ITensor) -> ISqueezeLayer:
        return self._add(ISqueezeLayer, input, axes)

    def add_unsqueeze(self, input: ITensor, axes: ITensor) -> IUnsqueezeLayer:
        return self._add(IUnsqueezeLayer, input, axes)

    def add_cumulative(
        self, input: ITensor, axis: ITensor, op: enums.CumulativeOperation, exclusive: bool, reverse: bool
    ) -> ICumulativeLayer:
        return self._add(ICumulativeLayer, input, axis, op=op, exclusive=exclusive, reverse=reverse)

    def add_dynamic_quantize(
        self, input: ITensor, axis: int, block_size: int, output_type: DataType, scale_type: DataType
    ) -> IDynamicQuantizeLayer:
        return self._add(
            IDynamicQuantizeLayer, input, axis=axis, block_size=block_size, to_type=output_type, scale_type=scale_type
        )

    def add_dynamic_quantize_v2(
        self, input: ITensor, block_shape: Sequence[int], output_type: DataType, scale_type: DataType
    ) -> IDynamicQuantizeLayer:
        return self._add(
            IDynamicQuantizeLayer, input, block_shape=block_shape, to_type=output_type, scale_type=scale_type
        )

    def add_attention(
        self, query: ITensor, key: ITensor, value: ITensor, norm_op: enums.AttentionNormalizationOp, causal: bool
    ) -> IAttention:
        return self._add(IAttention, query, key, value, norm_op=norm_op, causal=causal)

    def add_attention_v2(
        self,
        query: ITensor,
        key: ITensor,
        value: ITensor,
        norm_op: enums.AttentionNormalizationOp,
        causal_kind: enums.CausalMaskKind,
    ) -> IAttention:
        return self._add(IAttention, query, key, value, norm_op=norm_op, causal_kind=causal_kind)

    def add_rotary_embedding(
        self, input: ITensor, cos_cache: ITensor, sin_cache: ITensor, interleaved: bool, rotary_embedding_dim: int
    ) -> IRotaryEmbeddingLayer:
        settings = {"interleaved": interleaved, "rotary_embedding_dim": rotary_embedding_dim}
        return self._add(IRotaryEmbeddingLayer, input, cos_cache, sin_cache, **settings)

    def add_kv_cache_update(
        self, cache: ITensor, update: ITensor, write_indices: ITensor, cache_mode: enums.KVCacheMode
    ) -> IKVCacheUpdateLayer:
        return self._add(IKVCacheUpdateLayer, cache, update, write_indices, cache_mode=cache_mode)

    def add_moe(
        self, hidden_states: ITensor, selected_experts_for_tokens: ITensor, scores_for_selected_experts: ITensor
    ) -> IMoELayer:
        return self._add(IMoELayer, hidden_states, selected_experts_for_tokens, scores_for_selected_experts)

    def add_dist_collective(
        self, input: ITensor, dist_collective_op: Any, reduce_op: Any, root: int, groups: Any
    ) -> IDistCollectiveLayer:
        return self._add(IDistCollectiveLayer, input)


class IGpuAsyncAllocator(IGpuAllocator):
    def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> int | None:
        raise _missing(self, "allocate_async")

    def deallocate_async(self, memory: int, stream: int) -> bool:
        raise _missing(self, "deallocate_async")

    def allocate(self, size: int, alignment: int, flags: int) -> int | None:
        return self.allocate_async(size, alignment, flags, 0)

    def deallocate(self, memory: int) -> bool:
        return self.deallocate_async(memory, 0)


class IProgressMonitor(_nvinfer.ProgressMonitor):
    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        raise _missing(self, "phase_start")

    def step_complete(self, phase_name: str, step: int) -> bool:
        """False cancels the build."""
        raise _missing(self, "step_complete")

    def phase_finish(self, phase_name: str) -> None:
        raise _missing(self, "phase_finish")


class IDebugListener(_nvinfer.DebugListener):
    def process_debug_tensor(
        self, addr: int, location: enums.TensorLocation, type: DataType, shape: Dims, name: str, stream: int
    ) -> bool | None:
        """False fails the run."""
        raise _missing(self, "process_debug_tensor")


@dataclass(frozen=True)
class TimingCacheKey:
    data: bytes = bytes(16)

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(data := bytes.fromhex(text.removeprefix("0x"))) != 16:
            raise ValueError(f"a key is 0x and 32 hexadecimal digits, not {text!r}")
        return cls(data)

    def __str__(self) -> str:
        return f"0x{self.data.hex()}"


@dataclass
class TimingCacheValue:
    tacticHash: int = 2**64 - 1
    timingMSec: float = -1


_nvinfer.ICudaEngine.__getitem__ = lambda engine, index: engine.get_tensor_name(range(engine.num_io_tensors)[index])
