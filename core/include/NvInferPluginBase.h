// The fields and the base classes of plugins.
#pragma once

#include "NvInferRuntime.h"
