// From a graph to a plan.
#pragma once

#include "core/graph/graph.h"
#include "core/loader/platform.h"

namespace kiln::core {

/// The graph for the request's first profile, after the rewrites.
std::unique_ptr<GraphImpl> optimizeGraph(std::shared_ptr<Platform> const& platform, GraphImpl const& graph,
                                         BuildRequest const& request);

void buildPlan(std::shared_ptr<Platform> const& platform, GraphImpl const& graph, BuildRequest const& request,
               VByteSink& sink);
/// For calibration's own engines: what is not in 8 bits yet stays in float.
void buildUncalibratedPlan(std::shared_ptr<Platform> const& platform, GraphImpl const& graph,
                           BuildRequest const& request, VByteSink& sink);

} // namespace kiln::core
