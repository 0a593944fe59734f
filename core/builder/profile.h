// Narrowing a graph to the input shapes of one profile.
#pragma once

#include "core/graph/graph.h"

#include <kiln/abi/host.h>

namespace kiln::core {

std::unique_ptr<GraphImpl> specialize(GraphImpl const& graph, Profile const& profile);

} // namespace kiln::core
