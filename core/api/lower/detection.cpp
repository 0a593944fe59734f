#include "core/api/lower/detection.h"

#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/indexing.h>

#include <cmath>

namespace kiln::api {

using namespace lowering;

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

} // namespace kiln::api
