// An 8-bit product's last scaling goes into the constants of its epilogue.
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

struct Numbers {
    Shape shape;
    Reals values;
};

/// What an instruction gives, if that is a number or a constant tensor.
std::optional<Numbers> numbersOf(Instruction const& instruction, Values const& inputs) {
    if (instruction.opcode == kConstant) {
        return Numbers{{}, {instruction.real}};
    }
    Value const value = instruction.opcode == kInput ? inputs[instruction.integer] : Value();
    if (!value || !value.isConstant() || value.count() == 0) {
        return {};
    }
    return Numbers{value.shape(), {value.data<float>(), value.data<float>() + toInt(value.count())}};
}

/// Multiplies what an instruction gives by positive factors, by changing only the constants before it.
class FactorFolder {
public:
    FactorFolder(Graph const& graph, FormulaBuilder& builder, Values const& inputs, Numbers factor)
        : mGraph(graph), mBuilder(builder), mInputs(inputs), mFactor(std::move(factor)) {}

    std::optional<int32_t> fold(int32_t number) const {
        Instruction const instruction = mBuilder.at(number);
        auto const [left, right, third] = instruction.operands;
        switch (instruction.opcode) {
        case kConstant:
        case kInput: return scaled(numbersOf(instruction, mInputs));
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

    std::optional<int32_t> scaled(std::optional<Numbers> given) const {
        if (!given || (given->values.size() > 1 && mFactor.values.size() > 1 && given->shape != mFactor.shape)) {
            return {};
        }
        Numbers product = given->values.size() > 1 ? *given : mFactor;
        for (size_t index = 0; index < product.values.size(); ++index) {
            product.values[index] =
                given->values[index % given->values.size()] * mFactor.values[index % mFactor.values.size()];
        }
        return product.values.size() == 1 ? mBuilder.constant(static_cast<float>(product.values[0]), Type::kFloat32)
                                          : mBuilder.read(exactConstant(mGraph, product.shape, product.values));
    }

    Graph const& mGraph;
    FormulaBuilder& mBuilder;
    Values const& mInputs;
    Numbers mFactor;
};

/// round(relu(sum * scale + bias) * factor) loses its last product: the epilogue bounds an 8-bit kernel's speed.
/// The factor is one number, or one for each channel of an equalised tensor.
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
        std::optional<Numbers> const factor = numbersOf(builder.at(instruction.operands[1]), given.inputs);
        auto const isPositive = [](double number) { return number > 0 && std::isfinite(number); };
        std::optional<int32_t> const folded =
            factor && std::ranges::all_of(factor->values, isPositive)
                ? FactorFolder(graph, builder, given.inputs, *factor).fold(instruction.operands[0])
                : std::nullopt;
        changed = folded.has_value();
        return folded.value_or(FormulaBuilder::kKeep);
    });
    Formula const epilogue = builder.finish(result);
    return changed && epilogue.fitsKernel() &&
           replace(graph, host.output(), withEpilogue(graph, host, ownInputs(host), epilogue).output());
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<foldOutputScale>(registry, "output-scale-into-conv", ops::QuantizedConv::op(), Phase::kFinish);
    addRewrite<foldOutputScale>(registry, "output-scale-into-matmul", ops::QuantizedMatMul::op(), Phase::kFinish);
}

} // namespace kiln::rewrites
