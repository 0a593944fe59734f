// How a library without a descriptor becomes a plugin. A TensorRT plugin library links our nvinfer, so a lookup
// in it also finds this function there, and libkiln needs to know nothing of that API.
#pragma once

#include <kiln/abi/plugin.h>

/// Registers ops for the creators of the library at `path`, which is open.
extern "C" KILN_EXPORT bool kilnAdoptLibrary(char const* path, kiln::VRegistrar& registrar,
                                             kiln::VErrorSink& error) noexcept;

namespace kiln::core {

constexpr char const* kAdoptSymbol = "kilnAdoptLibrary";

} // namespace kiln::core
