// A constant that is one number becomes an instruction of the program that reads it.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

/// Masks and indices count when all their elements are equal. Weights stay tensors, whatever they hold.
bool isOneNumber(Value value) {
    if (!isFoldable(value) || value.count() == 0) {
        return false;
    }
    size_t const size = sizeOf(value.type());
    return value.count() == 1 || (!isFloat(value.type()) && std::memcmp(value.data<char>(), value.data<char>() + size,
                                                                        (toInt(value.count()) - 1) * size) == 0);
}

bool inlineScalars(Node node, Graph const& graph) {
    Values const inputs = node.inputs();
    // With nothing else to read, it is work for constant folding.
    if (std::ranges::none_of(inputs, isOneNumber) || std::ranges::all_of(inputs, isOneNumber)) {
        return false;
    }
    FormulaBuilder builder;
    int32_t const result = builder.copy(formulaOf(node), [&](Instruction const& instruction) {
        if (instruction.opcode != Opcode::kInput || !isOneNumber(inputs[instruction.integer])) {
            return FormulaBuilder::kKeep;
        }
        Value const number = inputs[instruction.integer];
        return isFloat(number.type()) ? builder.constant(number.real(), number.type())
                                      : builder.integer(number.integer(), number.type());
    });
    return replaceWithFormula(graph, node, builder.finish(result));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<inlineScalars>(registry, "inline-scalars", ops::Pointwise::op(), Phase::kSimplify);
}

} // namespace kiln::rewrites
