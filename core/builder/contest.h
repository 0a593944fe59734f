// Lets the nodes that a fusion stands for compete with the fusion's own tactic.
#pragma once

#include "core/builder/tuner.h"

namespace kiln::core {

/// The graph with each composed node replaced by its expansion where that is faster, at the optimum shapes. A plan
/// stores the outcome as its graph, so a load needs to know nothing of it.
std::unique_ptr<GraphImpl> withoutSlowFusions(std::unique_ptr<GraphImpl> graph, bool hasFreeAxes, Target& target,
                                              Tuner& tuner);

} // namespace kiln::core
