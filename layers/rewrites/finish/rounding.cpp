// Rounding to 8 bits goes into the attention or the norm before it.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

/// Whether it only turns its one input into 8 bits.
bool isRounding(Node pointwise) { return pointwise.inputCount() == 1 && isEightBit(pointwise.output().type()); }

template <typename Schema>
bool roundIn(Node node, Graph const& graph) {
    Node const host = soleSource<Schema>(node.input());
    if (!host || isEightBit(node.input().type())) {
        return false;
    }
    auto attention = host.as<Schema>();
    Formula const before = formulaOf(attention.epilogue, {Value()}, node.input().type());
    attention.epilogue = substitute(formulaOf(node), node.input(), before).program;
    return replace(graph, node.output(), graph.named(host.name()).add(attention, host.inputs()));
}

bool roundInAttention(Node node, Graph const& graph) {
    return isRounding(node) && (roundIn<ops::Attention>(node, graph) || roundIn<ops::QuantizedAttention>(node, graph));
}

/// For a norm whose result is also needed in float, as a residual.
bool roundInNorm(Node node, Graph const& graph) {
    Node const host = isRounding(node) ? source<ops::Normalize>(node.input()) : Node();
    if (!host || host.output() != node.input() || !host.as<ops::Normalize>().twin.empty()) {
        return false;
    }
    auto norm = host.as<ops::Normalize>();
    norm.twin = node.as<ops::Pointwise>().program;
    Values const outputs = graph.named(host.name()).addNode(norm, host.inputs()).outputs();
    for (size_t index = 0; index < host.outputCount(); ++index) {
        replace(graph, host.output(index), outputs[index]);
    }
    return replace(graph, node.output(), outputs.back());
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<roundInAttention>(registry, "round-in-attention", ops::Pointwise::op(), Phase::kFinish);
    addRewrite<roundInNorm>(registry, "round-in-norm", ops::Pointwise::op(), Phase::kFinish);
}

} // namespace kiln::rewrites
