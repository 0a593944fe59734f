#pragma once

#include "tools/lib/driver/text.h"

namespace kiln::driver {

/// The files that are read by way of `path`: the external data of an ONNX model or tensor, or the samples in a folder.
Strings filesBehind(std::string const& path);

} // namespace kiln::driver
