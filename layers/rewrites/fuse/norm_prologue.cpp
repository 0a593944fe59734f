// The pointwise work before a norm, typically a residual sum, becomes its prologue.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

bool absorb(Graph const& graph, Node node, Value sum) {
    auto norm = node.as<ops::Normalize>();
    Values const operands = epilogueOf(node).inputs;
    bool const isShared = !sum.soleUser();
    // A sum that others need becomes the second output, so it must be the norm's very input, and the
    // epilogue must not wait for it.
    if (!source<ops::Pointwise>(sum) || sum.shape() != node.output().shape() ||
        (isShared && !(norm.prologue.empty() && norm.twin.empty())) ||
        std::any_of(operands.begin() + 1, operands.end(), [&](Value operand) { return mayDependOn(operand, sum); })) {
        return false;
    }
    Formula prologue =
        substitute(formulaOf(norm.prologue, ownInputs(node), sum.type()), sum, formulaOf(sum.producer()));
    if (!prologue.fitsKernel() || prologue.inputs.empty()) {
        return false;
    }
    norm.prologue = prologue.program;
    norm.alsoGivesInput = norm.alsoGivesInput || isShared;
    prologue.inputs.insert(prologue.inputs.end(), operands.begin() + 1, operands.end());
    Node const fused = graph.addNode(norm, prologue.inputs);
    for (size_t index = 0; index < node.outputCount(); ++index) {
        replace(graph, node.output(index), fused.output(index));
    }
    return !isShared || replace(graph, sum, fused.output(1));
}

bool fusePrologue(Node node, Graph const& graph) {
    return std::ranges::any_of(ownInputs(node), [&](Value sum) { return absorb(graph, node, sum); });
}

/// Late, since until then the work may join the epilogue of its producer.
bool moveReshapeBeforeWork(Node node, Graph const& graph) {
    auto const norm = node.as<ops::Normalize>();
    Value const rows = node.input();
    Node const work = source<ops::Reshape>(rows) ? soleSource<ops::Pointwise>(rows.producer().input()) : Node();
    if (!work || !norm.prologue.empty() || norm.firstAxis != rows.rank() - 1 || work.output().rank() == 0 ||
        work.output().dim(-1) != rows.dim(-1)) {
        return false;
    }
    Values inputs = work.inputs();
    auto const shapeOf = [&](Value input) {
        return reshapedOperand(input.shape(), work.output().shape(), rows.shape());
    };
    if (!std::ranges::all_of(inputs, [&](Value input) { return shapeOf(input).has_value(); })) {
        return false;
    }
    for (Value& input : inputs) {
        input = ops::reshape(graph, input, *shapeOf(input));
    }
    return replace(graph, rows, repeat(graph.named(work.name()), work, inputs));
}

} // namespace

KILN_REGISTER(registry) {
    constexpr auto kLatePhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 10);
    addRewrite<moveReshapeBeforeWork>(registry, "reshape-before-norm-prologue", ops::Normalize::op(), kLatePhase);
    addRewrite<fusePrologue>(registry, "fuse-late-norm-prologue", ops::Normalize::op(), kLatePhase);
    addRewrite<fusePrologue>(registry, "fuse-norm-prologue", ops::Normalize::op(), Phase::kFuse);
}

} // namespace kiln::rewrites
