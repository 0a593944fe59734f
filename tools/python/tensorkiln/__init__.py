"""Kiln, an inference optimizer and runtime.

engine = tensorkiln.build("model.onnx", precision="fp16")
outputs = engine.run({"image": array})
"""

from . import _native
from ._building import build, load
from ._call import Binding
from ._engine import Engine
from ._generator import Generator
from ._native import Error

__all__ = ["Binding", "Engine", "Error", "Generator", "build", "load"]
__version__ = _native.version

# Pickles refer to them by these names, which outlast the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
