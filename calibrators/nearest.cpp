// Rounds each weight to the nearest level between the extremes of its group. It needs no data.
#include "calibrators/common/rounding.h"

KILN_PLUGIN("nearest");

namespace kiln::calibrators {
namespace {

bool roundToNearest(Node node, Graph const& graph, Environment environment) {
    std::optional<ops::Linear> const form = wantedForm(node, environment, "nearest");
    return form && replaceWithNearest(node, graph, environment, *form);
}

KILN_REGISTER(registry) {
    registry.addRewrite("round-weights-nearest", ops::Linear::op(), Phase::kQuantize, roundToNearest);
}

} // namespace
} // namespace kiln::calibrators
