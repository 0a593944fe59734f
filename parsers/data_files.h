// What libkiln_parsers offers to Kiln's own tools alone.
#pragma once

#include <kiln/abi/parser.h>

/// Writes the path of each file that holds external data of the ONNX model or tensor at `path`, and a NUL after it.
/// A file of another kind has none.
extern "C" KILN_EXPORT bool kilnListDataFiles(char const* path, kiln::VByteSink* paths,
                                              kiln::VErrorSink* error) noexcept;
