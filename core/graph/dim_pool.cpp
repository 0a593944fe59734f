#include "core/graph/dim_pool.h"

#include "core/graph/tuning_point.h"

#include <algorithm>
#include <numeric>

namespace kiln::core {
namespace {

/// A larger product stays unexpanded, or products of sums would grow exponentially.
constexpr size_t kMaxProductTerms = 64;

Polynomial termsOf(Dim dim) {
    if (!dim.isConstant()) {
        return expressionOf(dim).terms;
    }
    return dim.value == 0 ? Polynomial{} : Polynomial{{{}, dim.value}};
}

Atom const* asAtom(Monomial const& term) {
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0] : nullptr;
}

Atom const* asAtom(Dim dim) {
    return dim.isConstant() || expressionOf(dim).terms.size() != 1 ? nullptr : asAtom(expressionOf(dim).terms[0]);
}

/// Whether `whole` is `part`, or a nest of `op` over it and others.
bool contains(Dim whole, DimOp op, Dim part) {
    Atom const* const atom = asAtom(whole);
    return whole == part || (atom != nullptr && !atom->isSymbol && atom->op == op &&
                             (contains(atom->left, op, part) || contains(atom->right, op, part)));
}

std::pair<int64_t, int64_t> keyOf(Dim dim) {
    return {dim.isConstant() ? 1 : 0, dim.isConstant() ? dim.value : static_cast<int64_t>(expressionOf(dim).id)};
}

int64_t profileOptimumOf(Dim dim) { return dim.isConstant() ? dim.value : expressionOf(dim).optimum; }

struct Bounds {
    static DimRange constant(int64_t value) { return {value, value}; }
    static DimRange atom(Atom const& atom) { return atom.range; }
    static DimRange apply(DimOp op, DimRange left, DimRange right) { return boundsOf(op, left, right); }
};

struct Optimum {
    static int64_t constant(int64_t value) { return value; }
    static int64_t atom(Atom const& atom) { return atom.optimum; }
    static int64_t apply(DimOp op, int64_t left, int64_t right) { return applyToConstants(op, left, right); }
};

struct Printer {
    /// Expressions share their parts, so one written out in full may be exponentially long.
    int operationsLeft = 12;

    static std::string constant(int64_t value) { return toText(value); }
    std::string atom(Atom const& atom) {
        static char const* const kNames[] = {"add", "subtract", "multiply", "floordiv", "min",
                                             "max", "less",     "equal",    "broadcast"};
        if (atom.isSymbol || --operationsLeft < 0) {
            return atom.isSymbol ? atom.name : "...";
        }
        std::string const left = foldDim(atom.left, *this);
        return text(kNames[static_cast<int>(atom.op)], "(", left, ", ", foldDim(atom.right, *this), ")");
    }
    static std::string apply(DimOp op, std::string const& left, std::string const& right) {
        if (op == DimOp::kMultiply) {
            return left == "-1" ? "-" + right : left + "*" + right;
        }
        return right.starts_with('-') ? left + " - " + right.substr(1) : left + " + " + right;
    }
};

} // namespace

Atom const* asSymbol(Dim dim) {
    Atom const* const atom = asAtom(dim);
    return atom != nullptr && atom->isSymbol ? atom : nullptr;
}

Span<Atom const*> symbolsOf(Dim dim) { return dim.isConstant() ? Span<Atom const*>() : expressionOf(dim).symbols; }

Dim DimPool::addSymbol(std::string name, DimRange range, int64_t optimum) {
    std::scoped_lock const lock(mMutex);
    if (name.empty()) {
        name = text("size", mAtoms.size());
    }
    mAtoms.push_back({.id = mAtoms.size(),
                      .isSymbol = true,
                      .name = std::move(name),
                      .range = range,
                      .optimum = std::max(range.min, std::min(optimum, range.max))});
    return dimOf(mAtoms.back());
}

