"""A built network."""

import contextlib
import json
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._native import Error
from .arrays import library_of

LOG = logging.getLogger("tensorkiln")
LEVELS = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)
#: CUDA's handle for a default stream that is another one in each thread.
PER_THREAD_STREAM = 2

Source = str | os.PathLike[str] | bytes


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

    def __reduce__(self) -> tuple[Any, ...]:
        return load_plan, (self.plan, {"plugin-dirs": self._plugin_dirs} if self._plugin_dirs else {})


def build_model(model: Source, settings: dict[str, str], examples: dict[str, object]) -> tuple[Engine, list[str]]:
    """Also names the inputs for which the engine is only right with the values of `examples`."""
    with logged_engine() as native:
        bound_inputs = native.build(settings, *path_or_contents(model), examples)
    return Engine(native, settings), bound_inputs


def load_plan(plan: Source, settings: dict[str, str]) -> Engine:
    with logged_engine() as native:
        native.load(settings, *path_or_contents(plan))
    return Engine(native, settings)


@contextlib.contextmanager
def logged_engine() -> Iterator[_native.Engine]:
    native = _native.Engine(LOG.isEnabledFor(logging.DEBUG))
    try:
        yield native
    finally:
        for severity, message in native.take_messages():
            LOG.log(LEVELS[severity], "%s", message.decode(errors="replace"))


def path_or_contents(source: Source) -> tuple[str, bytes]:
    return (os.fspath(source), b"") if isinstance(source, str | os.PathLike) else ("", bytes(source))
