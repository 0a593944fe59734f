"""Keeps the plans that integrations build, so that a model is built once for a machine and not once for a process."""

import contextlib
import hashlib
import os
import platform
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._building import LOG, load
from ._engine import Engine
from ._settings import as_text

#: Past it, the plans that were used longest ago go.
LIMIT_BYTES = 8 << 30
#: A plan has what these settings ask for, and loading it would warn that they have no effect.
BUILD_KEYS = """disable-rewrites disable-tactics effort keep-fp32 max-error output precision reference tf32 timing
    values weights workspace-limit""".split()

IN_USE: weakref.WeakValueDictionary[str, Engine] = weakref.WeakValueDictionary()


def cached_engine(model_digest: bytes, device: str, options: Mapping[str, Any], build: Callable[[], Engine]) -> Engine:
    """The engine of a model on the GPU named `device`, if any, for the keywords `options` of tensorkiln.build."""
    settings = as_text(options.get("settings"), {key: each for key, each in options.items() if key != "settings"})
    # Their contents are no part of the key.
    if any(key.startswith(("calibration", "timing-cache")) for key in settings):
        return build()
    key = hashlib.sha256(
        model_digest + repr((device, sorted(settings.items()), surroundings(settings))).encode()
    ).hexdigest()
    if (engine := IN_USE.get(key)) is None:
        path = cache_folder() / f"{key}.plan"
        if (engine := stored_engine(path, settings)) is None:
            store(engine := build(), path)
        IN_USE[key] = engine
    return engine


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kiln", "plans")


def surroundings(settings: Mapping[str, str]) -> list[object]:
    """All else that decides what a build gives."""
    config = Path(settings.get("config") or os.environ.get("KILN_CONFIG", ""))
    folders = [*settings.get("plugin-dirs", "").splitlines(), *os.environ.get("KILN_PLUGIN_PATH", "").split(":")]
    binaries = [Path(_native.__file__), *(each for folder in folders if folder for each in Path(folder).rglob("*.so"))]
    stamps = sorted((str(each), each.stat().st_mtime_ns) for each in binaries if each.exists())
    return [_native.version, platform.machine(), config.is_file() and config.read_bytes(), stamps]


def stored_engine(path: Path, settings: Mapping[str, str]) -> Engine | None:
    """A plan that is damaged, or that another process has just removed, is as good as none."""
    try:
        os.utime(path)
        return load(path, settings={key: each for key, each in settings.items() if key not in BUILD_KEYS})
    except (OSError, _native.Error):
        return None


def store(engine: Engine, path: Path) -> None:
    try:
        # A plan holds compiled code, so nobody else may put one here.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine.save(path)
    except (OSError, _native.Error) as error:
        LOG.warning("a plan cannot be kept in %s, so the next process will build it again: %s", path.parent, error)
        return
    with contextlib.suppress(FileNotFoundError):
        kept_bytes = 0
        for plan in sorted(path.parent.glob("*.plan"), key=lambda each: -each.stat().st_mtime_ns):
            kept_bytes += plan.stat().st_size
            if kept_bytes > LIMIT_BYTES:
                plan.unlink()
