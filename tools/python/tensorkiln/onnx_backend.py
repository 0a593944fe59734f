"""Kiln as an onnx.backend: pass this module wherever one is asked for."""

import functools
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._arrays import NumPy
from ._building import build_for
from ._engine import Engine
from ._native import Error
from ._settings import as_text

__all__ = ["KilnBackend", "KilnRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

KEPT_ENGINES = 8
OLDEST_OPSET = 7
BACKENDS = {"CPU": "cpu", "CUDA": "cuda"}


@dataclass
class Specialised:
    """An engine for one set of input shapes, and for these values of the inputs that decide shapes or attributes."""

    engine: Engine
    values: dict[str, np.ndarray]

    def takes(self, arrays: Mapping[str, np.ndarray]) -> bool:
        has_shapes = all(arrays[each.name].shape == each.shape for each in self.engine.inputs)
        return has_shapes and all(np.array_equal(arrays[name], value) for name, value in self.values.items())


class KilnRep(base.BackendRep):
    """Builds an engine for each set of input shapes that it meets."""

    def __init__(self, model: onnx.ModelProto, settings: dict[str, str]) -> None:
        constants = {tensor.name for tensor in model.graph.initializer}
        self._input_names = [value.name for value in model.graph.input if value.name not in constants]
        self._output_names = [value.name for value in model.graph.output]
        self._outputs_type = base.namedtupledict("Outputs", self._output_names)
        self._model = model.SerializeToString()
        self._settings = settings
        self._built: deque[Specialised] = deque(maxlen=KEPT_ENGINES)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or one array."""
        if kwargs:
            raise Error(f"run() takes no options, but was given {[*kwargs]}; give settings to prepare()")
        arrays = self._by_name(inputs)
        engine = next((each.engine for each in self._built if each.takes(arrays)), None) or self._build(arrays)
        outputs = engine.run({each.name: arrays[each.name] for each in engine.inputs})
        return self._outputs_type(*(outputs[name] for name in self._output_names))

    def _by_name(self, inputs: Any) -> dict[str, np.ndarray]:
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self._input_names):
                raise Error(f"the model's inputs are {self._input_names}, but {len(listed)} were given")
            inputs = dict(zip(self._input_names, listed, strict=True))
        if set(inputs) != set(self._input_names):
            raise Error(f"the model's inputs are {self._input_names}, but it was given {[*inputs]}")
        return {name: np.asarray(tensor) for name, tensor in inputs.items()}

    def _build(self, arrays: dict[str, np.ndarray]) -> Engine:
        examples = {name: NumPy().lend(array) for name, array in arrays.items()}
        engine, bound = build_for(self._model, self._settings, examples)
        bound += [each.name for each in engine.inputs if each.decides_shapes]
        self._built.appendleft(Specialised(engine, {name: arrays[name].copy() for name in bound}))
        return engine


class KilnBackend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **settings: Any) -> KilnRep:
        """`device` is CPU, CUDA or CUDA:1. Further keywords are keys of kiln.toml."""
        kind, _, ordinal = device.partition(":")
        if kind not in BACKENDS:
            raise Error(f"there is no device '{device}'; expected CPU, CUDA or CUDA:N")
        # onnx's own test runner passes its tolerances on.
        settings = {key: value for key, value in settings.items() if key not in ("rtol", "atol")}
        return KilnRep(model, as_text(settings, {"backend": BACKENDS[kind], "cuda.device": ordinal or None}))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **settings: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        sources = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        # The operator means the same from its last change on, and onnx's newest opset may be newer than Kiln.
        last_change = max(onnx.defs.get_schema(node.op_type).since_version, OLDEST_OPSET)
        opset = onnx.helper.make_opsetid("", settings.pop("opset_version", last_change))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", sources, results), opset_imports=[opset])
        return cls.prepare(model, device, **settings).run(arrays)

    @classmethod
    @functools.cache
    def supports_device(cls, device: str) -> bool:
        try:
            cls.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.float32(1)], device, effort=0)
        except Error:
            return False
        return True


is_compatible = KilnBackend.is_compatible
prepare = KilnBackend.prepare
run_model = KilnBackend.run_model
run_node = KilnBackend.run_node
supports_device = KilnBackend.supports_device
