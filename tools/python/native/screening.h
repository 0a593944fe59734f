// Finds what is wrong with an ONNX model before its inputs are known.
#pragma once

#include "tools/lib/driver/building/workbench.h"

namespace kiln::python {

/// The reasons why no inputs could make `model` parse. It states no shape for the inputs `shapeless`, and every
/// length of every input if `isStatic`.
driver::Strings screen(driver::Workbench const& bench, Span<char> model, driver::Strings const& shapeless,
                       bool isStatic);

} // namespace kiln::python
