// GELU written out, in any order of its products: x / 2 * (1 + gate(a polynomial of x)).
#include "layers/rewrites/support/rewrite.h"
#include "layers/rewrites/support/subexpression.h"

#include <kiln/ops/pointwise.h>

#include <map>
#include <numbers>

namespace kiln::rewrites {
namespace {

using enum Opcode;

constexpr int kMaxDepth = 6;
constexpr double kTanhSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kTanhCubic = 0.044715;

/// Coefficients, by the powers of x and of the gate.
using Polynomial = std::map<std::pair<int, int>, double>;

bool isArithmetic(Subexpression term) {
    return term.opcode() == kAdd || term.opcode() == kMultiply || term.scaling().first;
}

std::optional<Polynomial> expandTerm(Subexpression term, Subexpression x, Subexpression gate, int depth = 0) {
    if (term == x || term == gate) {
        return Polynomial{{{term == x, term == gate}, 1}};
    }
    if (term.scalar()) {
        return Polynomial{{{0, 0}, *term.scalar()}};
    }
    if (!isArithmetic(term) || depth == kMaxDepth) {
        return {};
    }
    auto const left = expandTerm(term.operand(0), x, gate, depth + 1);
    auto const right = left ? expandTerm(term.operand(1), x, gate, depth + 1) : std::nullopt;
    if (!right) {
        return {};
    }
    Polynomial result = term.opcode() == kAdd ? *left : Polynomial();
    for (auto const& [powers, coefficient] : *right) {
        if (term.opcode() == kAdd) {
            result[powers] += coefficient;
            continue;
        }
        for (auto const& [others, factor] : *left) {
            result[{powers.first + others.first, powers.second + others.second}] +=
                term.opcode() == kDivide ? factor / coefficient : factor * coefficient;
        }
    }
    return result;
}

/// Models spell the constants with five digits or more, and 16-bit types round them.
bool matches(std::optional<Polynomial> const& found, Polynomial const& wanted, Type type) {
    double const tolerance = sizeOf(type) > 2 ? 2e-5 : type == Type::kFloat16 ? 1e-3 : 8e-3;
    return found && std::ranges::equal(*found, wanted, [&](auto const& left, auto const& right) {
               return left.first == right.first && std::abs(left.second / right.second - 1) <= tolerance;
           });
}

/// The terms that sums and products lead to, the nearest first.
std::vector<Subexpression> ingredientsOf(Subexpression root) {
    constexpr size_t kMaxTerms = 16;
    std::vector<Subexpression> terms{root};
    for (size_t index = 0; index < terms.size() && terms.size() < kMaxTerms; ++index) {
        if (Subexpression const term = terms[index]; isArithmetic(term)) {
            terms.insert(terms.end(), {term.operand(0), term.operand(1)});
        }
    }
    return terms;
}

bool isGelu(Subexpression root, Subexpression x, Subexpression gate) {
    Polynomial const argument = gate.opcode() == kErf
                                    ? Polynomial{{{1, 0}, 1 / std::numbers::sqrt2}}
                                    : Polynomial{{{1, 0}, kTanhSlope}, {{3, 0}, kTanhSlope * kTanhCubic}};
    return matches(expandTerm(root, x, gate), {{{1, 0}, 0.5}, {{1, 1}, 0.5}}, root.type()) &&
           matches(expandTerm(gate.operand(), x, gate), argument, root.type());
}

bool recognizeGelu(Node node, Graph const& graph) {
    Subexpression const root = node.output();
    std::vector<Subexpression> const terms = ingredientsOf(root);
    for (Subexpression const& gate : terms) {
        if (gate.opcode() != kErf && gate.opcode() != kTanh) {
            continue;
        }
        for (Subexpression const& x : terms) {
            if (x.value() && x.value().shape() == node.output().shape() && isGelu(root, x, gate)) {
                return replace(graph, node.output(),
                               ops::compute(graph, gate.opcode() == kErf ? kGelu : kGeluTanh, {x.value()}));
            }
        }
    }
    return false;
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<recognizeGelu>(registry, "recognize-gelu", ops::Pointwise::op(), Phase::kRecognize);
}

} // namespace kiln::rewrites
