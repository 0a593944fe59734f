// An 8-bit product's last scaling goes into the constants of its epilogue.
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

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
    addRewrite<foldOutputScale>(registry, "output-scale-into-conv", ops::QuantizedConv::op(), Phase::kFinish);
    addRewrite<foldOutputScale>(registry, "output-scale-into-matmul", ops::QuantizedMatMul::op(), Phase::kFinish);
}

} // namespace kiln::rewrites
