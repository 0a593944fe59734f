// The version of the TensorRT API that Kiln offers.
#pragma once

// Only Kiln's own build defines this here. Installed, the other file takes the place of this one.
#ifdef KILN_TENSORRT_10
#include "nvinfer/version10.h"
#else
#define NV_TENSORRT_MAJOR 8
#define NV_TENSORRT_MINOR 6
#define NV_TENSORRT_PATCH 1
#define NV_TENSORRT_BUILD 5
#define NV_TENSORRT_SONAME_MAJOR 8
#define NV_TENSORRT_SONAME_MINOR 6
#define NV_TENSORRT_SONAME_PATCH 1

/// Lets a program tell that these headers are Kiln's, and use its extensions.
#define KILN_TENSORRT 1
#endif
