// Rounds each weight to the nearest level between the extremes of its group. It needs no data.
#include "calibrators/common/rounding.h"

KILN_PLUGIN("nearest");

namespace kiln::calibrators {
namespace {

bool roundToNearest(Node node, Graph const& graph, Environment environment) {
    std::optional<ops::Linear> const form = wantedForm(node, environment, "nearest");
    if (!form) {
        return false;
    }
    WeightRows const rows = form->rowsOf(toInt(node.input().dim(-1)));
    return replaceWithRounded(node, graph, environment, *form, [&](std::span<float> weights, uint8_t* row) {
        for (int64_t group = 0; group < rows.groups(); ++group) {
            Levels const levels(rows, weights.subspan(group * rows.group, rows.group));
            levels.store(rows, row, group);
            for (int64_t index = group * rows.group; index < (group + 1) * rows.group; ++index) {
                rows.setCode(row, index, levels.nearestCode(weights[index]));
            }
        }
    });
}

KILN_REGISTER(registry) {
    registry.addRewrite("round-weights-nearest", ops::Linear::op(), Phase::kQuantize, roundToNearest);
}

} // namespace
} // namespace kiln::calibrators
