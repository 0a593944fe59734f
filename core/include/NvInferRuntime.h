// Everything for loading and running engines.
#pragma once

#include "nvinfer/context.h"
#include "nvinfer/dynamic_plugin.h"
#include "nvinfer/engine.h"
#include "nvinfer/runtime.h"
#ifdef KILN_TENSORRT_10
#include "nvinfer/v10/plugin.h"
#endif
