// Whether a layer that could run in 8 bits should: enough of its input must be left, and it must not get slower.
#pragma once

#include <kiln/sdk/layer.h>

namespace kiln::rewrites {

/// Empty unless rounding to integer steps of this width would leave too little of `input`.
std::string whyTooCoarse(Graph const& graph, Value input, double step, Environment environment);

/// Empty when it should. `steps` is the type that its input would have.
std::string whyNotWorthIt(Graph const& graph, Node layer, double range, Type steps, Environment environment);

/// Likewise for attention in FP8.
std::string whyNotWorthIt(Node attention, Environment environment);

} // namespace kiln::rewrites
