"""With this file's folder on the path, `import tensorrt` gives Kiln's version 10."""

import importlib
import sys

for _suffix in ("", ".plugin"):
    sys.modules[__name__ + _suffix] = importlib.import_module("tensorkiln.tensorrt10" + _suffix)
