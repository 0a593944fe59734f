// The limit on a model's size. A few functions that call each other twice can stand for billions of nodes.
#pragma once

#include "parsers/common/model.h"

namespace kiln::parsers {

void limitNodeCount(int64_t count);
/// For a protobuf file, before it is decoded into many times its size. Damage is left for the decoder to report.
void limitNodeCount(Span<char> file, int graphField, int nodeField);
/// Counts the body of a function at each call.
void limitNodeCount(Model const& model);

} // namespace kiln::parsers
