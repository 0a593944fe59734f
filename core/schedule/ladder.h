// The shapes at which a range is tuned: a path from its smallest to its largest, through the optimum.
#pragma once

#include "core/graph/graph.h"
#include "core/graph/tuning_point.h"

namespace kiln::core {

/// Those of the inputs' lengths and of the shape inputs' values, each once and in the inputs' order.
Factors inputSymbolsOf(GraphImpl const& graph);

/// What the input shapes must meet for the graph to run: its requirements, and that no length is negative.
Shape conditionsOnInputs(GraphImpl const& graph);

/// The elements of the tensors whose sizes follow from the input shapes, each expression once.
Shape countsOf(GraphImpl const& graph);

/// The largest of those counts at a point.
int64_t largestAt(TuningPoint const& point, Shape const& counts);
/// How many of those conditions fail at a point.
int64_t failuresAt(TuningPoint const& point, Shape const& conditions);

/// Points other than the optimum, the nearest of each direction first. On a host they lie further apart and end
/// sooner, since timing is dear there and the best kernel changes less often.
std::vector<std::shared_ptr<TuningPoint const>> ladderOf(GraphImpl const& graph, bool isHost);

} // namespace kiln::core
