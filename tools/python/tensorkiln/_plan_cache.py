"""Python's side of tools/lib/driver/building/plan_cache.h."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._building import logged_engine
from ._engine import Engine
from ._nvidia import prefer_environment
from ._settings import settings_of

#: By their plans' paths.
IN_USE: weakref.WeakValueDictionary[str, Engine] = weakref.WeakValueDictionary()


def cached_engine(model_digest: bytes, options: Mapping[str, Any], build: Callable[[], Engine]) -> Engine:
    """The engine of a model for the keywords `options` of tensorkiln.build."""
    if options.get("calibration") is not None:
        return build()
    settings = settings_of(**{key: each for key, each in options.items() if key != "calibration"})
    prefer_environment(settings)
    if not (path := _native.cached_plan_path(settings, model_digest)):
        return build()
    if (engine := IN_USE.get(path)) is None:
        with logged_engine(settings) as native:
            if native.load_cached(settings, path):
                engine = Engine(native, settings)
            else:
                engine = build()
                native.keep_plan(engine._native, path)
        IN_USE[path] = engine
    return engine
