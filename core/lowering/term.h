// Elementwise formulas written as arithmetic: `emit(graph, x * sigmoid(x * 1.7))` is one pointwise node.
#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::lowering {

class Term {
public:
    Term(Value value);
    /// Takes the type of what it is combined with.
    Term(double number);
    Term(int number) : Term(static_cast<double>(number)) {}
    Term(Opcode opcode, std::vector<Term> operands);
    Term(Term const& other);
    Term& operator=(Term const& other);
    ~Term();

    Type type() const;
    Term as(Type type) const;

    friend Value emit(Graph const& graph, Term const& term);
    friend Value emitChecked(Graph const& graph, Term const& term, Term const& condition, std::string const& fault);

private:
    struct Tree;
    class Emitter;

    explicit Term(Tree tree);

    std::shared_ptr<Tree const> mTree;
};

Value emit(Graph const& graph, Term const& term);
/// The build or the run fails with `fault` where `condition` is false.
Value emitChecked(Graph const& graph, Term const& term, Term const& condition, std::string const& fault);

Term apply(Opcode opcode, Term const& operand);
Term apply(Opcode opcode, Term const& left, Term const& right);
Term where(Term const& condition, Term const& yes, Term const& no);

inline Term operator-(Term const& term) { return apply(Opcode::kNegate, term); }
inline Term operator+(Term const& left, Term const& right) { return apply(Opcode::kAdd, left, right); }
inline Term operator-(Term const& left, Term const& right) { return apply(Opcode::kSubtract, left, right); }
inline Term operator*(Term const& left, Term const& right) { return apply(Opcode::kMultiply, left, right); }
inline Term operator/(Term const& left, Term const& right) { return apply(Opcode::kDivide, left, right); }
inline Term operator&(Term const& left, Term const& right) { return apply(Opcode::kAnd, left, right); }
inline Term operator~(Term const& term) { return apply(Opcode::kNot, term); }
inline Term operator<(Term const& left, Term const& right) { return apply(Opcode::kLess, left, right); }
inline Term operator>(Term const& left, Term const& right) { return right < left; }
inline Term operator<=(Term const& left, Term const& right) { return apply(Opcode::kLessEqual, left, right); }
inline Term operator>=(Term const& left, Term const& right) { return right <= left; }
inline Term equal(Term const& left, Term const& right) { return apply(Opcode::kEqual, left, right); }
inline Term min(Term const& left, Term const& right) { return apply(Opcode::kMin, left, right); }
inline Term max(Term const& left, Term const& right) { return apply(Opcode::kMax, left, right); }
inline Term power(Term const& base, Term const& exponent) { return apply(Opcode::kPower, base, exponent); }

inline Term magnitude(Term const& x) { return apply(Opcode::kAbs, x); }
inline Term squareRoot(Term const& x) { return apply(Opcode::kSqrt, x); }
inline Term exponential(Term const& x) { return apply(Opcode::kExp, x); }
inline Term logarithm(Term const& x) { return apply(Opcode::kLog, x); }
inline Term hyperbolicTangent(Term const& x) { return apply(Opcode::kTanh, x); }
inline Term sigmoid(Term const& x) { return apply(Opcode::kSigmoid, x); }
inline Term clamp(Term const& x, Term const& low, Term const& high) { return min(max(x, low), high); }
inline Term leakyRelu(Term const& x, Term const& slope) { return where(x < 0, x * slope, x); }
inline Term elu(Term const& x, double alpha) { return where(x < 0, (exponential(x) - 1) * alpha, x); }
inline Term hardSigmoid(Term const& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
inline Term softsign(Term const& x) { return x / (magnitude(x) + 1); }
/// `x` itself for a factor of 1.
inline Term scaled(Term const& x, double factor) { return factor == 1 ? x : x * factor; }
/// `x` itself for a null `addend`.
inline Term plus(Term const& x, Value addend) { return addend ? x + addend : x; }

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluGain = 1.0507009873554805;

} // namespace kiln::lowering
