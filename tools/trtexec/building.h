// From the build flags to a plan.
#pragma once

#include "tools/trtexec/flags.h"

#include <NvInfer.h>

namespace kiln::trtexec {

std::string buildPlan(Arguments const& arguments, nvinfer1::ILogger& logger);

} // namespace kiln::trtexec
