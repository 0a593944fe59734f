#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"
#include "core/lowering/detection.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>

namespace kiln::api {

using namespace lowering;

namespace {

/// The data and the indices share their first axis.
Value gatherInBatch(Graph const& graph, Value data, Value indices, int64_t axis) {
    if (axis == 0 || indices.rank() == 0) {
        fail("with an elementwise dimension, the indices need an axis and the gather axis cannot be 0");
    }
    if (indices.dim(0) == 1) {
        return ops::gather(graph, data, squeeze(graph, indices, {0}), axis);
    }
    Values const both = withOneBatch(graph, {data, indices});
    Dim const batch = both[0].dim(0);
    Shape const before = part(data.shape(), 1, axis);
    Shape const picked = part(indices.shape(), 1);
    Shape const after = part(data.shape(), axis + 1);
    Value const rows = ops::reshape(graph, both[0], {batch, volume(before), data.dim(axis), volume(after)});
    Value const places = ops::expand(graph, ops::reshape(graph, both[1], {batch, 1, volume(picked), 1}),
                                     {batch, volume(before), volume(picked), volume(after)});
    return ops::reshape(graph, graph.add(ops::GatherElements{2}, {rows, places}),
                        joined(joined({batch}, before), joined(picked, after)));
}

Value asIndices(LayerSite const& site, Value indices) {
    return ops::cast(site.graph, indices, toType(site.choice<DataType>(Field::kType)));
}

} // namespace

Values rules::gather(LayerSite& site) {
    auto const mode = site.choice<GatherMode>(Field::kMode);
    int64_t const shared = site.integer(Field::kCount) + site.batchAxes;
    if (mode == GatherMode::kND && site.batchAxes == 0) {
        return {site.graph.add(ops::GatherNd{shared}, site.inputs())};
    }
    if (mode == GatherMode::kELEMENT && shared == 0) {
        return {site.graph.add(ops::GatherElements{site.axis()}, site.inputs())};
    }
    if (mode != GatherMode::kDEFAULT || shared < 0 || shared > 1) {
        fail("this mode does not allow ", shared, " elementwise dimensions; an implicit batch counts as one");
    }
    return {(shared == 0 ? ops::gather : gatherInBatch)(site.graph, site.input(), site.input(1), site.axis())};
}

Values rules::scatter(LayerSite& site) {
    return {site.choice<ScatterMode>(Field::kMode) == ScatterMode::kND
                ? site.graph.add(ops::ScatterNd{.checked = true}, site.inputs())
                : site.graph.add(ops::ScatterElements{.axis = site.axis(), .checked = true}, site.inputs())};
}

Values rules::oneHot(LayerSite& site) {
    Value const values = site.input(1);
    Shape const depth = site.elements(2);
    if (values.shape() != Shape{2} || depth.size() != 1) {
        fail("it needs two values and one depth, but has the shapes ", values.shape(), " and ", site.input(2).shape());
    }
    return {lowering::oneHot(site.graph, site.input(), depth[0], values, site.integer(Field::kAxis))};
}

Values rules::reverseSequence(LayerSite& site) {
    return {reverseSequences(site.graph, site.input(), site.input(1), site.axis(), site.axis(Field::kSecondAxis))};
}

Values rules::topK(LayerSite& site) {
    Shape const count = site.hasInput(1) ? site.elements(1) : Shape{site.integer(Field::kCount)};
    if (count.size() != 1) {
        fail("k must be one number, but is ", count);
    }
    bool const largest = site.choice<TopKOperation>(Field::kOperation) == TopKOperation::kMAX;
    Node const node = site.graph.addNode(ops::TopK{site.onlyAxis(), count[0], largest}, {site.input()});
    return {node.output(0), asIndices(site, node.output(1))};
}

Values rules::nonZero(LayerSite& site) { return {asIndices(site, site.graph.add(ops::NonZero(), {site.input()}))}; }

Values rules::suppression(LayerSite& site) {
    Graph const& graph = site.graph;
    auto const scalar = [&](size_t index, Type type) {
        return site.hasInput(index) ? ops::cast(graph, ops::reshape(graph, site.input(index), {}), type)
                                    : graph.scalar(0, type);
    };
    int64_t const limit = site.integer(Field::kCount);
    Value const scores = keepHighestOfImage(graph, site.input(1), limit);
    bool const centered = site.choice<BoundingBoxFormat>(Field::kMode) == BoundingBoxFormat::kCENTER_SIZES;
    Value const survivors = survivingScores(graph, {site.input(), scores, scalar(2, Type::kInt64),
                                                    scalar(3, Type::kFloat32), scalar(4, Type::kFloat32), centered});
    Ranking const ranking = rankSurvivors(graph, survivors, minOf(scores.dim(1) * scores.dim(2), limit));
    Value const images = ops::expand(graph, positions(graph, scores.dim(0), 2), ranking.scores.shape());
    Value const found = swapAxes(graph, graph.add(ops::NonZero(), {ranking.isFound}), 0, 1);
    Value const rows = graph.add(ops::GatherNd(), {stack(graph, {images, ranking.classes, ranking.boxes}, 2), found});
    return {asIndices(site, rows), scalarOf(graph, rows.dim(0), Type::kInt32)};
}

} // namespace kiln::api
