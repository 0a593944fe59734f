// Identities within a program. Each holds for infinities and NaN too; only the sign of a zero may change.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;
constexpr int32_t kKeep = FormulaBuilder::kKeep;

/// Whether casting to `middle` first never changes what a cast from `from` to `to` gives.
bool isNeedlessStop(Type from, Type middle, Type to) {
    if (from == Type::kBool) {
        return true;
    }
    // Between the kinds it would matter: floats saturate where integers wrap.
    bool const widens = isFloat(from) == isFloat(middle) && sizeOf(middle) > sizeOf(from);
    return widens && (middle != Type::kFloat64 || to == from || from == Type::kFloat32);
}

class Simplifier {
public:
    explicit Simplifier(FormulaBuilder& builder) : mBuilder(builder) {}

    int32_t operator()(Instruction const& instruction) const {
        auto const [first, second, third] = instruction.operands;
        switch (operandCount(instruction.opcode)) {
        case 1: return unary(instruction.opcode, instruction.type, first);
        case 2: return binary(instruction.opcode, first, second);
        case 3: return select(first, second, third);
        default: return kKeep;
        }
    }

private:
    bool equals(int32_t number, double value) const {
        Instruction const& constant = mBuilder.at(number);
        return constant.opcode == kConstant &&
               (isFloat(constant.type) ? constant.real : static_cast<double>(constant.integer)) == value;
    }

    int32_t unary(Opcode opcode, Type type, int32_t operand) const {
        Instruction const inner = mBuilder.at(operand);
        if (inner.opcode != opcode) {
            return kKeep;
        }
        int32_t const origin = inner.operands[0];
        switch (opcode) {
        case kNegate:
        case kNot: return origin;
        case kAbs:
        case kRelu: return operand;
        case kCast:
            return isNeedlessStop(mBuilder.typeOf(origin), inner.type, type) ? mBuilder.cast(origin, type) : kKeep;
        default: return kKeep;
        }
    }

    int32_t binary(Opcode opcode, int32_t left, int32_t right) const {
        bool const commutes = opcode == kAdd || opcode == kMultiply || opcode == kMin || opcode == kMax ||
                              opcode == kAnd || opcode == kOr;
        int32_t const result = withConstant(opcode, left, right);
        return result == kKeep && commutes ? withConstant(opcode, right, left) : result;
    }

    int32_t withConstant(Opcode opcode, int32_t x, int32_t constant) const {
        Type const type = mBuilder.typeOf(x);
        switch (opcode) {
        case kAdd:
        case kSubtract: return equals(constant, 0) ? x : kKeep;
        case kMultiply:
        case kDivide: return equals(constant, 1) ? x : kKeep;
        case kMin: return equals(constant, INFINITY) ? x : kKeep;
        case kMax:
            if (isFloat(type) && equals(constant, 0)) {
                return mBuilder.apply(kRelu, x);
            }
            return equals(constant, -INFINITY) ? x : kKeep;
        case kAnd:
        case kOr:
            if (type != Type::kBool || mBuilder.at(constant).opcode != kConstant) {
                return kKeep;
            }
            return equals(constant, opcode == kAnd ? 1 : 0) ? x : constant;
        case kPower: return power(x, constant);
        default: return kKeep;
        }
    }

    int32_t power(int32_t base, int32_t exponent) const {
        int32_t product = base;
        for (int count = 1; count <= 3; ++count) {
            if (equals(exponent, count)) {
                return product;
            }
            product = mBuilder.apply(kMultiply, product, base);
        }
        return kKeep;
    }

    int32_t select(int32_t condition, int32_t yes, int32_t no) const {
        Instruction const test = mBuilder.at(condition);
        if (test.opcode == kConstant || yes == no) {
            return equals(condition, 0) ? no : yes;
        }
        return test.opcode == kNot ? mBuilder.apply(kSelect, test.operands[0], no, yes) : kKeep;
    }

    FormulaBuilder& mBuilder;
};

bool simplifyProgram(Node node, Graph const& graph) {
    Formula const given = formulaOf(node);
    FormulaBuilder builder;
    Formula const simple = builder.finish(builder.copy(given, Simplifier(builder)));
    bool const isSame = simple.program == given.program && simple.inputs == given.inputs;
    return (!isSame || given.isIdentity()) && replaceWithFormula(graph, node, simple);
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<simplifyProgram>(registry, "simplify-algebra", ops::Pointwise::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
