// The limit on a model's size. A few functions that call each other twice can stand for billions of nodes.
#pragma once

#include "parsers/common/model.h"

namespace kiln::parsers {

/// Readers call it as they first come to each node of a file.
void limitNodeCount(int64_t count);
/// Counts the body of a function at each call.
void limitNodeCount(Model const& model);

} // namespace kiln::parsers
