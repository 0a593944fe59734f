#include "layers/rewrites/support/quantized.h"

#include "layers/rewrites/support/epilogue.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/quantized.h>

namespace kiln::rewrites {
namespace {

using enum Opcode;

bool isNonZero(double number) { return number != 0; }

/// Makes integer weights int8. A channel's zero point moves into them when they then still fit.
void center(Graph const& graph, Channels const& channels, Weights& weights) {
    Value const steps = weights.steps;
    if (steps.type() != Type::kUInt8 && std::ranges::none_of(weights.zeros, isNonZero)) {
        return;
    }
    Reals shifts = weights.zeros;
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        if (double const centered = steps.real(index) - weights.zeros[channel]; centered < -128 || centered > 127) {
            shifts[channel] = steps.type() == Type::kUInt8 ? 128 : 0;
        }
    });
    std::vector<int8_t> shifted(toInt(steps.count()));
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        shifted[index] = static_cast<int8_t>(steps.real(index) - shifts[channel]);
    });
    std::ranges::transform(weights.zeros, shifts, weights.zeros.begin(), std::minus());
    weights.steps = graph.named(steps.name()).constant(Type::kInt8, steps.shape(), std::move(shifted));
}

/// An 8-bit convolution pads with the number 0, so any other zero point is written out first.
void padWithZeroPoint(Graph const& graph, ops::Conv& conv, Activation& input) {
    Shape const none(conv.padsBefore.size(), 0);
    if (input.zero == 0 || (conv.padsBefore == none && conv.padsAfter == none)) {
        return;
    }
    ops::Pad pad{std::exchange(conv.padsBefore, none), std::exchange(conv.padsAfter, none)};
    pad.before.insert(pad.before.begin(), 2, 0);
    pad.after.insert(pad.after.begin(), 2, 0);
    input.steps = graph.add(pad, {input.steps, graph.scalar(input.zero, input.steps.type())});
}

/// The sum of the inputs under each output, which the weights' zero point multiplies.
template <typename Schema>
Value inputSums(Graph const& graph, Schema plain, Value input, Shape ones, bool isGrouped) {
    plain.epilogue = {};
    if (!isGrouped) {
        (std::is_same_v<Schema, ops::QuantizedConv> ? ones.front() : ones.back()) = 1;
    }
    std::vector<int8_t> elements(toInt(volume(ones)), 1);
    Value const sums = graph.add(plain, {input, graph.constant(Type::kInt8, ones, std::move(elements))});
    graph.raw().setStorage(sums.info(), Type::kFloat32);
    return sums;
}

/// The corrections join the layer's bias where it has one, and so cost nothing.
Formula correctedEpilogue(Graph const& graph, Node layer, Reals const& corrections) {
    Formula given = epilogueOf(layer);
    if (std::ranges::none_of(corrections, isNonZero)) {
        return given;
    }
    Type const type = layer.input().type();
    Value const exact = exactConstant(graph, Channels(layer).resultShape(), corrections);
    Value const shift = graph.evaluate(ops::cast(graph, exact, type));
    if (Value const bias = given.inputs.back();
        bias && isFoldable(bias) && bias.type() == type && given.program == biasEpilogue(bias, type).program) {
        return biasEpilogue(graph.evaluate(ops::compute(graph.named(bias.name()), kAdd, {bias, shift})), type);
    }
    return substitute(given, Value(), biasEpilogue(shift, type));
}

