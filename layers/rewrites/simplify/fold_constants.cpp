// Computes at build time what depends on constants or on shapes alone.
#include "layers/rewrites/support/blocked.h"
#include "layers/rewrites/support/checks.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/abi/inner_values.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/window.h>

namespace kiln::rewrites {
namespace {

/// A folded result has at most this many elements, or as many as the constants that it comes from.
constexpr int64_t kMaxNewElements = 1 << 18;
/// A reference takes seconds for this many, and a kernel milliseconds.
constexpr int64_t kMaxProducts = 1 << 29;

bool isReordering(Node node) { return node.is<ops::Reshape>() || node.is<ops::Transpose>(); }

/// Whether these weights multiply a tensor that was dequantized too.
bool meetsDequantized(Value weights) {
    return std::ranges::any_of(weights.users(), [](Node user) {
        if (isReordering(user)) {
            return meetsDequantized(user.output());
        }
        Node other = user.input().producer();
        while (isReordering(other)) {
            other = other.input().producer();
        }
        return (user.is<ops::Conv>() || user.is<ops::MatMul>()) && other.is<ops::Dequantize>();
    });
}

/// 8-bit products want the integers and their scales. What none takes is folded by "spell-out-dequantize".
bool keepsQuantizedWeights(Node node, Environment environment) {
    return node.is<ops::Dequantize>() && isEightBit(node.input().type()) && node.input().rank() > 1 &&
           (isEightBitBuild(environment) || (fusesQuantization(environment) && meetsDequantized(node.output())));
}

/// For the ops whose work grows faster than their tensors.
Dim productsOf(Node node) {
    Dim const results = node.output().count();
    if (node.is<ops::Conv>() || node.is<ops::QuantizedConv>() || node.is<ops::Deconv>()) {
        return (node.is<ops::Deconv>() ? node.input().count() : results) * volume(node.input(1).shape(), 1);
    }
    if (node.is<ops::MatMul>() || node.is<ops::QuantizedMatMul>()) {
        return results * node.input().dim(-1);
    }
    if (node.is<ops::Attention>() || node.is<ops::QuantizedAttention>()) {
        return (node.input().count() + results) * node.input(1).dim(1);
    }
    return node.is<ops::Pool>() ? results * volume(toShape(node.as<ops::Pool>().window)) : 0;
}

bool isWorthFolding(Node node) {
    int64_t given = 0;
    for (Value const input : node.inputs()) {
        Node const expand = source<ops::Expand>(input);
        Value const stored = expand && optimumOf(input.count()) <= kMaxNewElements ? expand.input() : input;
        if (!isFoldable(stored) || !isStatic(input.shape())) {
            return false;
        }
        given += toInt(stored.count());
    }
    // An expand costs nothing as it is, and its users may do without it.
    int64_t const limit = node.is<ops::Expand>() ? given : std::max(given, kMaxNewElements);
    return optimumOf(productsOf(node)) <= kMaxProducts && std::ranges::all_of(node.outputs(), [&](Value output) {
               return isStatic(output.shape()) && toInt(output.count()) <= limit;
           });
}

/// A constant would round what an operator computes on its way. Once fused with its users, the node is folded whole.
bool givesNarrowInnerValue(Node node, Graph const& graph) {
    return std::ranges::any_of(node.outputs(), [&](Value output) {
        return sizeOf(output.type()) == 2 && innerValuesOf(graph.raw()).isMarked(*output.info());
    });
}

bool foldConstants(Node node, Graph const& graph, Environment environment) {
    if (!isPure(node) || !isWorthFolding(node) || keepsQuantizedWeights(node, environment) ||
        givesNarrowInnerValue(node, graph) || makesBlockedWeights(node)) {
        return false;
    }
    // It is folded once its check is known to pass, and has been dropped.
    if (mayNeverRun(graph) && std::ranges::any_of(node.info()->attributes, asksForCheck)) {
        return false;
    }
    bool changed = false;
    for (Value const output : node.outputs()) {
        bool const isNeeded = output.isOutput() || !output.info()->users.empty();
        if (Value const folded = isNeeded ? graph.evaluate(output) : Value()) {
            changed = replace(graph, output, folded);
        }
    }
    return changed;
}

bool foldElements(Node node, Graph const& graph) {
    Value const output = node.output();
    if (node.outputCount() != 1 || !output.hasElements() || node.is<ops::Literal>() || !isPure(node)) {
        return false;
    }
    return replace(graph, output, ops::literal(graph, output.elements(), toInts(output.shape()), output.type()));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<foldConstants>(registry, "fold-constants", "", Phase::kSimplify);
    addRewrite<foldElements>(registry, "fold-elements", "", Phase::kSimplify);
}

} // namespace kiln::rewrites
