"""The types, formats and tactics that a plugin's `autotune` function allows."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from .._enums import DataType, TensorFormat
from .._plugins import PluginTensorDesc

_TYPES = {**DataType.__members__, "FP32": DataType.FLOAT, "FP16": DataType.HALF}


def _member(members: Any, name: str) -> Any:
    if name.strip() not in members:
        raise ValueError(f"{name.strip()!r} is none of {', '.join(members)}")
    return members[name.strip()]


def _expanded(entries: Sequence[str], members: Any) -> list[tuple[Any, ...]]:
    """Each entry is one tensor's. Those with `|` vary together, and each with `*` on its own."""
    counts = {entry.count("|") + 1 for entry in entries if "|" in entry}
    if len(counts) > 1:
        raise ValueError(f"the entries with | in {', '.join(entries)!r} must have equally many choices")
    found: list[tuple[Any, ...]] = []
    for index in range(max(counts, default=1)):
        chosen = [entry.split("|")[index] if "|" in entry else entry for entry in entries]
        found += itertools.product(*([_member(members, name) for name in entry.split("*")] for entry in chosen))
    return found


class AutoTuneCombination:
    """`io_types` has an entry for each input and output, as "FP32|FP16, FP32|FP16". One layout may stand for all."""

    def __init__(
        self, io_types: str | None = None, layouts: str | None = None, tactics: Iterable[int] | None = None
    ) -> None:
        self._entries: dict[int, tuple[str, str]] = {}
        self._tactics = list(tactics or ())
        types = io_types.split(",") if io_types else []
        formats = (layouts or "LINEAR").split(",")
        if len(formats) not in (1, len(types)):
            raise ValueError(f"{layouts!r} needs one entry, or one for each of {io_types!r}")
        self._entries.update(enumerate(zip(types, itertools.cycle(formats))))

    def pos(self, pos: Iterable[int], io_types: str, layouts: str = "LINEAR") -> None:
        self._entries.update(dict.fromkeys(pos, (io_types, layouts)))

    def tactics(self, tactics: Iterable[int]) -> None:
        self._tactics = list(tactics)

    def _allows(self, decided: Sequence[PluginTensorDesc], count: int) -> bool:
        """`decided` are the first of `count` tensors."""
        if sorted(self._entries) != list(range(count)):
            raise ValueError(f"a combination has the positions {sorted(self._entries)}, but there are {count} tensors")
        types, formats = zip(*(self._entries[position] for position in range(count)), strict=True)
        return all(
            tuple(getattr(desc, name) for desc in decided)
            in [row[: len(decided)] for row in _expanded(entries, members)]
            for name, entries, members in [("type", types, _TYPES), ("format", formats, TensorFormat.__members__)]
        )
