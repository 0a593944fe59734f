// The limit on a model's size. A few functions that call each other twice can stand for billions of nodes.
#pragma once

#include "parsers/common/model.h"

namespace kiln::parsers {

/// Fails for a model with too many nodes, counted with every function call replaced by its body.
void limitNodeCount(Model const& model);

} // namespace kiln::parsers
