// A roll is a concat of slices, which takes a copy for each slice and axis, and a window partition beside it takes
// another. One gather of rows does all of that in one pass.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

#include <deque>

namespace kiln::rewrites {
namespace {

/// With shorter rows, their numbers would be a large part of what is read.
constexpr int64_t kShortestRow = 16;
/// The numbers are a constant of the plan.
constexpr int64_t kMostRows = int64_t{1} << 20;

/// Null unless `concat` joins slices of one tensor, and those are its only users.
Value rolledBy(Node concat) {
    Node const first = soleSource<ops::Slice>(concat.input());
    auto const isPiece = [&](Value piece) {
        return soleSource<ops::Slice>(piece) && piece.producer().input() == first.input();
    };
    bool const isRoll = first && std::ranges::all_of(concat.inputs(), isPiece) && concat.inputCount() > 1 &&
                        first.input().shape() == concat.output().shape();
    return isRoll ? first.input() : Value();
}

/// What `node` rearranges, if it moves whole rows of the last axis. Else null.
Value rearrangedBy(Node node) {
    if (!node || isPinned(node) || node.output().rank() == 0) {
        return {};
    }
    int64_t const last = node.output().rank() - 1;
    if (node.is<ops::Concat>()) {
        auto const hasWholeRows = [](Value piece) { return piece.producer().as<ops::Slice>().steps.back() == 1; };
        Value const whole = node.as<ops::Concat>().axis != last ? rolledBy(node) : Value();
        return whole && std::ranges::all_of(node.inputs(), hasWholeRows) ? whole : Value();
    }
    bool const keepsRows =
        (node.is<ops::Transpose>() && node.as<ops::Transpose>().order.back() == last) ||
        (node.is<ops::Reshape>() && node.input().rank() > 0 && node.input().dim(-1) == node.output().dim(-1));
    return keepsRows ? node.input() : Value();
}

/// The node that rearranges `value` further, if nothing else needs that. Else null.
Node nextMove(Value value) {
    std::vector<Node> const users = value.users();
    if (users.empty() || value.isOutput() || value.info()->hasStorage) {
        return {};
    }
    Node const next = users[0].is<ops::Slice>() ? users[0].output().soleUser() : users[0];
    return rearrangedBy(next) == value && users.size() == next.inputCount() ? next : Node();
}

/// What `move` makes of the rows' numbers, which have a last axis of 1.
Value applied(Graph const& graph, Node move, Value numbers) {
    auto const withShortRows = [](Shape shape) { return shape.back() = 1, shape; };
    if (move.is<ops::Reshape>()) {
        return ops::reshape(graph, numbers, withShortRows(move.output().shape()));
    }
    if (move.is<ops::Transpose>()) {
        return repeat(graph, move, {numbers});
    }
    Values pieces;
    for (Value const piece : move.inputs()) {
        auto slice = piece.producer().as<ops::Slice>();
        slice.sizes = withShortRows(slice.sizes);
        pieces.push_back(graph.add(slice, {numbers}));
    }
    return repeat(graph, move, pieces);
}

bool rollAsGather(Node roll, Graph const& graph) {
    Value start = rearrangedBy(roll);
    if (!start || !isStatic(start.shape()) || sizeOf(start.type()) == 1 || toInt(start.dim(-1)) < kShortestRow) {
        return false;
    }
    Dim const rows = floorDiv(start.count(), start.dim(-1));
    if (rows == 0 || toInt(rows) > kMostRows) {
        return false;
    }
    std::deque<Node> moves{roll};
    while (nextMove(start) && rearrangedBy(start.producer())) {
        moves.push_front(start.producer());
        start = rearrangedBy(start.producer());
    }
    while (Node const next = nextMove(moves.back().output())) {
        moves.push_back(next);
    }
    // A roll alone is one pass already, and takes its tensor in any layout.
    if (std::ranges::count_if(moves, [](Node move) { return !move.is<ops::Reshape>(); }) < 2) {
        return false;
    }
    Shape shape = start.shape();
    shape.back() = 1;
    Value numbers = ops::reshape(graph, ops::cast(graph, ops::iota(graph, rows), Type::kInt32), shape);
    for (Node const move : moves) {
        numbers = applied(graph, move, numbers);
    }
    // Null where a shift depends on the inputs.
    Value const order = graph.evaluate(ops::reshape(graph, numbers, {rows}));
    if (!order) {
        return false;
    }
    Value const end = moves.back().output();
    Value const moved = graph.add(ops::Gather{}, {ops::reshape(graph, start, {rows, start.dim(-1)}), order});
    return replace(graph, end, ops::reshape(graph, moved, end.shape()));
}

} // namespace

KILN_REGISTER(registry) { addRewrite<rollAsGather>(registry, "roll-as-gather", ops::Concat::op(), Phase::kFinish); }

} // namespace kiln::rewrites
