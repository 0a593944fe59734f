"""Kiln as an onnx.backend: pass this module wherever one is asked for."""

import functools
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._arrays import NumPy
from ._building import build_for
from ._engine import Engine
from ._native import Error, screen
from ._nvidia import prefer_environment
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
        self._input_names = [value.name for value in inputs_of(model)]
        self._output_names = [value.name for value in model.graph.output]
        self._outputs_type = base.namedtupledict("Outputs", self._output_names)
        self._model = model.SerializeToString()
        self._settings = settings
        self._built: deque[Specialised] = deque(maxlen=KEPT_ENGINES)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by name, a list in the model's order, or one array."""
        if kwargs:
            raise Error(f"run() takes no options, but was given {[*kwargs]}; give settings to prepare()")
        arrays = by_name(inputs, self._input_names)
        engine = next((each.engine for each in self._built if each.takes(arrays)), None) or self._build(arrays)
        outputs = engine.run({each.name: arrays[each.name] for each in engine.inputs})
        return self._outputs_type(*(outputs[name] for name in self._output_names))

    def _build(self, arrays: dict[str, np.ndarray]) -> Engine:
        examples = {name: NumPy().lend(array) for name, array in arrays.items()}
        engine, bound = build_for(self._model, self._settings, examples)
        bound += [each.name for each in engine.inputs if each.decides_shapes]
        self._built.appendleft(Specialised(engine, {name: arrays[name].copy() for name in bound}))
        return engine


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def by_name(inputs: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
    if isinstance(inputs, Mapping):
        if set(inputs) != set(names):
            raise Error(f"the inputs are {names}, but {[*inputs]} were given")
        return {name: np.asarray(tensor) for name, tensor in inputs.items()}
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(listed) != len(names):
        raise Error(f"the inputs are {names}, but {len(listed)} were given")
    arrays: dict[str, np.ndarray] = {}
    for name, array in zip(names, map(np.asarray, listed), strict=True):
        first = arrays.setdefault(name, array)
        if first is not array and (first.shape, first.tobytes()) != (array.shape, array.tobytes()):
            raise Error(f"input '{name}' is listed twice, and was given two different arrays")
    return arrays


def stated_settings(device: str, settings: Mapping[str, Any]) -> dict[str, str]:
    kind, _, ordinal = device.partition(":")
    if kind not in BACKENDS:
        raise Error(f"there is no device '{device}'; expected CPU, CUDA or CUDA:N")
    # onnx's own test runner passes its tolerances on.
    settings = {key: value for key, value in settings.items() if key not in ("rtol", "atol")}
    return as_text(settings, {"backend": BACKENDS[kind], "cuda.device": ordinal or None})


def find_problems(model: onnx.ModelProto, settings: dict[str, str]) -> list[str]:
    """What would fail a build with any inputs."""
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"expected an onnx.ModelProto, as onnx.load() gives, not a {type(model).__name__}")
    types = {value.name: value.type.tensor_type for value in inputs_of(model)}
    shapeless = [name for name, each in types.items() if not each.HasField("shape")]
    lengths = [length for each in types.values() for length in each.shape.dim]
    is_static = not shapeless and all(each.HasField("dim_value") and each.dim_value >= 0 for each in lengths)
    prefer_environment(settings)
    return screen(settings, model.SerializeToString(), shapeless, is_static)


class KilnBackend(base.Backend):
    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **settings: Any) -> bool:
        return cls.supports_device(device) and not find_problems(model, stated_settings(device, settings))

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **settings: Any) -> KilnRep:
        """`device` is CPU, CUDA or CUDA:1. Further keywords are keys of kiln.toml."""
        stated = stated_settings(device, settings)
        if problems := find_problems(model, stated):
            raise Error("\n  ".join(["the model cannot be imported:", *problems]))
        return KilnRep(model, stated)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **settings: Any
    ) -> tuple[Any, ...]:
        arrays = by_name(inputs, [name for name in node.input if name])
        sources = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        # The operator means the same from its last change on, and onnx's newest opset may be newer than Kiln.
        is_standard = node.domain in ("", "ai.onnx") and onnx.defs.has(node.op_type)
        last_change = max(onnx.defs.get_schema(node.op_type).since_version if is_standard else 0, OLDEST_OPSET)
        versions = {node.domain: 1, "": settings.pop("opset_version", last_change)}
        opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in versions.items()]
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", sources, results), opset_imports=opsets)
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
