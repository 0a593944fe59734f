// What can be known of a value's contents before a run.
#pragma once

#include "core/graph/graph.h"

namespace kiln::core {

/// See VGraph::evaluate.
ValueInfo const* evaluateConstant(ValueImpl& value);
/// See VGraph::readElements.
Span<Dim> elementsFor(ValueImpl& value);

} // namespace kiln::core
