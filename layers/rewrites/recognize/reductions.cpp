// LayerNorm, RMSNorm and softmax written out as reductions and arithmetic.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"
#include "layers/rewrites/support/subexpression.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;
using ops::Reduction;

struct Reduced {
    Subexpression input;
    Ints axes;

    bool operator==(Reduced const& other) const = default;
};

/// Its input is null unless `term` is a reduction of that kind.
Reduced reducedBy(Reduction kind, Subexpression term) {
    Node const node = source<ops::Reduce>(term.value());
    if (!node || node.as<ops::Reduce>().kind != kind) {
        return {};
    }
    return {node.input(), node.as<ops::Reduce>().axes};
}

/// x, when `term` is x minus a reduction of x over `axes`.
Value shiftedBy(Reduction kind, Ints const& axes, Subexpression term) {
    Subexpression const x = term.operandOf(kSubtract, 0);
    return reducedBy(kind, term.operandOf(kSubtract, 1)) == Reduced{x, axes} ? x.value() : Value();
}

Subexpression baseOf(Subexpression term, double exponent) {
    return term.operandOf(kPower, 1).scalar() == exponent ? term.operand() : Subexpression();
}

Subexpression underRoot(Subexpression term) { return term.opcode() == kSqrt ? term.operand() : baseOf(term, 0.5); }

Subexpression underOne(Subexpression term) {
    return term.operandOf(kDivide).scalar() == 1 ? term.operand(1) : term.operandOf(kReciprocal);
}

/// (a, b) when `term` is a / b, or a * (1 / b).
std::pair<Subexpression, Subexpression> asQuotient(Subexpression term) {
    for (auto const& [dividend, factor] : term.eitherWay(kMultiply)) {
        if (underOne(factor)) {
            return {dividend, underOne(factor)};
        }
    }
    return {term.operandOf(kDivide, 0), term.operandOf(kDivide, 1)};
}

/// (a, b) when `term` is a / sqrt(b).
std::pair<Subexpression, Subexpression> asQuotientOfRoot(Subexpression term) {
    for (auto const& [dividend, factor] : term.eitherWay(kMultiply)) {
        if (baseOf(factor, -0.5)) {
            return {dividend, factor.operand()};
        }
    }
    auto const [dividend, divisor] = asQuotient(term);
    return {dividend, underRoot(divisor)};
}

/// A norm runs over the last axes, so others are moved there and back.
Value normalizeOver(Graph const& graph, Value x, Ints const& axes, ops::Normalize norm) {
    Ints order = identityOrder(x.rank());
    std::erase_if(order, [&](int64_t axis) { return std::ranges::binary_search(axes, axis); });
    norm.firstAxis = std::ssize(order);
    order.insert(order.end(), axes.begin(), axes.end());
    if (std::ranges::is_sorted(order)) {
        return graph.add(norm, {x});
    }
    return ops::transpose(graph, graph.add(norm, {ops::transpose(graph, x, order)}), inverseOrder(order));
}

bool recognizeNorm(Node node, Graph const& graph) {
    auto const [deviation, radicand] = asQuotientOfRoot(node.output());
    for (auto const& [variance, epsilon] : radicand.eitherWay(kAdd)) {
        auto const [square, axes] = reducedBy(Reduction::kMean, variance);
        if (!deviation.value() || !(epsilon.scalar() >= 0) || axes.empty() ||
            square.operandOf(kMultiply, 0) != deviation || square.operandOf(kMultiply, 1) != deviation) {
            continue;
        }
        Value const centered = shiftedBy(Reduction::kMean, axes, deviation);
        Value const x = centered ? centered : deviation.value();
        ops::Normalize const norm{.epsilon = *epsilon.scalar(), .centered = static_cast<bool>(centered)};
        return isFloat(x.type()) && x.shape() == node.output().shape() && x.shape() == square.value().shape() &&
               replace(graph, node.output(), normalizeOver(graph, x, axes, norm));
    }
    return false;
}

bool recognizeSoftmax(Node node, Graph const& graph) {
    auto const [exponential, total] = asQuotient(node.output());
    auto const [summed, axes] = reducedBy(Reduction::kSum, total);
    Value const x = shiftedBy(Reduction::kMax, axes, exponential.operandOf(kExp));
    return x && summed == exponential && axes.size() == 1 && x.shape() == node.output().shape() &&
           replace(graph, node.output(), ops::softmax(graph, x, axes[0]));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<recognizeNorm>(registry, "recognize-norm", ops::Pointwise::op(), Phase::kRecognize);
    addRewrite<recognizeSoftmax>(registry, "recognize-softmax", ops::Pointwise::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
