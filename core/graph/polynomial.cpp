#include "core/graph/polynomial.h"

#include <algorithm>
#include <cmath>

namespace kiln::core {
namespace {

constexpr int kMaxQuotientTerms = 32;

bool byId(Atom const* left, Atom const* right) { return left->id < right->id; }

bool precedes(Monomial const& left, Monomial const& right) {
    if (left.factors.size() != right.factors.size()) {
        return left.factors.size() > right.factors.size();
    }
    return std::ranges::lexicographical_compare(left.factors, right.factors, byId);
}

Polynomial normalized(Polynomial terms) {
    std::ranges::sort(terms, precedes);
    Polynomial merged;
    for (Monomial& term : terms) {
        if (!merged.empty() && merged.back().factors == term.factors) {
            merged.back().coefficient = applyToConstants(DimOp::kAdd, merged.back().coefficient, term.coefficient);
        } else {
            merged.push_back(std::move(term));
        }
    }
    std::erase_if(merged, [](Monomial const& term) { return term.coefficient == 0; });
    return merged;
}

/// Holds every int64 exactly, and has infinities for the missing bounds.
using Wide = long double;

Wide widen(int64_t bound) {
    if (bound == INT64_MAX || bound == INT64_MIN) {
        return bound > 0 ? HUGE_VALL : -HUGE_VALL;
    }
    return static_cast<Wide>(bound);
}

int64_t narrow(Wide bound, int64_t unknown) {
    if (std::isnan(bound)) {
        return unknown;
    }
    return static_cast<int64_t>(std::clamp(bound, static_cast<Wide>(INT64_MIN), static_cast<Wide>(INT64_MAX)));
}

DimRange hull(std::initializer_list<Wide> corners) {
    return {narrow(std::min(corners), INT64_MIN), narrow(std::max(corners), INT64_MAX)};
}

Wide times(int64_t left, int64_t right) { return left == 0 || right == 0 ? 0 : widen(left) * widen(right); }

Wide over(int64_t left, int64_t right) {
    return std::isinf(widen(left)) ? widen(left) : widen(applyToConstants(DimOp::kFloorDivide, left, right));
}

DimRange quotientBounds(DimRange left, DimRange right) {
    if (right.min > 0) {
        return hull({over(left.min, right.min), over(left.min, right.max), over(left.max, right.min),
                     over(left.max, right.max)});
    }
    if (right.min == 0 && left.min >= 0) {
        return {0, left.max};
    }
    return hull({widen(left.min), widen(left.max), -widen(left.min), -widen(left.max)});
}

} // namespace

Polynomial sum(Polynomial const& left, Polynomial const& right) {
    Polynomial terms = left;
    terms.insert(terms.end(), right.begin(), right.end());
    return normalized(std::move(terms));
}

Polynomial product(Polynomial const& left, Polynomial const& right) {
    auto const sameCondition = [](Atom const* first, Atom const* second) {
        return first == second && first->range.min >= 0 && first->range.max <= 1;
    };
    Polynomial terms;
    for (Monomial const& first : left) {
        for (Monomial const& second : right) {
            Factors factors;
            std::ranges::merge(first.factors, second.factors, std::back_inserter(factors), byId);
            factors.erase(std::unique(factors.begin(), factors.end(), sameCondition), factors.end());
            terms.push_back(
                {std::move(factors), applyToConstants(DimOp::kMultiply, first.coefficient, second.coefficient)});
        }
    }
    return normalized(std::move(terms));
}

Polynomial negated(Polynomial const& polynomial) { return product(polynomial, {{{}, -1}}); }

std::optional<Polynomial> exactQuotient(Polynomial dividend, Polynomial const& divisor) {
    Polynomial quotient;
    Monomial const& unit = divisor.front();
    for (int step = 0; step < kMaxQuotientTerms && !dividend.empty(); ++step) {
        Monomial const& lead = dividend.front();
        Monomial part{{}, applyToConstants(DimOp::kFloorDivide, lead.coefficient, unit.coefficient)};
        if (applyToConstants(DimOp::kMultiply, part.coefficient, unit.coefficient) != lead.coefficient ||
            !std::ranges::includes(lead.factors, unit.factors, byId)) {
            break;
        }
        std::ranges::set_difference(lead.factors, unit.factors, std::back_inserter(part.factors), byId);
        dividend = sum(dividend, negated(product({part}, divisor)));
        quotient = sum(quotient, {part});
    }
    return dividend.empty() ? std::optional(quotient) : std::nullopt;
}

DimRange boundsOf(DimOp op, DimRange left, DimRange right) {
    switch (op) {
    case DimOp::kAdd:
        return {narrow(widen(left.min) + widen(right.min), INT64_MIN),
                narrow(widen(left.max) + widen(right.max), INT64_MAX)};
    case DimOp::kSubtract: return boundsOf(DimOp::kAdd, left, boundsOf(DimOp::kMultiply, right, {-1, -1}));
    case DimOp::kMultiply:
        return hull({times(left.min, right.min), times(left.min, right.max), times(left.max, right.min),
                     times(left.max, right.max)});
    case DimOp::kFloorDivide: return quotientBounds(left, right);
    case DimOp::kMin: return {std::min(left.min, right.min), std::min(left.max, right.max)};
    case DimOp::kMax: return {std::max(left.min, right.min), std::max(left.max, right.max)};
    case DimOp::kLess:
    case DimOp::kEqual: return {0, 1};
    case DimOp::kBroadcast: break;
    }
    return {std::min(left.min, right.min), std::max(left.max, right.max)};
}

} // namespace kiln::core
