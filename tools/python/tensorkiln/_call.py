"""The tensors of one call of an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._arrays import library_of
from ._native import Error


@dataclass(frozen=True)
class Binding:
    """An input or output. A length of -1 varies from run to run."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    decides_shapes: bool


class Whereabouts:
    """The stream of a call, and the tensor that new outputs are made like: the first on the GPU, or else the first."""

    def __init__(self) -> None:
        self.leader: Any = None
        self.stream: int | None = None

    def add(self, tensor: Any) -> None:
        # Asking for the stream takes microseconds. A tensor on another GPU is refused later.
        if self.stream is not None and type(tensor) is type(self.leader):
            return
        stream = library_of(tensor).stream(tensor)
        if self.stream is None and (stream is not None or self.leader is None):
            self.leader, self.stream = tensor, stream
        elif stream not in (None, self.stream):
            raise Error("it belongs to another stream than the tensors before it")


class Outputs:
    """Gives the engine memory to write into: the caller's own, where `given` has a dense tensor."""

    def __init__(
        self, bindings: Sequence[Binding], first_index: int, given: Mapping[str, Any], whereabouts: Whereabouts
    ) -> None:
        self._bindings = bindings
        self._first_index = first_index
        self._given = given
        self._whereabouts = whereabouts
        self._written: dict[str, Any] = dict.fromkeys(binding.name for binding in bindings)
        for binding in bindings:
            if binding.name in given:
                try:
                    self._accept(binding, given[binding.name])
                except Error as error:
                    raise Error(f"out['{binding.name}']: {error}") from None

    def _accept(self, binding: Binding, tensor: Any) -> None:
        dtype, is_dense = library_of(tensor).open_for_writing(tensor)
        if dtype != binding.dtype:
            raise Error(f"it holds {dtype}, but the engine gives {binding.dtype}")
        self._whereabouts.add(tensor)
        if is_dense:
            self._written[binding.name] = tensor

    def allocate(self, index: int, shape: list[int]) -> object:
        binding = self._bindings[index - self._first_index]
        like = self._given.get(binding.name, self._whereabouts.leader)
        if binding.name in self._given and [*like.shape] != shape:
            raise Error(f"out['{binding.name}']: it has the shape {[*like.shape]}, but the engine gives {shape}")
        library = library_of(like)
        # An output may be listed twice, and both must stay alive while the engine writes them.
        if self._written[binding.name] is None:
            self._written[binding.name] = library.empty(shape, binding.dtype, like)
        return library.lend(self._written[binding.name])

    def finish(self) -> dict[str, Any]:
        for name, tensor in self._given.items():
            if self._written[name] is not tensor:
                tensor[...] = self._written[name]
                self._written[name] = tensor
        return self._written
