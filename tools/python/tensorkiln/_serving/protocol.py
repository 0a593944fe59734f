"""The messages of the Open Inference Protocol (KServe v2), with Triton's extension for binary tensors."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engine import Binding, Engine

#: Tells where the JSON ends and the binary tensors start.
JSON_LENGTH_HEADER = "inference-header-content-length"
DATATYPES = {
    "bool": "BOOL",
    "uint8": "UINT8",
    "int8": "INT8",
    "int32": "INT32",
    "int64": "INT64",
    "float16": "FP16",
    "float32": "FP32",
    "float64": "FP64",
}
JSON_KINDS = {bool: "true or false", int: "a whole number", str: "a string", list: "a list", dict: "an object"}

Tensors = dict[str, np.ndarray]


class Refusal(Exception):
    """Becomes an answer with this status and message."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Request:
    inputs: Tensors
    #: Those that are asked for, and whether as binary.
    outputs: dict[str, bool]
    id: str | None


def metadata_of(name: str, engine: Engine) -> dict[str, Any]:
    def listed(bindings: Sequence[Binding]) -> list[dict[str, Any]]:
        return [{"name": each.name, "datatype": DATATYPES[each.dtype], "shape": each.shape} for each in bindings]

    tensors = {"inputs": listed(engine.inputs), "outputs": listed(engine.outputs)}
    return {"name": name, "versions": ["1"], "platform": "kiln_plan", **tensors}


def field(message: Any, key: str, kind: type, otherwise: Any = ...) -> Any:
    if not isinstance(message, dict):
        raise Refusal(f"expected a JSON object with '{key}'")
    if message.get(key) is None and otherwise is not ...:
        return otherwise
    if type(message.get(key)) is not kind:
        raise Refusal(f"'{key}' must be given, as {JSON_KINDS[kind]}")
    return message[key]


def read_json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"the request cannot be read: {error}") from None


def decode(body: bytes, json_length: str | None, engine: Engine) -> Request:
    try:
        end = len(body) if json_length is None else int(json_length)
        if not 0 <= end <= len(body):
            raise ValueError(f"it has {len(body)} bytes, but its JSON is said to have {end}")
    except ValueError as error:
        raise Refusal(f"the request cannot be read: {error}") from None
    message = read_json(body[:end])
    inputs = decode_inputs(field(message, "inputs", list), memoryview(body)[end:], engine)
    is_binary = field(field(message, "parameters", dict, {}), "binary_data_output", bool, False)
    outputs = dict.fromkeys((each.name for each in engine.outputs), is_binary)
    if wanted := field(message, "outputs", list, []):
        outputs = {
            known_name(each, outputs, "output"): field(
                parameters_of(each, "binary_data"), "binary_data", bool, is_binary
            )
            for each in wanted
        }
    return Request(inputs, outputs, field(message, "id", str, None))


def known_name(tensor: Any, known: Mapping[str, object], role: str) -> str:
    if (name := field(tensor, "name", str)) not in known:
        raise Refusal(f"the model has no {role} '{name}', but {[*known]}")
    return name


def parameters_of(tensor: Any, known: str) -> dict[str, Any]:
    """Any other, such as those for shared memory or classes, would change what the tensor means."""
    parameters = field(tensor, "parameters", dict, {})
    if unknown := parameters.keys() - {known}:
        raise Refusal(f"the parameter '{min(unknown)}' is not supported")
    return parameters


def decode_inputs(listed: list[Any], binary: memoryview, engine: Engine) -> Tensors:
    bindings = {each.name: each for each in engine.inputs}
    inputs: Tensors = {}
    for tensor in listed:
        binding = bindings[known_name(tensor, bindings, "input")]
        try:
            if binding.name in inputs:
                raise Refusal("it is given twice")
            shape = checked_shape(tensor, binding)
            size = field(parameters_of(tensor, "binary_data_size"), "binary_data_size", int, None)
            if size is None:
                elements = from_json(field(tensor, "data", list), np.dtype(binding.dtype), shape)
            else:
                elements, binary = from_bytes(binary, size, np.dtype(binding.dtype)), binary[size:]
            inputs[binding.name] = elements.reshape(shape)
        except (Refusal, ValueError) as error:
            raise Refusal(f"input '{binding.name}': {error}") from None
    if absent := [name for name in bindings if name not in inputs]:
        raise Refusal(f"the inputs {absent} are missing")
    if len(binary):
        raise Refusal(f"{len(binary)} bytes of the request belong to no input")
    return inputs


def checked_shape(tensor: Any, binding: Binding) -> list[int]:
    if (datatype := field(tensor, "datatype", str)) != DATATYPES[binding.dtype]:
        raise Refusal(f"it is {datatype}, but the model takes {DATATYPES[binding.dtype]}")
    shape = field(tensor, "shape", list)
    if len(shape) != len(binding.shape) or not all(
        type(length) is int and length >= 0 and wanted in (-1, length)
        for length, wanted in zip(shape, binding.shape, strict=True)
    ):
        raise Refusal(f"it has the shape {shape}, but the model takes {list(binding.shape)}")
    return shape


def from_json(data: list[Any], dtype: np.dtype, shape: list[int]) -> np.ndarray:
    # As objects, since NumPy would make each number as wide as the longest string among them.
    given = np.array(data, object)
    if given.size != math.prod(shape) or (given.ndim > 1 and list(given.shape) != shape):
        raise Refusal(f"data of the shape {list(given.shape)} does not fill the shape {shape}")
    allowed = [bool] if dtype.kind == "b" else [int, float] if dtype.kind == "f" else [int]
    if set(map(type, given.ravel())).difference(allowed):
        raise Refusal(f"its data holds something other than {DATATYPES[dtype.name]}")
    try:
        with np.errstate(over="raise"):
            exact = given.astype(np.float64 if dtype.kind == "f" else np.int64)
            if dtype.kind == "f" or (exact == exact.astype(dtype)).all():
                return exact.astype(dtype)
    except ArithmeticError:
        pass
    raise Refusal(f"a number does not fit {DATATYPES[dtype.name]}")


def from_bytes(binary: memoryview, size: int, dtype: np.dtype) -> np.ndarray:
    if not 0 <= size <= len(binary):
        raise Refusal(f"it is said to have {size} bytes, but the request has {len(binary)} left")
    return np.frombuffer(binary[:size], np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(binary[:size], dtype)


def encode(name: str, request: Request, outputs: Tensors) -> tuple[bytes, dict[str, str]]:
    """The body of the answer, and its headers."""
    listed, binary = [], []
    for output, is_binary in request.outputs.items():
        tensor = outputs[output]
        entry: dict[str, Any] = {"name": output, "datatype": DATATYPES[tensor.dtype.name], "shape": tensor.shape}
        if is_binary:
            binary.append(tensor.tobytes())
            entry["parameters"] = {"binary_data_size": tensor.nbytes}
        else:
            entry["data"] = tensor.ravel().tolist()
        listed.append(entry)
    message = {"model_name": name, "model_version": "1", "outputs": listed}
    text = json.dumps(message if request.id is None else {**message, "id": request.id}).encode()
    if not binary:
        return text, {"content-type": "application/json"}
    return b"".join([text, *binary]), {"content-type": "application/octet-stream", JSON_LENGTH_HEADER: str(len(text))}
