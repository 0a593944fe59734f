// Exporters often give unrelated axes one name. The ranges that the user states tell them apart.
#pragma once

#include "tools/lib/driver/building/stated_shapes.h"

#include <kiln/sdk/graph.h>

namespace kiln::driver {

/// The name of a symbol, by input and axis.
using OwnSymbols = std::map<std::pair<std::string, size_t>, std::string>;

/// For the axes of `parsed` whose stated range would be narrowed to that of another axis. Equal ranges share a symbol.
OwnSymbols ownSymbolsFor(VGraph const& parsed, StatedProfiles const& profiles);

} // namespace kiln::driver
