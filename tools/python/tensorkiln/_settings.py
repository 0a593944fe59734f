"""From Python's values to settings, which Kiln takes as text."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

#: One shape; or the smallest, the one to tune for and the largest; or either as the command line spells it. A length of
#: None is left open.
Range = Sequence[int | None] | Sequence[Sequence[int | None]] | str
#: By input name; or a list of those, one for each profile.
Ranges = Mapping[str, Range] | Sequence[Mapping[str, Range]]


def settings_of(
    *,
    precision: str | None = None,
    quantize_weights: str | None = None,
    shape: Ranges | None = None,
    values: Ranges | None = None,
    calibration: str | os.PathLike[str] | None = None,
    backend: str | None = None,
    effort: int | None = None,
    settings: Mapping[str, object] | None = None,
) -> dict[str, str]:
    """What the keywords of `build` stand for."""
    ranges = {"shape": range_entries("shape", shape), "values": range_entries("values", values)}
    keywords = {"precision": precision, "quantize.weights": quantize_weights, "backend": backend, "effort": effort}
    return as_text(settings, keywords, ranges, {"calibration.data": calibration and os.fspath(calibration)})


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


def range_entries(keyword: str, ranges: Ranges | None) -> list[str] | None:
    def text(stated: Any) -> str:
        if isinstance(stated, str) or not np.iterable(stated):
            return "any" if stated is None else str(stated)
        return (":" if any(map(np.iterable, stated)) else "x").join(map(text, stated))

    if isinstance(ranges, Mapping | None):
        return [f"{name}={text(stated)}" for name, stated in ranges.items()] if ranges else None
    if not isinstance(ranges, list | tuple) or not all(isinstance(profile, Mapping) for profile in ranges):
        raise TypeError(f"{keyword} is a dict by input name, or a list of such dicts, not {ranges!r}")
    # A label alone makes a profile that states nothing.
    return [
        f"{entry}@{label}" for label, profile in enumerate(ranges) for entry in range_entries(keyword, profile) or [""]
    ] or None
