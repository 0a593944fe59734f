// Narrowing a graph to the input shapes of one profile.
#pragma once

#include "core/graph/graph.h"

#include <kiln/abi/host.h>

namespace kiln::core {

std::unique_ptr<GraphImpl> specialize(GraphImpl const& graph, Profile const& profile);

/// Whether an input has a length, or a shape input a value, to which the profile sets no limit.
bool leavesAxesFree(Profile const& profile, GraphImpl const& graph);

} // namespace kiln::core
