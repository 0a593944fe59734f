// ONNX models that were saved as protobuf's text format or as JSON.
#pragma once

#include "parsers/common/files.h"

namespace kiln::parsers::onnx {

/// `source` itself, unless it is text. Fails for ONNX's own textual syntax, saying how to convert it.
Source inBinaryForm(Source source);

} // namespace kiln::parsers::onnx
