#include "layers/rewrites/quantize/weights.h"

#include <kiln/ops/window.h>

namespace kiln::rewrites {
namespace {

/// Float8 has digits to spare for channels this much smaller than the largest, and one scale suits more kernels.
constexpr double kSharedScaleRatio = 64;

Reals scalesFor(Reals peaks, Type type) {
    if (double const peak = std::ranges::max(peaks);
        type == Type::kFloat8 && std::ranges::min(peaks) >= peak / kSharedScaleRatio) {
        std::ranges::fill(peaks, peak);
    }
    std::ranges::for_each(peaks, [&](double& peak) { peak = (peak > 0 ? peak : 1) / largestStep(type); });
    return peaks;
}

/// Without VNNI, x86 adds the products of two neighbouring input channels in 16 bits. Where the sum of their weights is
/// in range too, that cannot overflow, and the kernel has no input to flip. It costs the weights a third of a bit, so a
/// channel that was trained on its 127 steps, and would lose nothing, keeps them.
template <typename WeightAt>
void widenForPairs(Channels const& channels, WeightAt const& weightAt, Reals& peaks) {
    constexpr double kNextToNothing = 1e-3;
    Reals widened = peaks;
    std::vector<bool> isRounded(peaks.size());
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        double const weight = weightAt(index);
        double const steps = weight / peaks[channel] * INT8_MAX;
        if (std::abs(steps - std::nearbyint(steps)) > kNextToNothing) {
            isRounded[channel] = true;
        }
        if (channels.sourceOf(index) % 2 == 1) {
            widened[channel] = std::max(widened[channel], std::abs(weightAt(index - channels.sourceStride()) + weight));
        }
    });
    for (size_t channel = 0; channel < peaks.size(); ++channel) {
        peaks[channel] = isRounded[channel] ? widened[channel] : peaks[channel];
    }
}

/// For each tap of a convolution, the share of the outputs at which it meets the input rather than padding, at the
/// optimum shapes. A matmul has one tap.
Reals sharesInside(Node layer) {
    Reals shares{1};
    auto const conv = layer.is<ops::Conv>() ? layer.as<ops::Conv>() : ops::Conv();
    for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
        int64_t const inputs = optimumOf(layer.input().shape()[2 + axis]);
        int64_t const outputs = optimumOf(layer.output().shape()[2 + axis]);
        Reals along(toInt(layer.input(1).shape()[2 + axis]));
        for (int64_t tap = 0; tap < std::ssize(along); ++tap) {
            int64_t const first = tap * conv.dilations[axis] - optimumOf(conv.padsBefore[axis]);
            auto const before = [&](int64_t source) {
                return std::clamp<int64_t>(ceilDiv(source - first, conv.strides[axis]).value, 0,
                                           std::max<int64_t>(outputs, 0));
            };
            along[tap] =
                static_cast<double>(before(inputs) - before(0)) / static_cast<double>(std::max<int64_t>(outputs, 1));
        }
        for (double const outer : std::exchange(shares, {})) {
            std::ranges::transform(along, std::back_inserter(shares), [&](double share) { return outer * share; });
        }
    }
    return shares;
}

} // namespace

std::optional<Weights> roundWeights(Graph const& graph, Node layer, Type type, Span<float> means,
                                    Environment environment, Reals const& factors) {
    Value const given = layer.input(1);
    Channels const channels(layer);
    auto const factorOf = [&](int64_t index) { return factors.empty() ? 1 : factors[channels.inputOf(index)]; };
    Reals peaks(channels.count());
    bool isFinite = true;
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        double const magnitude = std::abs(given.real(index) * factorOf(index));
        isFinite = isFinite && std::isfinite(magnitude);
        peaks[channel] = std::max(peaks[channel], magnitude);
    });
    if (!isFinite) {
        return {};
    }
    if (type == Type::kInt8 && isForCpu(environment)) {
        widenForPairs(channels, [&](int64_t index) { return given.real(index) * factorOf(index); }, peaks);
    }
    Reals const scales = scalesFor(peaks, type);
    std::vector<uint8_t> steps(toInt(given.count()));
    Reals const inside = sharesInside(layer);
    Reals corrections(channels.count());
    channels.forEachWeight([&](int64_t index, int64_t channel) {
        double const step = scales[channel] / factorOf(index);
        double const exact = given.real(index) / step;
        storeElement(steps.data(), type, index, type == Type::kInt8 ? std::nearbyint(exact) : exact);
        // Where a tap meets padding, its correction is itself an error.
        if (!means.empty() && inside[index % std::ssize(inside)] > 0.5) {
            double const lost = exact - loadElement<double>(steps.data(), type, index);
            corrections[channel] += lost * step * means[channels.inputOf(index)];
        }
    });
    return Weights{graph.named(given.name()).constant(type, given.shape(), std::move(steps)), scales,
                   Reals(scales.size()), corrections};
}

} // namespace kiln::rewrites
