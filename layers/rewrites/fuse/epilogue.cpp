// A pointwise node joins the epilogue of the convolution, matmul or norm before it.
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/quantized.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// Gives sums and products the form that tactics look for: ((result + bias) + residual), the result on the left.
Formula canonical(Formula const& epilogue) {
    FormulaBuilder builder;
    int32_t result = -1;
    std::vector<int32_t> constants;
    auto const isLeaf = [&](int32_t number) {
        return number != result && operandCount(builder.at(number).opcode) == 0;
    };
    auto const isBias = [&](int32_t number) { return std::ranges::count(constants, number) > 0; };
    return builder.finish(builder.copy(epilogue, [&](Instruction const& instruction) {
        if (instruction.opcode == kInput) {
            Value const value = epilogue.inputs[instruction.integer];
            int32_t const number = builder.read(value, instruction.type);
            if (!value) {
                result = number;
            } else if (value.isConstant()) {
                constants.push_back(number);
            }
            return number;
        }
        if (instruction.opcode != kAdd && instruction.opcode != kMultiply) {
            return FormulaBuilder::kKeep;
        }
        int32_t left = instruction.operands[0];
        int32_t right = instruction.operands[1];
        if (isLeaf(left) && !isLeaf(right)) {
            std::swap(left, right);
        }
        Instruction const inner = builder.at(left);
        if (instruction.opcode == kAdd && inner.opcode == kAdd && inner.operands[0] == result && isBias(right) &&
            !isBias(inner.operands[1])) {
            return builder.apply(kAdd, builder.apply(kAdd, result, right), inner.operands[1]);
        }
        return builder.apply(instruction.opcode, left, right);
    }));
}

/// A norm may also give its input, and then must not wait for something computed from that.
bool wouldFormCycle(Node host, Formula const& epilogue) {
    return host.outputCount() > 1 && std::any_of(epilogue.inputs.begin() + 1, epilogue.inputs.end(),
                                                 [&](Value operand) { return mayDependOn(operand, host.output(1)); });
}

bool fuseEpilogue(Node node, Graph const& graph, Environment environment) {
    Type const type = node.output().type();
    bool const endsWell = isFloat(type) || (isEightBit(type) && fusesQuantization(environment));
    if (isResidualOfNorm(node)) {
        return false;
    }
    // Of two producers, the one with the shorter epilogue has no activation in the way of a residual.
    Node best;
    Formula shortest;
    for (Value const input : node.inputs()) {
        Node const host = epilogueHost(input);
        // Only an 8-bit product gives int32, and what follows then is its requantization.
        bool const isProduct = host.is<ops::QuantizedConv>() || host.is<ops::QuantizedMatMul>();
        bool const isSums = isProduct && input.type() == Type::kInt32;
        // A model may round a product to 8 bits before its residual sum. The CPU's kernels can do that in passing.
        bool const goesOn = isEightBit(input.type()) ? isProduct && isInteger(input.type()) && isForCpu(environment)
                                                     : isFloat(input.type());
        bool const suits = isSums || (endsWell && goesOn);
        if (!host || !suits || input.shape() != node.output().shape()) {
            continue;
        }
        Formula const fused = canonical(substitute(formulaOf(node), input, epilogueOf(host)));
        if (fused.fitsKernel() && !wouldFormCycle(host, fused) &&
            (!best || fused.program.size() < shortest.program.size())) {
            best = host;
            shortest = fused;
        }
    }
    if (!best) {
        return false;
    }
    Node const fused = withEpilogue(graph, best, ownInputs(best), shortest);
    if (best.outputCount() > 1) {
        replace(graph, best.output(1), fused.output(1));
    }
    return replace(graph, node.output(), fused.output());
}

} // namespace

KILN_REGISTER(registry) { addRewrite<fuseEpilogue>(registry, "fuse-epilogue", ops::Pointwise::op(), Phase::kFuse); }

} // namespace kiln::rewrites
