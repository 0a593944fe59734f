#include "parsers/onnx/byte_products.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/quantized.h>

#include <algorithm>

namespace kiln::parsers::onnx {
namespace {

/// An 8-bit product hands its sums on as floats, which hold every integer up to this.
constexpr int64_t kLargestExactSum = 1 << 24;

bool isByte(Type type) { return type == Type::kInt8 || type == Type::kUInt8; }

/// Weights as int8, and by output channel what that leaves to be corrected.
class Centered {
public:
    /// An output channel has `run` neighbouring weights at a time.
    Centered(Steps const& weights, int64_t channels, int64_t run)
        : steps(toInt(weights.value.count())), totals(channels), zeros(channels) {
        std::vector<DimRange> ranges(channels, {INT64_MAX, INT64_MIN});
        auto const forEachWeight = [&](auto const& visit) {
            for (int64_t index = 0; index < std::ssize(steps); ++index) {
                visit(index, index / run % channels, weights.value.integer(index));
            }
        };
        forEachWeight([&](int64_t, int64_t channel, int64_t weight) {
            ranges[channel] = {std::min(ranges[channel].min, weight), std::max(ranges[channel].max, weight)};
        });
        Ints shifts(channels);
        for (int64_t channel = 0; channel < channels; ++channel) {
            int64_t const zero = weights.zero ? weights.zero.integer(weights.zero.count() == 1 ? 0 : channel) : 0;
            shifts[channel] = std::clamp(zero, ranges[channel].max - INT8_MAX, ranges[channel].min - INT8_MIN);
            zeros[channel] = static_cast<int32_t>(zero - shifts[channel]);
        }
        std::vector<DimRange> reaches(channels, {0, 0});
        forEachWeight([&](int64_t index, int64_t channel, int64_t weight) {
            int64_t const step = weight - shifts[channel];
            steps[index] = static_cast<int8_t>(step);
            totals[channel] += static_cast<int32_t>(step - zeros[channel]);
            (step < 0 ? reaches[channel].min : reaches[channel].max) += step;
        });
        for (DimRange const& reach : reaches) {
            largestSum = std::max({largestSum, UINT8_MAX * reach.max, UINT8_MAX * -reach.min});
        }
    }

    bool hasZeros() const { return std::ranges::count(zeros, 0) < std::ssize(zeros); }

    std::vector<int8_t> steps;
    /// The sum of (weight - zero point).
    std::vector<int32_t> totals;
    /// The zero points of `steps`.
    std::vector<int32_t> zeros;
    int64_t largestSum = 0;
};

bool suit(Steps const& input, Steps const& weights, Dim channels) {
    auto const hasZeroFor = [](Steps const& steps, Dim count) {
        return !steps.zero || (steps.zero.type() == steps.value.type() &&
                               (steps.zero.count() == 1 || steps.zero.shape() == Shape{count}));
    };
    return isByte(input.value.type()) && isByte(weights.value.type()) && weights.value.isConstant() &&
           weights.value.count() != 0 && (!weights.zero || weights.zero.isConstant()) && hasZeroFor(input, 1) &&
           hasZeroFor(weights, channels) &&
           toInt(weights.value.count()) / toInt(channels) * UINT8_MAX <= kLargestExactSum;
}

/// The sum over (x - xZero) * (w - wZero) is x.w - wZero * sum(x) - xZero * sum(w - wZero). `ones` is the shape of the
/// weights that give sum(x), and `byChannel` broadcasts along the result's channels.
template <typename Schema>
Value addProduct(Graph const& graph, Schema schema, Steps const& input, Value weights, Centered centered,
                 Shape const& ones, Shape const& byChannel) {
    ProgramBuilder builder;
    schema.epilogue = builder.finish(builder.cast(builder.input(0, Type::kFloat32), Type::kInt32));
    Term sums = graph.add(
        schema,
        {input.value, graph.named(weights.name()).constant(Type::kInt8, weights.shape(), std::move(centered.steps))});
    if (centered.hasZeros()) {
        Value const inputSums = graph.add(
            schema, {input.value, graph.constant(Type::kInt8, ones, std::vector<int8_t>(toInt(volume(ones)), 1))});
        sums = sums - inputSums * graph.constant(Type::kInt32, byChannel, std::move(centered.zeros));
    }
    if (input.zero) {
        sums = sums - Term(ops::reshape(graph, input.zero, {})).as(Type::kInt32) *
                          graph.constant(Type::kInt32, byChannel, std::move(centered.totals));
    }
    return emit(graph, sums);
}

/// For sums that could be too large: adds the products of the two halves of the summed axis.
template <typename Multiply>
Value inHalves(Graph const& graph, Steps const& input, int64_t inputAxis, Steps const& weights, int64_t weightsAxis,
               Multiply const& multiply) {
    constexpr int64_t kAlignment = 16;
    int64_t const length = toInt(weights.value.dim(weightsAxis));
    int64_t const middle = length / 2 / kAlignment * kAlignment;
    if (middle == 0 || input.value.dim(inputAxis) != length) {
        return {};
    }
    auto const part = [&](int64_t start, int64_t size) {
        Value const own = graph.evaluate(ops::slice(graph, weights.value, weightsAxis, start, size));
        return own ? multiply({ops::slice(graph, input.value, inputAxis, start, size), input.zero}, {own, weights.zero})
                   : Value();
    };
    Value const first = part(0, middle);
    Value const second = first ? part(middle, length - middle) : Value();
    return second ? emit(graph, Term(first) + second) : Value();
}

} // namespace

Value byteMatMul(Graph const& graph, Steps const& input, Steps const& weights) {
    if (input.value.rank() < 2 || weights.value.rank() != 2 || !suit(input, weights, weights.value.dim(1))) {
        return {};
    }
    Shape const shape = weights.value.shape();
    Centered centered(weights, toInt(shape[1]), 1);
    if (centered.largestSum > kLargestExactSum) {
        return inHalves(graph, input, -1, weights, 0,
                        [&](Steps const& left, Steps const& right) { return byteMatMul(graph, left, right); });
    }
    return addProduct(graph, ops::QuantizedMatMul(), input, weights.value, std::move(centered), {shape[0], 1},
                      {shape[1]});
}

Value byteConv(Graph const& graph, ops::Conv const& conv, Steps const& input, Steps const& weights) {
    Shape ones = weights.value.shape();
    if (!suit(input, weights, ones[0])) {
        return {};
    }
    Centered centered(weights, toInt(ones[0]), toInt(volume(ones, 1)));
    if (centered.largestSum > kLargestExactSum) {
        return inHalves(graph, input, 1, weights, 1,
                        [&](Steps const& left, Steps const& right) { return byteConv(graph, conv, left, right); });
    }
    ops::QuantizedConv schema{conv};
    Steps padded = input;
    Shape const none(conv.padsBefore.size(), 0);
    // The product pads with the number 0, so any other zero point is written out first.
    if (input.zero && !(input.zero.isConstant() && input.zero.integer() == 0) &&
        (conv.padsBefore != none || conv.padsAfter != none)) {
        ops::Pad const pad{joined({0, 0}, std::exchange(schema.padsBefore, none)),
                           joined({0, 0}, std::exchange(schema.padsAfter, none))};
        padded.value = graph.add(pad, {input.value, ops::reshape(graph, input.zero, {})});
    }
    Shape const byChannel = joined({ones[0]}, Shape(none.size(), 1));
    ones[0] = conv.groups == 1 ? 1 : ones[0];
    return addProduct(graph, schema, padded, weights.value, std::move(centered), ones, byChannel);
}

} // namespace kiln::parsers::onnx
