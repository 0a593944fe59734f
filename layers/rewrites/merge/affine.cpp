// Batch norm, or any scaling and shifting of each channel by constants, goes into the weights and the bias
// of the convolution or matmul before it.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/mask.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>

#include <optional>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// Larger factors could take weights out of FP16's range, so they are left for the epilogue.
constexpr double kMaxScale = 1e4;
/// So could factors that are all smaller than this.
constexpr double kMinScale = 1e-3;

/// An epilogue as result * scale + shift. Either part may be absent.
struct Affine {
    std::optional<Formula> scale;
    std::optional<Formula> shift;
};

/// The same arithmetic with no 16-bit type in it, so that constants are folded in FP32.
Formula inFloat32(Formula const& epilogue) {
    FormulaBuilder builder;
    builder.read(Value(), Type::kFloat32);
    return builder.finish(builder.copy(epilogue, [&](Instruction const& instruction) {
        if (sizeOf(instruction.type) != 2) {
            return FormulaBuilder::kKeep;
        }
        switch (instruction.opcode) {
        case kInput: {
            Value const value = epilogue.inputs[instruction.integer];
            return value ? builder.cast(builder.read(value), Type::kFloat32) : builder.read(value, Type::kFloat32);
        }
        case kConstant: return builder.constant(instruction.real, Type::kFloat32);
        case kCast: return builder.cast(instruction.operands[0], Type::kFloat32);
        default: return FormulaBuilder::kKeep;
        }
    }));
}

std::optional<Affine> asAffine(Formula const& epilogue, Type type) {
    FormulaBuilder builder;
    int32_t const zero = builder.constant(0, type);
    int32_t const one = builder.constant(1, type);
    // The shift is the epilogue of a result of zero. Each instruction is followed with its scale, if it has one.
    std::vector<int32_t> shifts;
    std::vector<std::optional<int32_t>> scales;
    for (Instruction const& instruction : epilogue.program) {
        Opcode const opcode = instruction.opcode;
        auto const [left, right, third] = instruction.operands;
        int const varying = std::count_if(instruction.operands, instruction.operands + operandCount(opcode),
                                          [&](int32_t operand) { return scales[operand].has_value(); });
        if (opcode == kInput && instruction.integer == 0) {
            shifts.push_back(zero);
            scales.emplace_back(one);
        } else if (varying == 0) {
            Program const prefix(epilogue.program.begin(), epilogue.program.begin() + std::ssize(shifts) + 1);
            shifts.push_back(builder.copy({prefix, epilogue.inputs}, [&](Instruction const& earlier) {
                return earlier.opcode == kInput && earlier.integer == 0 ? zero : FormulaBuilder::kKeep;
            }));
            scales.emplace_back();
        } else if (varying == 1 && (opcode == kAdd || opcode == kSubtract)) {
            shifts.push_back(builder.apply(opcode, shifts[left], shifts[right]));
            scales.push_back(scales[left]     ? scales[left]
                             : opcode == kAdd ? scales[right]
                                              : builder.apply(kNegate, *scales[right]));
        } else if (varying == 1 && (opcode == kMultiply || (opcode == kDivide && scales[left]))) {
            auto const [scaled, factor] = scales[left] ? std::pair(left, right) : std::pair(right, left);
            shifts.push_back(shifts[scaled] == zero ? zero : builder.apply(opcode, shifts[scaled], shifts[factor]));
            scales.emplace_back(builder.apply(opcode, *scales[scaled], shifts[factor]));
        } else {
            return {};
        }
    }
    if (!scales.back()) {
        return {};
    }
    return Affine{scales.back() == one ? std::nullopt : std::optional(builder.finish(*scales.back())),
                  shifts.back() == zero ? std::nullopt : std::optional(builder.finish(shifts.back()))};
}

/// `length` elements on the axis before the last `inner` ones.
Shape channelShape(Dim length, int64_t inner) {
    Shape shape(inner + 1, 1);
    shape[0] = length;
    return shape;
}

bool isPerChannel(Value operand, Shape const& channels) {
    size_t const rank = std::max(channels.size(), operand.shape().size());
    return isFoldable(operand) && (operand.count() == 1 || padded(operand.shape(), rank) == padded(channels, rank));
}

