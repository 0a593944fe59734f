// What is left of quantize and dequantize becomes pointwise work, which fuses with the kernels beside it.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// Between Phase::kQuantize and Phase::kFuse.
constexpr auto kSpellOutPhase = static_cast<Phase>(380);

bool isSpelledOut(Node node, Value steps, Value real, Environment environment) {
    bool const suits = isEightBitBuild(environment) ? real.type() != Type::kFloat64 : real.type() == Type::kFloat32;
    return fusesQuantization(environment) && isEightBit(steps.type()) && suits && node.input(1).isConstant() &&
           node.input(2).isConstant();
}

/// A scale or a zero point in float32, or its reciprocal.
int32_t readParameter(Graph const& graph, FormulaBuilder& builder, Value parameter, bool inverts = false) {
    Reals numbers(toInt(parameter.count()));
    for (int64_t index = 0; index < std::ssize(numbers); ++index) {
        numbers[index] = static_cast<float>(inverts ? 1 / parameter.real(index) : parameter.real(index));
    }
    return uniformNumber(parameter) ? builder.constant(numbers[0], Type::kFloat32)
                                    : builder.read(exactConstant(graph, parameter.shape(), numbers));
}

/// It multiplies by the scale's reciprocal, since a division would be most of an epilogue's work. That may break a tie
/// the other way, so an FP32 build does it only where the number has been rounded in Kiln's own order already.
bool spellOutQuantize(Node node, Graph const& graph, Environment environment) {
    if (!isSpelledOut(node, node.output(), node.input(), environment)) {
        return false;
    }
    FormulaBuilder builder;
    int32_t const real = builder.cast(builder.read(node.input()), Type::kFloat32);
    bool const inverts = isEightBitBuild(environment) || followsProduct(node.input());
    int32_t steps =
        builder.apply(inverts ? kMultiply : kDivide, real, readParameter(graph, builder, node.input(1), inverts));
    if (isInteger(node.output().type())) {
        steps = builder.apply(kRound, steps);
    }
    steps = builder.apply(kAdd, steps, readParameter(graph, builder, node.input(2)));
    return replaceWithFormula(graph, node, builder.finish(builder.cast(steps, node.output().type())));
}

/// Each pointwise user repeats the work, which is cheaper than reading a float tensor.
bool spellOutDequantize(Node node, Graph const& graph, Environment environment) {
    Value const real = node.output();
    if (!isSpelledOut(node, node.input(), real, environment)) {
        return false;
    }
    FormulaBuilder builder;
    int32_t const steps = builder.cast(builder.read(node.input()), Type::kFloat32);
    int32_t const centered = builder.apply(kSubtract, steps, readParameter(graph, builder, node.input(2)));
    int32_t const scaled = builder.apply(kMultiply, centered, readParameter(graph, builder, node.input(1)));
    Formula const formula = builder.finish(builder.cast(scaled, real.type()));
    if (node.input().isConstant()) {
        return replace(graph, real, graph.evaluate(real));
    }
    for (Node const user : real.users()) {
        if (user.is<ops::Pointwise>() && !isPinned(user)) {
            return replaceWithFormula(graph.named(user.name()), user, substitute(formulaOf(user), real, formula));
        }
    }
    return replaceWithFormula(graph, node, formula);
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<spellOutQuantize>(registry, "spell-out-quantize", ops::Quantize::op(), kSpellOutPhase);
    addRewrite<spellOutDequantize>(registry, "spell-out-dequantize", ops::Dequantize::op(), kSpellOutPhase);
}

} // namespace kiln::rewrites
