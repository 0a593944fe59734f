// Attention whose operands and result all lie head by head takes each head as an item of the batch, so that its result
// needs no copy.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

bool swapsHeadsAndTokens(Node transpose) {
    return transpose && transpose.as<ops::Transpose>().order == Ints{0, 2, 1, 3};
}

/// Joining the axes of a view could take a copy.
bool isView(Node node) { return node.is<ops::Transpose>() || node.is<ops::Slice>() || node.is<ops::Expand>(); }

bool takeHeadsAsBatch(Node node, Graph const& graph) {
    constexpr size_t kMask = 3;
    Node const attention = swapsHeadsAndTokens(node) ? soleSource<ops::Attention>(node.input()) : Node();
    Shape const result = node.output().shape();
    if (!attention || result[1] == 1 || result[2] == 1) {
        return false;
    }
    Dim const planes = result[0] * result[1];
    Values inputs = attention.inputs();
    for (size_t index = 0; index < kMask; ++index) {
        Node const swap = source<ops::Transpose>(inputs[index]);
        if (!swapsHeadsAndTokens(swap) || isView(swap.input().producer()) || swap.input().dim(1) != result[1]) {
            return false;
        }
        inputs[index] = swap.input();
    }
    if (inputs.size() > kMask) {
        Shape const mask = padded(inputs[kMask].shape(), 4);
        if (mask[0] * mask[1] != 1 && (mask[0] != result[0] || mask[1] != result[1])) {
            return false;
        }
        inputs[kMask] = ops::reshape(graph, inputs[kMask], {mask[0] * mask[1], 1, mask[2], mask[3]});
    }
    for (size_t index = 0; index < kMask; ++index) {
        inputs[index] = ops::reshape(graph, inputs[index], {planes, inputs[index].dim(2), 1, inputs[index].dim(3)});
    }
    Value const flat = graph.named(attention.name()).add(attention.as<ops::Attention>(), inputs);
    return replace(graph, node.output(), ops::reshape(graph, flat, result));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<takeHeadsAsBatch>(registry, "attention-heads-as-batch", ops::Transpose::op(), Phase::kFinish);
}

} // namespace kiln::rewrites