/// The number of axes of the weights after that of the output channels, or -1 when they cannot be scaled.
int64_t axesAfterChannels(Node host) {
    Value const weights = host.input(1);
    if (!isFoldable(weights) || weights.info()->users.size() != 1) {
        return -1;
    }
    if (host.is<ops::Deconv>()) {
        return host.as<ops::Deconv>().groups == 1 ? weights.rank() - 2 : -1;
    }
    return host.is<ops::Conv>() ? weights.rank() - 1 : 0;
}

Value constantOf(Graph const& graph, Formula const& formula, Shape const& channels) {
    Value const value = emit(graph, formula);
    return graph.evaluate(ops::expand(graph, ops::reshape(graph, value, {value.count()}), {channels[0]}));
}

/// NaN wins.
double largestMagnitude(Value constant) {
    double largest = 0;
    for (int64_t index = 0; index < toInt(constant.count()) && !std::isnan(largest); ++index) {
        largest = std::max(std::abs(constant.real(index)), largest);
    }
    return largest;
}

bool isModerate(Value scale) {
    double const largest = largestMagnitude(scale);
    return largest == 0 || (largest >= kMinScale && largest <= kMaxScale);
}

bool foldAffine(Node host, Graph const& graph) {
    Value const result = host.output();
    Type const type = host.input().type();
    bool const isHalf = sizeOf(type) == 2;
    Formula epilogue;
    Node user;
    // In a 16-bit model, a batch norm lies between a cast to FP32 and one back.
    for (Value last = result; !user || (isHalf && last.type() == Type::kFloat32); last = user.output()) {
        user = last.soleUser();
        if (!user.is<ops::Pointwise>() || isPinned(user) || user.output().shape() != result.shape() || !isFloat(type) ||
            !epilogue.fitsKernel()) {
            return false;
        }
        epilogue = substitute(formulaOf(user), last, last == result ? epilogueOf(host) : epilogue);
    }
    int64_t const inner = host.is<ops::MatMul>() ? 0 : result.rank() - 2;
    Shape const channels = channelShape(result.dim(-1 - inner), inner);
    if (!isStatic(channels) || !std::all_of(epilogue.inputs.begin() + 1, epilogue.inputs.end(),
                                            [&](Value operand) { return isPerChannel(operand, channels); })) {
        return false;
    }
    std::optional<Affine> const affine =
        isHalf ? asAffine(inFloat32(epilogue), Type::kFloat32) : asAffine(epilogue, type);
    if (!affine || user.output().type() != type || (affine->scale && axesAfterChannels(host) < 0)) {
        return false;
    }

    Values inputs = ownInputs(host);
    if (affine->scale) {
        Value const scale = constantOf(graph, *affine->scale, channels);
        if (!isModerate(scale)) {
            return false;
        }
        Value const factors = ops::reshape(graph, scale, channelShape(channels[0], axesAfterChannels(host)));
        Graph const named = graph.named(inputs[1].name());
        Value const scaled = ops::compute(named, kMultiply, {ops::cast(named, inputs[1], factors.type()), factors});
        inputs[1] = graph.evaluate(ops::cast(named, scaled, type));
    }
    Value bias;
    if (affine->shift) {
        Value const shift = constantOf(graph, *affine->shift, channels);
        if (type == Type::kFloat16 && largestMagnitude(shift) > kLargestFloat16) {
            return false;
        }
        bias = graph.evaluate(ops::reshape(graph, ops::cast(graph, shift, type), channels));
    }
    return replace(graph, user.output(), withEpilogue(graph, host, inputs, biasEpilogue(bias, type)).output());
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<foldAffine>(registry, "affine-into-conv", ops::Conv::op(), Phase::kMerge);
    addRewrite<foldAffine>(registry, "affine-into-deconv", ops::Deconv::op(), Phase::kMerge);
    addRewrite<foldAffine>(registry, "affine-into-matmul", ops::MatMul::op(), Phase::kMerge);
}

} // namespace kiln::rewrites
