"""What PyTorch calls in place of a graph."""

import threading
import weakref
from collections.abc import Sequence
from typing import Any

from .program import Program, Source, make_program

#: PyTorch's symbols and their caches are not safe for threads.
BUILDING = threading.RLock()


class LiveGraph:
    """Its engines read the weights at each call, so they serve every module that PyTorch finds the graph to fit."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._program: Program | None = None

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        # Not earlier, since PyTorch compiles among fake tensors.
        if self._program is None:
            with BUILDING:
                self._program = self._program or make_program(self._source, {})
        return self._program(*arguments)


class FrozenGraph:
    """Keeps a program for each set of weights that it is called with, for as long as they live."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._weights = source.weights
        self._programs: dict[tuple[int, ...], FrozenProgram] = {}

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        key = tuple([id(arguments[index]) for index in self._weights])
        kept = self._programs.get(key)
        if kept is None or kept.changed(arguments):
            with BUILDING:
                kept = self._programs[key] = self._freeze(key, arguments)
        return kept.program(*arguments)

    def _freeze(self, key: tuple[int, ...], arguments: Sequence[Any]) -> "FrozenProgram":
        if (kept := self._programs.get(key)) is None:
            # One that was made in inference mode has no version.
            positions = [index for index in self._weights if not arguments[index].is_inference()]
        elif changed := kept.changed(arguments):
            # What changed once, as a cache or running statistics do, will change again.
            positions = [index for index in kept.versions if index not in changed]
        else:
            return kept
        versions = {index: arguments[index]._version for index in positions}
        placeholders = self._source.module.graph.find_nodes(op="placeholder")
        frozen = {placeholders[index]: arguments[index] for index in positions}
        programs = self._programs
        watches = [weakref.ref(arguments[index], lambda _: programs.pop(key, None)) for index in self._weights]
        return FrozenProgram(make_program(self._source, frozen), versions, watches)


class FrozenProgram:
    def __init__(self, program: Program, versions: dict[int, int], watches: list[Any]) -> None:
        self.program = program
        self.versions = versions
        self._watches = watches

    def changed(self, arguments: Sequence[Any]) -> list[int]:
        return [index for index, version in self.versions.items() if arguments[index]._version != version]