/// The sum over (x - xZero) * (w - wZero) is x.w - wZero * sum(x) - xZero * sum(w - wZero).
template <typename Schema>
Value addProduct(Graph const& graph, Node layer, Schema schema, Activation const& input, Weights const& weights,
                 bool isGrouped) {
    Channels const channels(layer);
    FormulaBuilder builder;
    auto const perChannel = [&](Reals const& numbers) {
        return std::ranges::min(numbers) == std::ranges::max(numbers)
                   ? builder.constant(static_cast<float>(numbers[0]), Type::kFloat32)
                   : builder.read(exactConstant(graph, channels.resultShape(), numbers));
    };
    int32_t sum = builder.read(Value(), Type::kFloat32);
    if (std::ranges::any_of(weights.zeros, isNonZero)) {
        int32_t const sums = builder.read(inputSums(graph, schema, input.steps, weights.steps.shape(), isGrouped));
        sum = builder.apply(kSubtract, sum, builder.apply(kMultiply, sums, perChannel(weights.zeros)));
    }
    if (input.zero != 0) {
        Reals offsets(channels.count());
        channels.forEachWeight([&](int64_t index, int64_t channel) {
            offsets[channel] -= input.zero * (weights.steps.real(index) - weights.zeros[channel]);
        });
        sum = builder.apply(kAdd, sum, perChannel(offsets));
    }
    Reals scales = weights.scales;
    std::ranges::for_each(scales, [&](double& scale) { scale *= input.scale; });
    int32_t const real = builder.cast(builder.apply(kMultiply, sum, perChannel(scales)), layer.input().type());
    Formula epilogue = substitute(correctedEpilogue(graph, layer, weights.corrections), Value(), builder.finish(real));
    schema.epilogue = epilogue.program;
    epilogue.inputs.front() = weights.steps;
    epilogue.inputs.insert(epilogue.inputs.begin(), input.steps);
    return graph.add(schema, epilogue.inputs);
}

} // namespace

bool isEightBitBuild(Environment environment) {
    std::string const precision = environment.setting("precision");
    return precision == "int8" || precision == "fp8";
}

bool isForCpu(Environment environment) { return environment.setting("backend") == "cpu"; }

bool fusesQuantization(Environment environment) {
    // On a GPU, an FP32 build asks for the model as it is written; on the CPU it is the only kind that needs no data.
    return isEightBitBuild(environment) || isForCpu(environment);
}

Channels::Channels(Node layer) : mTotal(toInt(layer.input(1).count())) {
    bool const isConv = layer.is<ops::Conv>();
    Value const weights = layer.input(1);
    mCount = toInt(weights.dim(isConv ? 0 : -1));
    mGroups = isConv ? layer.as<ops::Conv>().groups : 1;
    mRun = isConv ? toInt(volume(weights.shape(), 1)) : 1;
    mSources = toInt(weights.dim(isConv ? 1 : 0));
    mSourceRun = toInt(volume(weights.shape(), isConv ? 2 : 1));
    mWeightShape.assign(isConv ? weights.rank() : 1, 1);
    mResultShape.assign(isConv ? weights.rank() - 1 : 1, 1);
    mWeightShape[0] = mResultShape[0] = mCount;
}

std::optional<double> uniformNumber(Value value) {
    if (!value.isConstant() || value.count() == 0) {
        return {};
    }
    for (int64_t index = 1; index < toInt(value.count()); ++index) {
        if (value.real(index) != value.real()) {
            return {};
        }
    }
    return value.real();
}

bool isPlainMaxPool(Node node) {
    return node.is<ops::Pool>() && node.as<ops::Pool>().kind == ops::Pooling::kMax && node.outputCount() == 1;
}

bool onlyPicksElements(Node node, Type type) {
    return (isPlainMaxPool(node) && isInteger(type)) || node.is<ops::Reshape>() || node.is<ops::Transpose>() ||
           node.is<ops::Concat>();
}

bool followsProduct(Value value, int steps) {
    Node const node = value.producer();
    if (node.is<ops::Pointwise>()) {
        return steps > 0 &&
               std::ranges::any_of(node.inputs(), [&](Value input) { return followsProduct(input, steps - 1); });
    }
    return node.is<ops::QuantizedConv>() || node.is<ops::QuantizedMatMul>();
}

Value exactConstant(Graph const& graph, Shape const& shape, Reals const& numbers) {
    Value const constant = graph.constant(Type::kFloat32, shape, std::vector<float>(numbers.begin(), numbers.end()));
    graph.raw().setStorage(constant.info(), Type::kFloat32);
    return constant;
}

Value multiplyIn8Bits(Graph const& graph, Node layer, Activation input, Weights weights) {
    center(graph, Channels(layer), weights);
    if (layer.is<ops::MatMul>()) {
        return addProduct(graph, layer, ops::QuantizedMatMul(), input, weights, false);
    }
    auto conv = layer.as<ops::QuantizedConv>();
    padWithZeroPoint(graph, conv, input);
    return addProduct(graph, layer, conv, input, weights, conv.groups > 1);
}

} // namespace kiln::rewrites
