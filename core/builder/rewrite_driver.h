// Runs the plugins' rewrites to a fixed point.
#pragma once

#include "core/graph/graph.h"
#include "core/loader/catalog.h"
#include "core/loader/environment.h"

namespace kiln::core {

void applyRewrites(GraphImpl& graph, Catalog const& catalog, EnvironmentImpl const& environment);

} // namespace kiln::core
