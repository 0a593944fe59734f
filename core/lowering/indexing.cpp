#include "core/lowering/indexing.h"

#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/sampling.h>

#include <cmath>

namespace kiln::lowering {

Value oneHot(Graph const& graph, Value indices, Dim depth, Value values, int64_t axis) {
    Value const opened = unsqueeze(graph, indices, {axis});
    Term const given = Term(opened).as(Type::kInt64);
    Term const wanted = where(given < 0, given + scalarOf(graph, depth), given);
    Value const classes = positions(graph, depth, opened.rank() - static_cast<int64_t>(opened.axis(axis)));
    return emit(graph, where(equal(wanted, classes), pick(graph, values, 0, 1), pick(graph, values, 0, 0)));
}

Value reverseSequences(Graph const& graph, Value input, Value lengths, int64_t batchAxis, int64_t axis) {
    axis = static_cast<int64_t>(input.axis(axis));
    if (input.axis(batchAxis) == input.axis(axis)) {
        fail("the batch axis and the sequence axis are both ", axis);
    }
    requireRank(lengths, 1, "the lengths");
    Term const step = positions(graph, input.dim(axis), input.rank() - axis);
    Term const length =
        min(Term(alongAxis(graph, lengths, input, batchAxis)).as(Type::kInt64), scalarOf(graph, input.dim(axis)));
    Value const sources = ops::expand(graph, emit(graph, where(step < length, length - 1 - step, step)), input.shape());
    return graph.add(ops::GatherElements{axis}, {input, sources});
}

Value keepHighest(Graph const& graph, Value scores, int64_t axis, Dim count) {
    if (isAtMost(scores.dim(axis), count) == 1) {
        return scores;
    }
    Node const best = graph.addNode(ops::TopK{axis, minOf(scores.dim(axis), count)}, {scores});
    return graph.add(ops::ScatterElements{axis},
                     {filled(graph, scores.shape(), -HUGE_VAL, scores.type()), best.output(1), best.output(0)});
}

Value keepSurvivors(Graph const& graph, Suppression const& suppression) {
    auto const& [boxes, scores, limitPerClass, overlapThreshold, scoreThreshold, centered] = suppression;
    Value const chosen =
        graph.add(ops::Nms{centered}, {boxes, scores, limitPerClass, overlapThreshold, scoreThreshold});
    return graph.add(ops::ScatterNd(), {filled(graph, scores.shape(), -HUGE_VAL, scores.type()), chosen,
                                        graph.add(ops::GatherNd(), {scores, chosen})});
}

} // namespace kiln::lowering
