// The canonical form of a Dim: an integer polynomial over atoms.
#pragma once

#include <kiln/sdk/dim.h>

#include <optional>

namespace kiln::core {

/// A symbol, or an operation that polynomials cannot express.
struct Atom {
    size_t id = 0;
    bool isSymbol = false;
    DimOp op = DimOp::kAdd;
    Dim left;
    Dim right;
    std::string name;
    DimRange range{};
    int64_t optimum = 0;
};

/// Sorted by id.
using Factors = std::vector<Atom const*>;

struct Monomial {
    Factors factors;
    int64_t coefficient = 0;
};

/// In graded lexicographic order, so the constant term is last. No coefficient is 0.
using Polynomial = std::vector<Monomial>;

Polynomial sum(Polynomial const& left, Polynomial const& right);
Polynomial product(Polynomial const& left, Polynomial const& right);
Polynomial negated(Polynomial const& polynomial);
/// The quotient, when the division leaves no remainder.
std::optional<Polynomial> exactQuotient(Polynomial dividend, Polynomial const& divisor);

/// Bounds of `op` over operands within the given bounds.
DimRange boundsOf(DimOp op, DimRange left, DimRange right);

/// Computes a polynomial in another domain, which has constant(), atom() and apply().
template <typename Domain>
auto fold(Polynomial const& polynomial, Domain& domain) {
    using Result = decltype(domain.constant(0));
    std::optional<Result> total;
    for (Monomial const& term : polynomial) {
        std::optional<Result> part;
        if (term.coefficient != 1 || term.factors.empty()) {
            part = domain.constant(term.coefficient);
        }
        for (Atom const* atom : term.factors) {
            Result const factor = domain.atom(*atom);
            part = part ? domain.apply(DimOp::kMultiply, *part, factor) : factor;
        }
        total = total ? domain.apply(DimOp::kAdd, *total, *part) : *part;
    }
    return total ? *total : domain.constant(0);
}

} // namespace kiln::core
