// Matmuls of one input with different weights, such as Q, K and V, become one, followed by slices. The other
// way round, the two halves of a gated MLP's matmul become two, since its gate is then work for their epilogues.
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

/// Each slice must start where vector loads can read it in place.
constexpr int64_t kColumnAlignment = 8;

/// Null when it has none.
Value biasOf(Node matmul) { return matmul.inputCount() == 3 ? matmul.input(2) : Value(); }

bool isPlainProjection(Node node, Value input) {
    if (!node.is<ops::MatMul>() || isPinned(node) || node.input(0) != input || node.output().isOutput()) {
        return false;
    }
    // Merging weights that others share would store them twice.
    Value const weights = node.input(1);
    if (!isFoldable(weights) || weights.info()->users.size() != 1 || weights.rank() != 2 ||
        !isMultipleOf(weights.dim(1), kColumnAlignment)) {
        return false;
    }
    Value const bias = biasOf(node);
    bool const isRow = !bias || (isFoldable(bias) && bias.rank() > 0 && bias.dim(-1) == weights.dim(1) &&
                                 bias.count() == bias.dim(-1));
    return isRow && epilogueOf(node).program == biasEpilogue(bias, input.type()).program;
}

/// Such work is better in the matmul's epilogue, which a slice would rule out.
bool feedsPointwise(Node node) { return node.output().soleUser().is<ops::Pointwise>(); }

bool mergeSiblings(Node node, Graph const& graph) {
    Value const input = node.input();
    if (input.isConstant() || !isPlainProjection(node, input) || feedsPointwise(node)) {
        return false;
    }
    std::vector<Node> siblings = input.users();
    std::erase_if(siblings, [&](Node user) { return !isPlainProjection(user, input); });
    if (siblings.size() < 2 || std::ranges::any_of(siblings, feedsPointwise)) {
        return false;
    }

    Values weights;
    Values biases;
    for (Node const sibling : siblings) {
        Value const bias = biasOf(sibling);
        Shape const row{sibling.output().dim(-1)};
        weights.push_back(sibling.input(1));
        biases.push_back(bias ? ops::reshape(graph, bias, row)
                              : ops::expand(graph, graph.scalar(0, input.type()), row));
    }
    bool const hasBias = std::ranges::any_of(siblings, [](Node sibling) { return static_cast<bool>(biasOf(sibling)); });
    Formula const epilogue =
        biasEpilogue(hasBias ? graph.evaluate(ops::concat(graph, biases, 0)) : Value(), input.type());
    Value const merged =
        withEpilogue(graph, node, {input, graph.evaluate(ops::concat(graph, weights, 1))}, epilogue).output();

    Dim start = 0;
    for (Node const sibling : siblings) {
        Dim const width = sibling.output().dim(-1);
        replace(graph, sibling.output(), ops::slice(graph.named(sibling.name()), merged, -1, start, width));
        start = start + width;
    }
    return true;
}

/// Whether `user` takes one half of the columns, and hands them only to pointwise work.
bool isGateOperand(Node user) {
    if (!user.is<ops::Slice>() || isPinned(user) || user.output().isOutput()) {
        return false;
    }
    auto const slice = user.as<ops::Slice>();
    Shape shape = user.input().shape();
    shape.back() = floorDiv(shape.back(), 2);
    bool const isHalf = slice.sizes == shape && slice.steps == Shape(shape.size(), 1) &&
                        (slice.starts.back() == 0 || slice.starts.back() == shape.back());
    return isHalf && std::ranges::all_of(user.output().users(), [](Node next) { return next.is<ops::Pointwise>(); });
}

bool splitAtGate(Node node, Graph const& graph) {
    std::vector<Node> const halves = node.output().users();
    // With feedsPointwise, the two are not merged again.
    if (node.input().isConstant() || !isPlainProjection(node, node.input()) || halves.size() != 2 ||
        !std::ranges::all_of(halves, isGateOperand) || std::ranges::none_of(halves, feedsPointwise)) {
        return false;
    }
    for (Node const half : halves) {
        auto const columnsOf = [&](Value constant) {
            Dim const start = half.as<ops::Slice>().starts.back();
            return constant ? graph.evaluate(ops::slice(graph, constant, -1, start, half.output().dim(-1))) : Value();
        };
        Formula const epilogue = biasEpilogue(columnsOf(biasOf(node)), node.input().type());
        replace(graph, half.output(),
                withEpilogue(graph, node, {node.input(), columnsOf(node.input(1))}, epilogue).output());
    }
    return true;
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<mergeSiblings>(registry, "merge-sibling-matmuls", ops::MatMul::op(), Phase::kMerge);
    addRewrite<splitAtGate>(registry, "split-gated-matmul", ops::MatMul::op(), Phase::kMerge);
}

} // namespace kiln::rewrites
