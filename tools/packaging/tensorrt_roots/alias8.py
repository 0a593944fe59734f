"""With this file's folder on the path, `import tensorrt` gives Kiln's version 8."""

import sys

import tensorkiln.tensorrt

sys.modules[__name__] = tensorkiln.tensorrt
