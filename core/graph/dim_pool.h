// Owns the symbolic integers of a graph, one copy of each, and simplifies them as they are made.
#pragma once

#include "core/graph/polynomial.h"

#include <deque>
#include <map>
#include <mutex>

namespace kiln::core {

/// Immutable. A Dim holds its address, so reading one takes no lock.
struct Expression {
    size_t id = 0;
    Polynomial terms;
    DimRange range{};
    int64_t optimum = 0;
    Factors symbols;
};

inline Expression const& expressionOf(Dim dim) { return *reinterpret_cast<Expression const*>(dim.value); }
/// Null unless `dim` is just one symbol.
Atom const* asSymbol(Dim dim);
Span<Atom const*> symbolsOf(Dim dim);

/// Computes a Dim in another domain; see fold().
template <typename Domain>
auto foldDim(Dim dim, Domain& domain) {
    return dim.isConstant() ? domain.constant(dim.value) : fold(expressionOf(dim).terms, domain);
}

constexpr DimRange kAnyLength{0, INT64_MAX};
constexpr DimRange kAnyInteger{INT64_MIN, INT64_MAX};

class DimPool final : public VDimPool {
public:
    Dim addSymbol(std::string name, DimRange range, int64_t optimum);
    Dim dimOf(Atom const& atom);

    Dim apply(DimOp op, Dim left, Dim right) noexcept override;
    DimRange range(Dim dim) const noexcept override;
    int64_t optimum(Dim dim) const noexcept override;
    void print(Dim dim, VByteSink& text) const noexcept override;

private:
    Dim multiply(Dim left, Dim right);
    Dim divide(Dim dividend, Dim divisor);
    Dim divideByConstant(Polynomial const& dividend, int64_t divisor);
    Dim extreme(DimOp op, Dim left, Dim right);
    Dim compare(DimOp op, Dim left, Dim right);
    Dim broadcast(Dim left, Dim right);
    bool neverExceeds(Dim low, Dim high);

    Dim intern(Polynomial terms);
    Dim opaque(DimOp op, Dim left, Dim right);

    std::recursive_mutex mMutex;
    std::deque<Atom> mAtoms;
    std::deque<Expression> mExpressions;
    std::map<std::vector<int64_t>, Atom const*> mAtomIndex;
    std::map<std::vector<int64_t>, Expression const*> mExpressionIndex;
};

} // namespace kiln::core
