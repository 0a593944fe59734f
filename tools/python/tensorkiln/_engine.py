"""A built network."""

import functools
import json
import os
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arrays import library_of
from ._native import Error

#: CUDA's handle for a default stream that is another one in each thread.
PER_THREAD_STREAM = 2


@dataclass(frozen=True)
class Binding:
    """An input or output. A length of -1 varies from run to run."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    decides_shapes: bool


class Engine:
    """Made by build() and load(). Any number of threads may run it at once, and it pickles as its plan."""

    def __init__(self, native: _native.Engine, settings: Mapping[str, str]) -> None:
        self._native = native
        self._plugin_dirs = settings.get("plugin-dirs")
        self.inputs: list[Binding] = []
        self.outputs: list[Binding] = []
        for name, dtype, shape, is_input, decides_shapes in self._native.bindings():
            (self.inputs if is_input else self.outputs).append(Binding(name, dtype, tuple(shape), decides_shapes))
        self._input_names = {binding.name for binding in self.inputs}
        # A session's memory is busy until its stream has caught up, so it only ever serves that stream.
        self._idle_sessions: defaultdict[object, list[_native.Session]] = defaultdict(list)

    @property
    def backend(self) -> str:
        return self._native.backend()

    @property
    def plan(self) -> bytes:
        return self._native.plan()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the plan. A failure leaves an older file whole."""
        self._native.save(os.fspath(path))

    def describe(self) -> dict[str, Any]:
        """What `kiln inspect --json` prints."""
        return json.loads(self._native.describe())

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Gives new tensors by output name, of the inputs' library and device.

        With tensors on the GPU, the work is queued on the current stream and not waited for.
        """
        if not isinstance(inputs, Mapping):
            names = [each.name for each in self.inputs]
            raise TypeError(f"run() takes a dict with the keys {names}, not a {type(inputs).__name__}")
        if inputs.keys() != self._input_names:
            raise Error(f"the engine's inputs are {[each.name for each in self.inputs]}, but it was given {[*inputs]}")
        lent: list[object] = []
        leader, stream = None, None
        for binding in self.inputs:
            tensor = inputs[binding.name]
            if binding.decides_shapes:
                tensor = library_of(tensor).to_host(tensor)
            library = library_of(tensor)
            try:
                lent.append(library.lend(tensor))
            except Error as error:
                raise Error(f"input '{binding.name}': {error}") from None
            if (own_stream := library.stream(tensor)) is not None:
                if stream not in (None, own_stream):
                    raise Error(f"input '{binding.name}' belongs to another stream than the inputs before it")
                leader, stream = tensor, own_stream
            elif leader is None and not binding.decides_shapes:
                leader = tensor
        return self._run_lent(lent, leader, stream)

    def _run_lent(self, lent: list[object], leader: Any, stream: int | None) -> dict[str, Any]:
        library = library_of(leader)
        outputs = dict.fromkeys(binding.name for binding in self.outputs)

        def allocate(index: int, shape: list[int]) -> object:
            binding = self.outputs[index - len(lent)]
            # An output may be listed twice, and both must stay alive while the engine writes them.
            if outputs[binding.name] is None:
                outputs[binding.name] = library.empty(shape, binding.dtype, leader)
            return library.lend(outputs[binding.name])

        idle = self._idle_sessions[(stream, threading.get_ident()) if stream == PER_THREAD_STREAM else stream]
        try:
            session = idle.pop()
        except IndexError:
            session = _native.Session(self._native)
        try:
            session.run(lent, allocate, stream)
        finally:
            idle.append(session)
        return outputs

    def __repr__(self) -> str:
        def listed(bindings: list[Binding]) -> str:
            return ", ".join(f"{each.name}: {each.dtype}{list(each.shape)}" for each in bindings)

        return f"<Engine on {self.backend}: {listed(self.inputs)} -> {listed(self.outputs)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from . import load  # A stored pickle may name only what is public.

        return functools.partial(load, settings={"plugin-dirs": self._plugin_dirs}), (self.plan,)
