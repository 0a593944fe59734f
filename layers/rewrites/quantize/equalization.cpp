#include "layers/rewrites/quantize/equalization.h"

#include "layers/rewrites/quantize/operands.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>

#include <cmath>

namespace kiln::rewrites {
namespace {

/// A channel that was nearly silent on the calibration data may not be so on other data.
constexpr double kLeastPeakShare = 0.1;
/// Being below 1, it leaves a small channel room above its peak.
constexpr double kPowerOfShare = 0.9;
/// In a sample. The channels of a smaller image are seldom active, and other data passes their peaks so often that
/// clipping costs more than finer steps gain.
constexpr int64_t kLeastPositions = 512;
/// Of the squared error that rounding the input adds to a layer. A smaller gain is not worth a longer epilogue.
constexpr double kMostErrorLeft = 0.5;

/// Null unless it is a maximum that no one else needs the input of.
Node maxPoolGiving(Value value) {
    Node const pool = value.producer();
    return isPlainMaxPool(pool) && !isPinned(pool) && pool.input().soleUser() ? pool : Node();
}

/// Only after a ReLU. The peaks of a gated activation's channels say too little of those on other data.
bool canBeEqualized(Value input) {
    auto const isEightBitConv = [&](Node user) {
        return user.is<ops::Conv>() && obstacleOf(user) == nullptr && std::ranges::count(user.inputs(), input) == 1;
    };
    Node const pool = maxPoolGiving(input);
    // The sign comes last, since proving it walks the graph.
    return std::ranges::all_of(input.users(), isEightBitConv) && !input.isOutput() && input.dim(1).isConstant() &&
           optimumOf(volume(input.shape(), 2)) >= kLeastPositions &&
           (pool ? pool.input() : input).producer().is<ops::Pointwise>() &&
           stepsTypeOf(input, Type::kInt8) == Type::kUInt8;
}

double errorLeft(Node conv, Reals const& shares) {
    Channels const channels(conv);
    double before = 0;
    double after = 0;
    channels.forEachWeight([&](int64_t index, int64_t /*channel*/) {
        double const square = std::pow(conv.input(1).real(index), 2);
        before += square;
        after += square * std::pow(shares[channels.sourceOf(index)], 2);
    });
    return after / before;
}

} // namespace

Reals equalizedSteps(Graph const& graph, Value input, double range, Environment environment) {
    if (!canBeEqualized(input)) {
        return {};
    }
    // Any build asks, since its cache may serve one with other settings.
    Span<float> const peaks = magnitudesOf(graph)->peaksAlong(input.info(), 1);
    if (peaks.empty() || range == 0 || rangesOf(graph)->target() != Type::kInt8 ||
        !environment.flag("calibration.equalize", true)) {
        return {};
    }
    Reals shares;
    for (float const peak : peaks) {
        shares.push_back(std::pow(std::clamp(peak / range, kLeastPeakShare, 1.0), kPowerOfShare));
    }
    if (std::ranges::none_of(input.users(), [&](Node conv) { return errorLeft(conv, shares) <= kMostErrorLeft; })) {
        return {};
    }
    std::ranges::for_each(shares, [&](double& share) { share *= range / largestStep(Type::kUInt8); });
    return shares;
}

Activation quantizeEqualized(Graph const& graph, Value input, Reals const& steps) {
    Reals inverses;
    std::ranges::transform(steps, std::back_inserter(inverses), [](double step) { return 1 / step; });
    Shape shape(input.rank() - 1, 1);
    shape[0] = input.dim(1);
    // Before a pool, the multiplication can join an epilogue.
    Node const pool = maxPoolGiving(input);
    Graph const named = graph.named(input.name() + "/equalized");
    Values const operands{ops::cast(graph, pool ? pool.input() : input, Type::kFloat32),
                          exactConstant(graph, shape, inverses)};
    Value const product = ops::compute(named, Opcode::kMultiply, operands);
    Value const scaled = pool ? repeat(named, pool, {product}) : product;
    return quantize(graph, scaled, largestStep(stepsTypeOf(scaled, Type::kInt8)), Type::kInt8);
}

} // namespace kiln::rewrites
