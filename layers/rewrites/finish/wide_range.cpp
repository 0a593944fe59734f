// In a 16-bit build, numbers beyond the type's range, such as a mask's -3.4e38 or a weight, would turn infinite and a
// fully masked row would turn NaN. Everything that carries them stays in FP32, up to the softmax that ends them.
#include "layers/rewrites/support/mask.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized_attention.h>
#include <kiln/ops/reduction.h>

#include <unordered_set>

namespace kiln::rewrites {
namespace {

using enum Opcode;

constexpr double kLargestBFloat16 = 0x1.fep127;

bool exceeds(double number, double limit) { return std::abs(number) > limit && std::isfinite(number); }

bool holdsWideNumber(Value value, double limit) {
    return value.isConstant() && value.type() == Type::kFloat32 &&
           std::any_of(value.data<float>(), value.data<float>() + toInt(value.count()),
                       [&](float number) { return exceeds(number, limit); });
}

/// Whether a wide constant of the program, or a wide input, can reach its result.
bool givesWideNumber(Span<Instruction> program, bool hasWideInput, double limit) {
    std::vector<bool> isWide;
    for (Instruction const& instruction : program) {
        Opcode const opcode = instruction.opcode;
        bool wide = opcode == kInput ? hasWideInput : opcode == kConstant && exceeds(instruction.real, limit);
        for (int index = 0; index < operandCount(opcode); ++index) {
            double const bound = program[instruction.operands[index]].real;
            bool const isHarmless =
                (opcode == kMin && bound > 0) || (opcode == kMax && bound < 0) || (opcode == kDivide && index == 1);
            wide = wide || (isWide[instruction.operands[index]] && !isHarmless);
        }
        isWide.push_back(wide && isFloat(instruction.type) && opcode != kSigmoid && opcode != kTanh);
    }
    return isWide.back();
}

bool isAttention(Node node) { return node.is<ops::Attention>() || node.is<ops::QuantizedAttention>(); }

bool endsWideNumbers(Node node, double limit) {
    if (node.is<ops::Pointwise>()) {
        return !givesWideNumber(node.as<ops::Pointwise>().program, true, limit);
    }
    return isAttention(node) || (node.is<ops::Softmax>() && !node.as<ops::Softmax>().logarithm) ||
           (node.is<ops::Normalize>() && node.outputCount() == 1);
}

bool keepInFloat32(Graph const& graph, Value value) {
    bool const isFree = value.type() == Type::kFloat32 && !value.info()->hasStorage;
    if (isFree) {
        graph.raw().setStorage(value.info(), Type::kFloat32);
    }
    return isFree;
}

/// Keeps `origin`, which meets wide numbers, and all that it passes them on to.
bool spreadFrom(Graph const& graph, Node origin, double limit) {
    bool changed = false;
    std::unordered_set<NodeInfo const*> visited{origin.info()};
    for (std::vector<Node> pending{origin}; !pending.empty();) {
        Node const node = pending.back();
        pending.pop_back();
        // Attention reads a float32 mask beside 16-bit operands.
        if (!isAttention(node) && !node.info()->hasPrecision) {
            graph.raw().setPrecision(node.info(), Type::kFloat32);
            changed = true;
        }
        for (Value const output : endsWideNumbers(node, limit) ? Values() : node.outputs()) {
            changed = keepInFloat32(graph, output) || changed;
            std::ranges::copy_if(output.users(), std::back_inserter(pending), [&](Node user) {
                return isFloat(output.type()) && visited.insert(user.info()).second;
            });
        }
    }
    return changed;
}

bool keepWideNumbers(Node node, Graph const& graph, Environment environment) {
    std::string const precision = environment.setting("precision");
    if (precision == "fp32" || precision == "tf32") {
        return false;
    }
    double const limit = precision == "bf16" ? kLargestBFloat16 : kLargestFloat16;
    bool isOrigin = std::ranges::any_of(node.info()->attributes, [&](Attribute const& attribute) {
        return attribute.kind == AttributeKind::kProgram && attribute.count > 0 &&
               givesWideNumber(itemsOf<Instruction>(attribute, AttributeKind::kProgram), false, limit);
    });
    bool changed = false;
    for (size_t index = 0; index < node.inputCount(); ++index) {
        if (holdsWideNumber(node.input(index), limit)) {
            changed = keepInFloat32(graph, node.input(index)) || changed;
            isOrigin = true;
        }
    }
    return (isOrigin && spreadFrom(graph, node, limit)) || changed;
}

} // namespace

KILN_REGISTER(registry) { registry.addRewrite("keep-wide-numbers", "", Phase::kFinish, keepWideNumbers); }

} // namespace kiln::rewrites
