"""A built network."""

import functools
import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _native
from ._arrays import library_of
from ._call import Binding, Outputs, Whereabouts
from ._native import Error

#: CUDA's handle for a default stream that is another one in each thread.
PER_THREAD_STREAM = 2


def hold(tensor: Any) -> _native.Held:
    """An input that costs a call next to nothing: the address of a dense tensor, which must outlive each such call.

    It has no say in the stream, nor in the outputs' library and device.
    """
    return _native.Held(library_of(tensor).lend(tensor))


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

    def run(self, inputs: Mapping[str, Any], out: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Gives tensors by output name: those of `out`, written in place, or new ones like the inputs.

        With tensors on the GPU, the work is queued on the current stream and not waited for.
        """
        self._check_names(inputs, out)
        return self._run_in_order([inputs[each.name] for each in self.inputs], range(len(self.inputs)), out or {})

    def _run_in_order(self, lent: list[Any], tensors: Iterable[int], out: Mapping[str, Any]) -> dict[str, Any]:
        """`lent` has all inputs, and is overwritten. Those whose positions are not among `tensors` come from hold()."""
        whereabouts = Whereabouts()
        for position in tensors:
            binding, tensor = self.inputs[position], lent[position]
            try:
                if binding.decides_shapes:
                    tensor = library_of(tensor).to_host(tensor)
                else:
                    whereabouts.add(tensor)
                lent[position] = library_of(tensor).lend(tensor)
            except Error as error:
                raise Error(f"input '{binding.name}': {error}") from None
        outputs = Outputs(self.outputs, len(lent), out, whereabouts)
        self._run_lent(lent, outputs.allocate, whereabouts.stream)
        return outputs.finish()

    def _check_names(self, inputs: object, out: object) -> None:
        if not isinstance(inputs, Mapping):
            names = [each.name for each in self.inputs]
            raise TypeError(f"run() takes a dict with the keys {names}, not a {type(inputs).__name__}")
        if inputs.keys() != self._input_names:
            raise Error(f"the engine's inputs are {[each.name for each in self.inputs]}, but it was given {[*inputs]}")
        if out is not None:
            names = [each.name for each in self.outputs]
            if not isinstance(out, Mapping):
                raise TypeError(f"out is a dict with keys among {names}, not a {type(out).__name__}")
            if not out.keys() <= {*names}:
                raise Error(f"the engine's outputs are {names}, but out has {[*out]}")

    def _run_lent(self, lent: list[object], allocate: Callable[[int, list[int]], object], stream: int | None) -> None:
        idle = self._idle_sessions[(stream, threading.get_ident()) if stream == PER_THREAD_STREAM else stream]
        try:
            session = idle.pop()
        except IndexError:
            session = _native.Session(self._native)
        try:
            session.run(lent, allocate, stream)
        finally:
            idle.append(session)

    def __repr__(self) -> str:
        def listed(bindings: list[Binding]) -> str:
            return ", ".join(f"{each.name}: {each.dtype}{list(each.shape)}" for each in bindings)

        return f"<Engine on {self.backend}: {listed(self.inputs)} -> {listed(self.outputs)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from . import load  # A stored pickle may name only what is public.

        return functools.partial(load, settings={"plugin-dirs": self._plugin_dirs}), (self.plan,)
