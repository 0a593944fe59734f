"""From Python's values to settings, which Kiln takes as text."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

#: One shape; or the smallest, the one to tune for and the largest; or either as the command line spells it.
Range = Sequence[int] | Sequence[Sequence[int]] | str


def as_text(*groups: Mapping[str, object] | None) -> dict[str, str]:
    """A later group wins, and None sets nothing. A nested dict is a table of kiln.toml."""
    settings: dict[str, str] = {}
    for key, value in (entry for group in groups for entry in (group or {}).items()):
        if isinstance(value, Mapping):
            settings |= {f"{key}.{inner}": text for inner, text in as_text(value).items()}
        elif value is not None:
            settings[key] = value_text(value)
    return settings


def value_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return "\n".join(map(value_text, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def range_entries(keyword: str, ranges: Mapping[str, Range] | None) -> list[str] | None:
    def text(stated: Any) -> str:
        if isinstance(stated, str) or not np.iterable(stated):
            return str(stated)
        return (":" if any(map(np.iterable, stated)) else "x").join(map(text, stated))

    if not isinstance(ranges, Mapping | None):
        raise TypeError(f"{keyword} is a dict by input name, not a {type(ranges).__name__}")
    return [f"{name}={text(stated)}" for name, stated in ranges.items()] if ranges else None
