"""TensorRT's Python API: `import tensorkiln.tensorrt as trt` for 8.6, or `tensorkiln.tensorrt10` for 10.16.

These sources are installed under both names, each beside the native module of its version.
"""

import os
import sys

from .._nvidia import prefer_environment as _prefer_environment
from . import _nvinfer
from ._callbacks import *
from ._constructs import *
from ._enums import *
from ._enums import VERSION_10, DataType
from ._layers import *
from ._nvinfer import *
from ._plugin_fields import *
from ._refitter import *
from ._registry import *
from ._values import *

if VERSION_10:
    from ._expressions import *
    from ._plugins import *
    from ._streams import *
    from ._version10 import *
else:
    from ._version8 import *  # type: ignore[assignment]

_prefer_environment({"backend": os.environ.get("KILN_BACKEND", "")})

__version__ = ".".join(map(str, _nvinfer.version[: 4 if VERSION_10 else 3]))
#: Scripts also spell each name as `trt.tensorrt.NAME`.
tensorrt = sys.modules[__name__]

float32, float16, bfloat16, fp8 = DataType.FLOAT, DataType.HALF, DataType.BF16, DataType.FP8
int8, uint8, int32, int64, bool = DataType.INT8, DataType.UINT8, DataType.INT32, DataType.INT64, DataType.BOOL

# Scripts hold these in `with` blocks. An object is freed with its last reference, as any other is.
_HELD = """BaseLogger BaseRefitter Builder CaffeParser IBuilderConfig ICudaEngine IExecutionContext ITimingCache Network
    OnnxParser Runtime UffParser"""
for _name in vars(_nvinfer).keys() & _HELD.split():
    getattr(_nvinfer, _name).__enter__ = lambda self: self
    getattr(_nvinfer, _name).__exit__ = lambda self, *exception: None

if VERSION_10:
    from . import plugin as plugin
