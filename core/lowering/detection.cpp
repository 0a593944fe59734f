#include "core/lowering/detection.h"

#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <cmath>

namespace kiln::lowering {

Value survivingScores(Graph const& graph, Suppression suppression) {
    requireRank(suppression.scores, 3, "the scores");
    Value& boxes = suppression.boxes;
    Value& scores = suppression.scores;
    scores = swapAxes(graph, scores, 1, 2);
    Shape const byClass = scores.shape();
    if (boxes.rank() == 4 && boxes.dim(2) != 1) {
        // With boxes of its own, each class is an image.
        boxes = mergeAxes(graph, swapAxes(graph, boxes, 1, 2), 0, 2);
        scores = ops::reshape(graph, scores, {boxes.dim(0), 1, boxes.dim(1)});
    } else if (boxes.rank() == 4) {
        boxes = squeeze(graph, boxes, {2});
    }
    return swapAxes(graph, ops::reshape(graph, keepSurvivors(graph, suppression), byClass), 1, 2);
}

Value keepHighestOfImage(Graph const& graph, Value scores, int64_t count) {
    requireRank(scores, 3, "the scores");
    return ops::reshape(graph, keepHighest(graph, mergeAxes(graph, scores, 1), 1, count), scores.shape());
}

Ranking rankSurvivors(Graph const& graph, Value survivors, Dim count) {
    Value const all = mergeAxes(graph, survivors, 1);
    Value const enough = padAxis(graph, all, 1, 0, maxOf(count - all.dim(1), 0), -HUGE_VAL);
    Node const best = graph.addNode(ops::TopK{1, count}, {enough});
    Term const position = best.output(1);
    Term const classes = scalarOf(graph, survivors.dim(2));
    return {best.output(0), emit(graph, position / classes), emit(graph, apply(Opcode::kModulo, position, classes)),
            emit(graph, Term(best.output(0)) > -HUGE_VAL)};
}

Value foregroundScores(Graph const& graph, Value given, int64_t background) {
    Value const scores = given.rank() == 4 ? squeeze(graph, given, {3}) : given;
    requireRank(scores, 3, "the scores");
    Term const isBackground = equal(ops::iota(graph, scores.dim(2)), static_cast<double>(background));
    return background < 0 ? scores : emit(graph, where(isBackground, -HUGE_VAL, scores));
}

Value boxesByClass(Graph const& graph, Value boxes) { return boxes.rank() == 3 ? unsqueeze(graph, boxes, {2}) : boxes; }

Value survivorsOf(Graph const& graph, Value boxes, Value scores, int64_t limit, double overlap, double least) {
    return survivingScores(graph, {boxes, scores, graph.scalar(static_cast<double>(limit), Type::kInt64),
                                   graph.scalar(overlap, Type::kFloat32), graph.scalar(least, Type::kFloat32)});
}

Values detections(Graph const& graph, Value boxes, Ranking const& best, double noClass) {
    Term const classes = scalarOf(graph, boxes.dim(2));
    Value const places = emit(graph, best.boxes * classes + apply(Opcode::kModulo, best.classes, classes));
    Value const chosen = graph.add(ops::GatherNd{1}, {mergeAxes(graph, boxes, 1, 3), unsqueeze(graph, places, {2})});
    return {ops::reduce(graph, ops::cast(graph, best.isFound, Type::kInt32), ops::Reduction::kSum, {1}),
            emit(graph, where(unsqueeze(graph, best.isFound, {2}), chosen, 0)),
            emit(graph, where(best.isFound, best.scores, 0)),
            emit(graph, where(best.isFound, best.classes, noClass).as(Type::kInt32))};
}

} // namespace kiln::lowering
