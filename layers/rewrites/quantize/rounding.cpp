// Rounding to and from 8 bits becomes part of the kernels beside it.
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

bool isSpelledOut(Node node, Value steps, Value real, Environment environment) {
    return isEightBitBuild(environment) && isEightBit(steps.type()) && real.type() != Type::kFloat64 &&
           node.input(1).isConstant() && node.input(2).isConstant();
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

/// It multiplies by the scale's reciprocal, since a division would be most of an epilogue's work.
bool spellOutQuantize(Node node, Graph const& graph, Environment environment) {
    if (!isSpelledOut(node, node.output(), node.input(), environment)) {
        return false;
    }
    FormulaBuilder builder;
    int32_t const real = builder.cast(builder.read(node.input()), Type::kFloat32);
    int32_t steps = builder.apply(kMultiply, real, readParameter(graph, builder, node.input(1), true));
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

/// Whether it only turns its one input into 8 bits.
bool isRounding(Node pointwise) { return pointwise.inputCount() == 1 && isEightBit(pointwise.output().type()); }

bool roundInAttention(Node node, Graph const& graph) {
    Node const host = isRounding(node) ? soleSource<ops::Attention>(node.input()) : Node();
    if (!host || !host.as<ops::Attention>().epilogue.empty()) {
        return false;
    }
    auto attention = host.as<ops::Attention>();
    attention.epilogue = node.as<ops::Pointwise>().program;
    return replace(graph, node.output(), graph.named(host.name()).add(attention, host.inputs()));
}

/// For a norm whose result is also needed in float, as a residual.
bool roundInNorm(Node node, Graph const& graph) {
    Node const host = isRounding(node) ? source<ops::Normalize>(node.input()) : Node();
    if (!host || host.output() != node.input() || !host.as<ops::Normalize>().twin.empty()) {
        return false;
    }
    auto norm = host.as<ops::Normalize>();
    norm.twin = node.as<ops::Pointwise>().program;
    Values const outputs = graph.named(host.name()).addNode(norm, host.inputs()).outputs();
    for (size_t index = 0; index < host.outputCount(); ++index) {
        replace(graph, host.output(index), outputs[index]);
    }
    return replace(graph, node.output(), outputs.back());
}

/// Multiplies what an instruction gives by a positive factor, by changing only the constants before it.
class FactorFolder {
public:
    FactorFolder(Graph const& graph, FormulaBuilder& builder, Values const& inputs, double factor)
        : mGraph(graph), mBuilder(builder), mInputs(inputs), mFactor(factor) {}

    std::optional<int32_t> fold(int32_t number) const {
        Instruction const instruction = mBuilder.at(number);
        auto const [left, right, third] = instruction.operands;
        switch (instruction.opcode) {
        case kConstant: return mBuilder.constant(static_cast<float>(instruction.real * mFactor), Type::kFloat32);
        case kInput: return scaledConstant(mInputs[instruction.integer]);
        case kRelu: return rebuilt(kRelu, fold(left), 0);
        case kMultiply: return rebuilt(kMultiply, left, fold(right));
        case kAdd:
        case kMin:
        case kMax: return rebuilt(instruction.opcode, fold(left), fold(right));
        default: return {};
        }
    }

private:
    std::optional<int32_t> rebuilt(Opcode opcode, std::optional<int32_t> left, std::optional<int32_t> right) const {
        return left && right ? std::optional(mBuilder.apply(opcode, *left, *right)) : std::nullopt;
    }

    std::optional<int32_t> scaledConstant(Value value) const {
        if (!value || !value.isConstant()) {
            return {};
        }
        Reals numbers(value.data<float>(), value.data<float>() + toInt(value.count()));
        std::ranges::for_each(numbers, [&](double& number) { number *= mFactor; });
        return mBuilder.read(exactConstant(mGraph, value.shape(), numbers));
    }

    Graph const& mGraph;
    FormulaBuilder& mBuilder;
    Values const& mInputs;
    double mFactor;
};

/// round(relu(sum * scale + bias) * factor) loses its last product: the epilogue bounds an 8-bit kernel's speed.
bool foldOutputScale(Node host, Graph const& graph) {
    Formula const given = epilogueOf(host);
    FormulaBuilder builder;
    for (Value const input : given.inputs) {
        builder.read(input, input ? input.type() : Type::kFloat32);
    }
    bool changed = false;
    int32_t const result = builder.copy(given, [&](Instruction const& instruction) {
        if (instruction.opcode != kMultiply || instruction.type != Type::kFloat32 || changed) {
            return FormulaBuilder::kKeep;
        }
        Instruction const factor = builder.at(instruction.operands[1]);
        std::optional<int32_t> const folded =
            factor.opcode == kConstant && factor.real > 0 && std::isfinite(factor.real)
                ? FactorFolder(graph, builder, given.inputs, factor.real).fold(instruction.operands[0])
                : std::nullopt;
        changed = folded.has_value();
        return folded.value_or(FormulaBuilder::kKeep);
    });
    return changed &&
           replace(graph, host.output(), withEpilogue(graph, host, ownInputs(host), builder.finish(result)).output());
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<spellOutQuantize>(registry, "spell-out-quantize", ops::Quantize::op(), kSpellOutPhase);
    addRewrite<spellOutDequantize>(registry, "spell-out-dequantize", ops::Dequantize::op(), kSpellOutPhase);
    addRewrite<roundInAttention>(registry, "round-in-attention", ops::Pointwise::op(), Phase::kFinish);
    addRewrite<roundInNorm>(registry, "round-in-norm", ops::Pointwise::op(), Phase::kFinish);
    addRewrite<foldOutputScale>(registry, "output-scale-into-conv", ops::QuantizedConv::op(), Phase::kFinish);
    addRewrite<foldOutputScale>(registry, "output-scale-into-matmul", ops::QuantizedMatMul::op(), Phase::kFinish);
}

} // namespace kiln::rewrites