Dim DimPool::dimOf(Atom const& atom) {
    std::scoped_lock const lock(mMutex);
    return intern({{{&atom}, 1}});
}

Dim DimPool::apply(DimOp op, Dim left, Dim right) noexcept {
    if (left.isConstant() && right.isConstant()) {
        return applyToConstants(op, left.value, right.value);
    }
    std::scoped_lock const lock(mMutex);
    switch (op) {
    case DimOp::kAdd: return intern(sum(termsOf(left), termsOf(right)));
    case DimOp::kSubtract: return intern(sum(termsOf(left), negated(termsOf(right))));
    case DimOp::kMultiply: return multiply(left, right);
    case DimOp::kFloorDivide: return divide(left, right);
    case DimOp::kMin:
    case DimOp::kMax: return extreme(op, left, right);
    case DimOp::kLess:
    case DimOp::kEqual: return compare(op, left, right);
    case DimOp::kBroadcast: break;
    }
    return broadcast(left, right);
}

DimRange DimPool::range(Dim dim) const noexcept {
    return dim.isConstant() ? Bounds::constant(dim.value) : expressionOf(dim).range;
}

int64_t DimPool::optimum(Dim dim) const noexcept {
    AtPoint* const point = AtPoint::current();
    return point != nullptr ? foldDim(dim, *point) : profileOptimumOf(dim);
}

void DimPool::print(Dim dim, VByteSink& text) const noexcept {
    Printer printer;
    std::string const printed = foldDim(dim, printer);
    text.write(printed.data(), printed.size());
}

Dim DimPool::multiply(Dim left, Dim right) {
    Polynomial const first = termsOf(left);
    Polynomial const second = termsOf(right);
    bool const tooLarge = first.size() > 1 && second.size() > 1 && first.size() * second.size() > kMaxProductTerms;
    return tooLarge ? opaque(DimOp::kMultiply, left, right) : intern(product(first, second));
}

Dim DimPool::divide(Dim dividend, Dim divisor) {
    if (divisor == 0) {
        return 0;
    }
    if (divisor.isConstant() && divisor.value != INT64_MIN) {
        return divideByConstant(termsOf(divisor.value < 0 ? -dividend : dividend), std::abs(divisor.value));
    }
    // Cancelling takes the divisor to be non-zero. That is what resolves the -1 of a reshape.
    if (std::optional<Polynomial> quotient = exactQuotient(termsOf(dividend), termsOf(divisor))) {
        return intern(std::move(*quotient));
    }
    return opaque(DimOp::kFloorDivide, dividend, divisor);
}

Dim DimPool::divideByConstant(Polynomial const& dividend, int64_t divisor) {
    Polynomial whole;
    Polynomial rest;
    int64_t constant = 0;
    int64_t common = divisor;
    for (Monomial const& term : dividend) {
        if (term.factors.empty()) {
            constant = term.coefficient;
        } else if (term.coefficient % divisor == 0) {
            whole.push_back({term.factors, term.coefficient / divisor});
        } else {
            rest.push_back(term);
            common = std::gcd(common, term.coefficient % divisor);
        }
    }
    Dim const outside = intern(whole) + floorDiv(constant, divisor);
    if (rest.empty()) {
        return outside;
    }
    for (Monomial& term : rest) {
        term.coefficient /= common;
    }
    int64_t const offset = (constant % divisor + (constant % divisor < 0 ? divisor : 0)) / common;
    divisor /= common;
    if (rest.front().coefficient < 0) {
        return outside - floorDiv(intern(negated(rest)) + (divisor - 1 - offset), divisor);
    }
    Atom const* const inner = rest.size() == 1 ? asAtom(rest.front()) : nullptr;
    if (inner != nullptr && !inner->isSymbol && inner->op == DimOp::kFloorDivide && inner->right.isConstant()) {
        return outside + floorDiv(inner->left + inner->right * offset, inner->right * divisor);
    }
    return outside + opaque(DimOp::kFloorDivide, intern(rest) + offset, divisor);
}

