// On a GPU, a convolution takes in the pointwise work before it, and a network's first one also its max pool.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/products.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

/// After all others, so that none of them needs to know the fused op, and all that must stay in FP32 is pinned.
constexpr auto kLastPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 95);
/// Tensor cores read so many channels at once.
constexpr int64_t kChunkChannels = 8;

/// Whether it is a convolution that Kiln's own kernels would run.
bool isFusable(Node node, Environment environment) {
    if (environment.setting("backend") != "cuda" || !(node.is<ops::Conv>() || node.is<ops::FusedConv>()) ||
        isPinned(node)) {
        return false;
    }
    Value const weights = node.input(1);
    bool const isNarrow = weights.type() == Type::kFloat16 || weights.type() == Type::kBFloat16;
    return (isNarrow || weights.type() == Type::kFloat32) && weights.isConstant() && weights.count() != 0 &&
           node.as<ops::FusedConv>().groups == 1;
}

bool hasFewChannels(Node conv) { return toInt(conv.input(1).dim(1)) < kChunkChannels; }

/// Whether it is the same for all pixels of an image of `rank` axes.
bool isPerImage(Value operand, int64_t rank) {
    for (int64_t back = 1; back <= std::min(operand.rank(), rank - 2); ++back) {
        if (operand.dim(-back) != 1) {
            return false;
        }
    }
    return true;
}

/// False for a value that a 16-bit build holds in FP32.
bool liesInPrecision(Value value) {
    for (Node source = value.producer(); source && !value.info()->hasStorage; source = value.producer()) {
        if (!source.is<ops::Reshape>() && !source.is<ops::Transpose>() && !source.is<ops::Slice>() &&
            !source.is<ops::Expand>()) {
            return true;
        }
        value = source.input();
    }
    return false;
}

/// Whether it reads each element of `image` once, and can multiply it in the type in which it lies.
bool readsOnce(Node conv, Value image) {
    Value const weights = conv.input(1);
    return readsEachPixelAlone(conv) && isMultipleOf(weights.dim(1), kChunkChannels) &&
           image.type() == weights.type() && liesInPrecision(image);
}

bool fusePrologue(Node node, Graph const& graph, Environment environment) {
    Node const before = soleSource<ops::Pointwise>(node.input());
    Values inputs = node.inputs();
    if (!before || !isFusable(node, environment) || std::ranges::count(inputs, before.output()) > 1) {
        return false;
    }
    Formula const work = formulaOf(before);
    auto const image = std::ranges::find(work.inputs, before.output().shape(), &Value::shape);
    auto const suits = [&](Value input) { return input == *image || isPerImage(input, image->rank()); };
    if (image == work.inputs.end() || !std::ranges::all_of(work.inputs, suits) ||
        !(hasFewChannels(node) || readsOnce(node, *image))) {
        return false;
    }
    Formula const prologue = substitute(work, *image, formulaOf({}, {Value()}, image->type()));
    auto fused = node.as<ops::FusedConv>();
    if (inputs.size() != fused.firstPrologueOperand()) {
        return false;
    }
    fused.prologue = prologue.program;
    inputs[0] = *image;
    inputs.insert(inputs.end(), prologue.inputs.begin() + 1, prologue.inputs.end());
    return replace(graph, node.output(), graph.add(fused, inputs));
}

/// Whether a greater sum never gives a smaller result, and no sum turns into NaN.
bool keepsOrder(Node conv, Program const& epilogue) {
    auto const isConstantAbove = [&](int32_t number, double bound) {
        auto const suits = [&](double real) { return real > bound && std::isfinite(real); };
        Instruction const& leaf = epilogue[number];
        if (leaf.opcode != kInput || leaf.integer == 0) {
            return leaf.opcode == kConstant && suits(leaf.real);
        }
        Value const operand = conv.input(leaf.integer + 1);
        bool holds = operand.isConstant() && isPerImage(operand, conv.output().rank());
        for (int64_t index = 0; holds && index < toInt(operand.count()); ++index) {
            holds = suits(operand.real(index));
        }
        return holds;
    };
    for (auto number = std::ssize(epilogue) - 1; number >= 0; number = epilogue[number].operands[0]) {
        Instruction const& step = epilogue[number];
        bool keeps = false;
        switch (step.opcode) {
        case kInput: return step.integer == 0;
        case kRelu:
        case kRound:
        case kSigmoid:
        case kTanh: keeps = true; break;
        case kCast: keeps = step.type != Type::kBool; break;
        case kAdd:
        case kSubtract:
        case kMin:
        case kMax: keeps = isConstantAbove(step.operands[1], -std::numeric_limits<double>::infinity()); break;
        case kMultiply:
        case kDivide: keeps = isConstantAbove(step.operands[1], 0); break;
        default: break;
        }
        if (!keeps || !isFloat(epilogue[step.operands[0]].type)) {
            return false;
        }
    }
    return true;
}

/// Whether it halves both axes of an image by the maxima of windows of 2 or 3, none of which lies in the padding alone.
bool halves(ops::Pool const& pool) {
    bool suits = pool.kind == ops::Pooling::kMax && !pool.givesIndices && pool.strides == Ints{2, 2} &&
                 pool.dilations == Ints{1, 1};
    for (size_t axis = 0; suits && axis < 2; ++axis) {
        auto const isShort = [&](Dim pad) { return rangeOf(pad).max < pool.window[axis]; };
        suits = (pool.window[axis] == 2 || pool.window[axis] == 3) && isShort(pool.padsBefore[axis]) &&
                isShort(pool.padsAfter[axis]);
    }
    return suits;
}

bool fusePool(Node node, Graph const& graph, Environment environment) {
    // The patch of a larger window or stride would not fit in shared memory.
    constexpr int64_t kLargestWindow = 7;
    auto const pool = node.as<ops::Pool>();
    Node const conv = node.input().soleUser() ? node.input().producer() : Node();
    if (!conv || !isFusable(conv, environment) || !hasFewChannels(conv) || !halves(pool)) {
        return false;
    }
    auto fused = conv.as<ops::FusedConv>();
    Ints const weights = toInts(conv.input(1).shape());
    if (!fused.poolWindow.empty() || std::max(weights[2], weights[3]) > kLargestWindow ||
        std::ranges::max(fused.strides) > 2 || fused.dilations != Ints{1, 1} || !keepsOrder(conv, fused.epilogue) ||
        (conv.is<ops::Conv>() && conv.inputCount() != fused.firstPrologueOperand())) {
        return false;
    }
    fused.poolWindow = pool.window;
    fused.poolStrides = pool.strides;
    fused.poolPadsBefore = pool.padsBefore;
    fused.poolPadsAfter = pool.padsAfter;
    fused.poolRoundsUp = pool.roundsUp;
    return replace(graph, node.output(), graph.named(conv.name()).add(fused, conv.inputs()));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<fusePrologue>(registry, "prologue-into-conv", ops::Conv::op(), kLastPhase);
    addRewrite<fusePool>(registry, "pool-into-conv", ops::Pool::op(), kLastPhase);
}

} // namespace kiln::rewrites
