// A norm reads its rows from anywhere, so a copy that only rearranges them, before or after it, need not be made.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

/// After rolls have become gathers, and before gathers go into norms.
constexpr auto kPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 20);

/// A gather that takes as many rows as its table has, all of which exist.
bool reordersRows(Node node) {
    if (!node.is<ops::Gather>() || node.as<ops::Gather>().axis != 0 || node.input().rank() != 2) {
        return false;
    }
    Value const indices = node.input(1);
    bool areInRange = indices.isConstant() && indices.count() == node.input().dim(0);
    for (int64_t index = 0; areInRange && index < toInt(indices.count()); ++index) {
        areInRange = indices.integer(index) >= 0 && indices.integer(index) < toInt(indices.count());
    }
    return areInRange;
}

/// A transpose is only a view until a reshape joins its axes.
bool copiesRows(Node node) {
    return node.is<ops::Transpose>() && node.as<ops::Transpose>().order.back() == node.output().rank() - 1 &&
           node.output().soleUser().is<ops::Reshape>();
}

bool moveBeforeNorm(Node node, Graph const& graph) {
    auto norm = node.as<ops::Normalize>();
    Value const normal = node.output();
    Value const rows = normal.soleUser().is<ops::Reshape>() ? normal.soleUser().output() : normal;
    Node const move = rows.soleUser();
    Values inputs = node.inputs();
    auto const isOneRow = [](Value operand) { return operand.rank() == 0 || operand.count() == operand.dim(-1); };
    if (!move || isPinned(move) || isPinned(rows.producer()) || node.outputCount() != 1 || !norm.prologue.empty() ||
        norm.firstAxis != normal.rank() - 1 || rows.rank() == 0 || rows.dim(-1) != normal.dim(-1) ||
        !std::all_of(inputs.begin() + 1, inputs.end(), isOneRow) || !(copiesRows(move) || reordersRows(move))) {
        return false;
    }
    Values moved = move.inputs();
    moved[0] = ops::reshape(graph, inputs[0], rows.shape());
    for (size_t index = 1; index < inputs.size(); ++index) {
        inputs[index] = ops::reshape(graph, inputs[index], {inputs[index].count()});
    }
    inputs[0] = repeat(graph.named(move.name()), move, moved);
    norm.firstAxis = inputs[0].rank() - 1;
    return replace(graph, move.output(), graph.add(norm, inputs));
}

/// In `shape`, where the norm's rows and columns stay apart there.
bool reshapeNorm(Node node, Graph const& graph, Shape const& shape) {
    auto norm = node.as<ops::Normalize>();
    Shape const own = node.output().shape();
    Dim const rows = volume(own, 0, norm.firstAxis);
    Dim const columns = volume(own, norm.firstAxis);
    norm.firstAxis = std::ssize(shape);
    while (norm.firstAxis > 0 && volume(shape, norm.firstAxis) != columns) {
        --norm.firstAxis;
    }
    Values inputs = node.inputs();
    auto const shapeOf = [&](Value input) { return reshapedOperand(input.shape(), own, shape); };
    if (volume(shape, 0, norm.firstAxis) != rows || volume(shape, norm.firstAxis) != columns ||
        !std::ranges::all_of(inputs, [&](Value input) { return shapeOf(input).has_value(); })) {
        return false;
    }
    for (Value& input : inputs) {
        input = ops::reshape(graph, input, *shapeOf(input));
    }
    Node const reshaped = graph.addNode(norm, inputs);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        replace(graph, node.output(index), ops::reshape(graph, reshaped.output(index), own));
    }
    return true;
}

bool takeShapeOfMove(Node node, Graph const& graph) {
    Values sources = node.inputs();
    sources.resize(node.as<ops::Normalize>().sourceCount());
    auto const isMoved = [](Value value) {
        return soleSource<ops::Transpose>(value) || soleSource<ops::Gather>(value);
    };
    // Of two moves in different shapes, it would take each in turn.
    if (std::ranges::any_of(sources, isMoved)) {
        return false;
    }
    return std::ranges::any_of(sources, [&](Value source) {
        Value const moved = soleSource<ops::Reshape>(source) ? source.producer().input() : Value();
        if (!moved || !isMoved(moved) || source.shape() != node.output().shape()) {
            return false;
        }
        bool const isGathered = moved.producer().is<ops::Gather>();
        return (isGathered ? reordersRows(moved.producer()) : moved.rank() > source.rank()) &&
               reshapeNorm(node, graph, moved.shape());
    });
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<moveBeforeNorm>(registry, "move-rows-before-norm", ops::Normalize::op(), kPhase);
    addRewrite<takeShapeOfMove>(registry, "norm-in-shape-of-move", ops::Normalize::op(), kPhase);
}

} // namespace kiln::rewrites
