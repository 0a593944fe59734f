"""What only 8.6 has: two layers, the methods for two axes, and bindings by number."""

from typing import Any

from . import _enums as enums
from . import _nvinfer
from . import _settings as kind
from ._enums import LayerType, RNNGateType
from ._network import Network as _Network
from ._nvinfer import ITensor
from ._settings import Field as _Field
from ._settings import ILayer
from ._values import _as_weights


class IFullyConnectedLayer(ILayer):
    _TYPE = LayerType.FULLY_CONNECTED
    num_output_channels = kind.integer(_Field.COUNT)
    kernel = kind.elements(_Field.KERNEL)
    bias = kind.elements(_Field.BIAS)


class IRNNv2Layer(ILayer):
    _TYPE = LayerType.RNN_V2
    num_layers = kind.integer(_Field.COUNT)
    hidden_size = kind.integer(_Field.HIDDEN_SIZE)
    max_seq_length = kind.integer(_Field.LENGTH)
    op = kind.choice(_Field.OPERATION, enums.RNNOperation)
    input_mode = kind.choice(_Field.MODE, enums.RNNInputMode)
    direction = kind.choice(_Field.REVERSE, enums.RNNDirection)
    hidden_state = kind.optional_input(1)
    cell_state = kind.optional_input(2)
    seq_lengths = kind.optional_input(3)

    @property
    def data_length(self) -> int:
        return self.get_input(0).shape[-1]

    def set_weights_for_gate(self, layer_index: int, gate: RNNGateType, is_w: bool, weights: Any) -> None:
        self._set_gate(layer_index, gate, bool(is_w), _Field.KERNEL, self._network._hold(_as_weights(weights)))

    def set_bias_for_gate(self, layer_index: int, gate: RNNGateType, is_w: bool, bias: Any) -> None:
        self._set_gate(layer_index, gate, bool(is_w), _Field.BIAS, self._network._hold(_as_weights(bias)))

    def get_weights_for_gate(self, layer_index: int, gate: RNNGateType, is_w: bool) -> Any:
        return kind.as_array(self, self._gate(layer_index, gate, bool(is_w), _Field.KERNEL))

    def get_bias_for_gate(self, layer_index: int, gate: RNNGateType, is_w: bool) -> Any:
        return kind.as_array(self, self._gate(layer_index, gate, bool(is_w), _Field.BIAS))


class INetworkDefinition(_Network):
    add_convolution, add_deconvolution = _Network.add_convolution_nd, _Network.add_deconvolution_nd
    add_pooling, add_padding = _Network.add_pooling_nd, _Network.add_padding_nd

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> IFullyConnectedLayer:
        return self._add(IFullyConnectedLayer, input, num_output_channels=num_outputs, kernel=kernel, bias=bias)

    def add_rnn_v2(
        self, input: ITensor, layer_count: int, hidden_size: int, max_seq_length: int, op: enums.RNNOperation
    ) -> IRNNv2Layer:
        return self._add(
            IRNNv2Layer, input, num_layers=layer_count, hidden_size=hidden_size, max_seq_length=max_seq_length, op=op
        )


def _binding(engine: Any, key: int | str) -> int | str:
    """A binding's name by its number, or its number by its name."""
    if isinstance(key, str):
        return engine.get_binding_index(key)
    return engine.get_binding_name(range(engine.num_bindings)[key])


_nvinfer.ICudaEngine.__getitem__ = _binding
_nvinfer.ICudaEngine.__len__ = lambda engine: engine.num_bindings