bool DimPool::neverExceeds(Dim low, Dim high) {
    return range(low).max <= range(high).min || range(high - low).min >= 0 || contains(low, DimOp::kMin, high) ||
           contains(high, DimOp::kMax, low);
}

Dim DimPool::extreme(DimOp op, Dim left, Dim right) {
    if (neverExceeds(left, right)) {
        return op == DimOp::kMin ? left : right;
    }
    if (neverExceeds(right, left)) {
        return op == DimOp::kMin ? right : left;
    }
    return opaque(op, left, right);
}

Dim DimPool::compare(DimOp op, Dim left, Dim right) {
    Dim const gap = right - left;
    bool const isLess = range(left).max < range(right).min || range(gap).min > 0;
    if (op == DimOp::kLess) {
        if (isLess || neverExceeds(right, left)) {
            return isLess ? 1 : 0;
        }
        return opaque(op, 0, gap);
    }
    if (gap.isConstant() || isLess || range(right).max < range(left).min || range(gap).max < 0) {
        return gap == 0 ? 1 : 0;
    }
    return opaque(op, termsOf(gap).front().coefficient < 0 ? -gap : gap, 0);
}

Dim DimPool::broadcast(Dim left, Dim right) {
    auto const decides = [](Dim dim, Dim other) {
        return other == 1 || isEqual(dim, 1) == 0 || contains(dim, DimOp::kBroadcast, other);
    };
    if (right.isConstant() && decides(right, left)) {
        return right;
    }
    if (decides(left, right)) {
        return left;
    }
    return decides(right, left) ? right : opaque(DimOp::kBroadcast, left, right);
}

Dim DimPool::intern(Polynomial terms) {
    if (terms.empty() || terms.front().factors.empty()) {
        return terms.empty() ? 0 : terms.front().coefficient;
    }
    std::vector<int64_t> key;
    for (Monomial const& term : terms) {
        key.insert(key.end(), {term.coefficient, static_cast<int64_t>(term.factors.size())});
        for (Atom const* atom : term.factors) {
            key.push_back(static_cast<int64_t>(atom->id));
        }
    }
    Expression const*& known = mExpressionIndex[key];
    if (known == nullptr) {
        Factors symbols;
        for (Monomial const& term : terms) {
            for (Atom const* atom : term.factors) {
                if (atom->isSymbol) {
                    symbols.push_back(atom);
                }
                for (Dim const operand : {atom->left, atom->right}) {
                    symbols.insert(symbols.end(), symbolsOf(operand).begin(), symbolsOf(operand).end());
                }
            }
        }
        std::ranges::sort(symbols, {}, &Atom::id);
        symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
        Bounds bounds;
        Optimum optimum;
        known = &mExpressions.emplace_back(
            Expression{mExpressions.size(), terms, fold(terms, bounds), fold(terms, optimum), std::move(symbols)});
    }
    return {this, reinterpret_cast<int64_t>(known)};
}

Dim DimPool::opaque(DimOp op, Dim left, Dim right) {
    if (op != DimOp::kFloorDivide && op != DimOp::kLess && keyOf(right) < keyOf(left)) {
        std::swap(left, right);
    }
    DimRange const bounds = boundsOf(op, range(left), range(right));
    if (bounds.min == bounds.max) {
        return bounds.min;
    }
    Atom const*& known = mAtomIndex[{static_cast<int64_t>(op), keyOf(left).first, keyOf(left).second,
                                     keyOf(right).first, keyOf(right).second}];
    if (known == nullptr) {
        known = &mAtoms.emplace_back(
            Atom{.id = mAtoms.size(),
                 .op = op,
                 .left = left,
                 .right = right,
                 .range = bounds,
                 .optimum = applyToConstants(op, profileOptimumOf(left), profileOptimumOf(right))});
    }
    return dimOf(*known);
}

} // namespace kiln::core
