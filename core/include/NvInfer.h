// The TensorRT API. The headers in nvinfer/ hold it by topic.
#pragma once

#include "NvInferRuntime.h"
#include "nvinfer/builder.h"
