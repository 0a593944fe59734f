"""From a model or a plan to an engine."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

from . import _native
from ._calibration import Batches, CalibrationData, tokenized
from ._engine import Engine
from ._nvidia import prefer_environment
from ._settings import Ranges, as_text, settings_of

LOG = logging.getLogger("tensorkiln")
LEVELS = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


@runtime_checkable
class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


def build(
    model: Source | ModelProto,
    *,
    precision: str | None = None,
    quantize_weights: str | None = None,
    shape: Ranges | None = None,
    values: Ranges | None = None,
    calibration: CalibrationData | None = None,
    backend: str | None = None,
    effort: int | None = None,
    settings: Mapping[str, object] | None = None,
) -> Engine:
    """Optimises an ONNX, Caffe or UFF model, given by its path, its bytes or as an onnx.ModelProto.

    The keywords mean what the flags of `kiln build` do, and `settings` takes any key of kiln.toml. `calibration`
    serves int8, fp8 and `quantize_weights`: a path, one batch, or any iterable of batches. A batch is a dict by input
    name, or a tensor for a model with one input. The folder of a language model also takes texts, or a text file.
    """
    stated = functools.partial(
        settings_of,
        precision=precision,
        quantize_weights=quantize_weights,
        shape=shape,
        values=values,
        backend=backend,
        effort=effort,
        settings=settings,
    )
    if calibration is not None and isinstance(model, str | os.PathLike) and os.path.isdir(model):
        calibration = tokenized(calibration, Path(model))
    if isinstance(calibration, str | os.PathLike | None):
        return build_for(model, stated(calibration=calibration), {})[0]
    batches = Batches(calibration)
    try:
        return build_for(model, stated(), {}, batches)[0]
    finally:
        if batches.failure is not None:
            raise batches.failure from batches.failure.__cause__


def load(plan: Source, *, backend: str | None = None, settings: Mapping[str, object] | None = None) -> Engine:
    """Opens a plan, given by its path or its bytes. A plan holds compiled code: trust it as you would a program."""
    stated = as_text(settings, {"backend": backend})
    with logged_engine(stated) as native:
        native.load(stated, *path_or_contents(plan))
    return Engine(native, stated)


def build_for(
    model: Source | ModelProto, settings: dict[str, str], examples: dict[str, object], batches: Batches | None = None
) -> tuple[Engine, list[str]]:
    """Also names the inputs for which the engine is only right with the values of `examples`."""
    source = model.SerializeToString() if isinstance(model, ModelProto) else model
    with logged_engine(settings) as native:
        bound_inputs = native.build(settings, *path_or_contents(source), examples, batches.read if batches else None)
    return Engine(native, settings), bound_inputs


@contextlib.contextmanager
def logged_engine(settings: Mapping[str, str]) -> Iterator[_native.Engine]:
    prefer_environment(settings)
    native = _native.Engine(LOG.isEnabledFor(logging.DEBUG))
    try:
        yield native
    finally:
        for severity, message in native.take_messages():
            LOG.log(LEVELS[severity], "%s", message.decode(errors="replace"))


def path_or_contents(source: Source) -> tuple[str, bytes]:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source), b""
    if isinstance(source, bytes | bytearray | memoryview):
        return "", bytes(source)
    raise TypeError(f"expected a path or bytes, not a {type(source).__name__}")
