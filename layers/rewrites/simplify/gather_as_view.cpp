// A gather whose indices are one number, or count up evenly, is a slice.
#include "layers/rewrites/support/ramp.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

/// One slope for all the sloping axes, when each goes on where the one inside it ends.
std::optional<Ramp::Slope> flattened(Ramp const& ramp) {
    Ramp::Slope whole{1, 1};
    for (bool isOutermost = true; auto const& [axis, inner] : ramp.slopes) {
        if (!std::exchange(isOutermost, false) && inner.length * inner.step != whole.step) {
            return {};
        }
        whole = {inner.step, whole.length * inner.length};
    }
    return whole;
}

/// `ramps` index the axes from `firstAxis` on, and are broadcast to `indices`.
bool replaceWithSlice(Graph const& graph, Node node, size_t firstAxis, std::vector<std::optional<Ramp>> const& ramps,
                      Shape const& indices) {
    Shape const table = node.input().shape();
    ops::Slice slice{Shape(table.size(), 0), table, Shape(table.size(), 1)};
    Shape picked(indices.size(), 1);
    int64_t lastSloping = INT64_MIN;
    for (size_t axis = firstAxis; std::optional<Ramp> const& ramp : ramps) {
        std::optional<Ramp::Slope> const slope = ramp ? flattened(*ramp) : std::nullopt;
        if (!slope || slope->step < 1) {
            return false;
        }
        for (auto const& [sloping, part] : ramp->slopes) {
            if (sloping <= lastSloping || part.length != indices.end()[sloping]) {
                return false;
            }
            picked.end()[sloping] = part.length;
            lastSloping = sloping;
        }
        Dim const start = rangeOf(ramp->start).max < 0 ? ramp->start + table[axis] : ramp->start;
        Dim const last = start + (slope->length - 1) * slope->step;
        if (rangeOf(start).min < 0 || rangeOf(table[axis] - last).min < 1) {
            return false;
        }
        slice.starts[axis] = start;
        slice.sizes[axis] = slope->length;
        slice.steps[axis++] = slope->step;
    }
    Shape shape = node.output().shape();
    std::ranges::copy(picked, shape.begin() + static_cast<int64_t>(firstAxis));
    Value const view = ops::reshape(graph, graph.add(slice, {node.input()}), shape);
    return replace(graph, node.output(), ops::expand(graph, view, node.output().shape()));
}

bool gatherAsView(Node node, Graph const& graph) {
    return replaceWithSlice(graph, node, node.as<ops::Gather>().axis, {rampOf(node.input(1))}, node.input(1).shape());
}

bool gatherNdAsView(Node node, Graph const& graph) {
    Shape rows = node.input(1).shape();
    std::vector<std::optional<Ramp>> ramps;
    for (int64_t column = 0; column < toInt(rows.back()); ++column) {
        ramps.push_back(rampOfColumn(node.input(1), column));
    }
    rows.pop_back();
    return node.as<ops::GatherNd>().batchAxes == 0 && replaceWithSlice(graph, node, 0, ramps, rows);
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<gatherAsView>(registry, "gather-as-view", ops::Gather::op(), Phase::kSimplify);
    addRewrite<gatherNdAsView>(registry, "gather-nd-as-view", ops::GatherNd::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
