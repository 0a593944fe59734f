"""Kiln, an inference optimizer and runtime.

engine = tensorkiln.build("model.onnx", precision="fp16")
outputs = engine.run({"image": array})
"""

from . import _native
from ._native import Error
from .builder import build, load
from .engine import Binding, Engine

__all__ = ["Binding", "Engine", "Error", "build", "load"]
__version__ = _native.version

# An exception that crosses to another process is found there by this name.
Error.__module__ = __name__
