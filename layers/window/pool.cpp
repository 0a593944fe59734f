#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/window/geometry.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

/// Calls visit(output offset, input offset or one of the constants of Taps) for each tap of each window.
template <typename Visit>
void forEachTap(Run run, Taps const& taps, Visit const& visit) {
    int64_t const planes = volume(run.input(), 0, 2);
    int64_t const inputPlane = volume(run.input(), 2);
    for (int64_t tap = 0; tap < taps.count(); ++tap) {
        Ints const offsets = taps.offsets(tap);
        int64_t window = 0;
        for (int64_t plane = 0; plane < planes; ++plane) {
            for (int64_t const offset : offsets) {
                visit(window++, offset < 0 ? offset : plane * inputPlane + offset);
            }
        }
    }
}

/// The first of equal maxima wins. A window of padding alone gives the lowest value, and position -1.
template <typename Number>
void findMaxima(Run run, Taps const& taps, bool givesIndices) {
    std::vector<Number> const input = loadInput<Number>(run);
    Number const lowest = std::is_integral_v<Number> ? static_cast<Number>(limitsOf(run.input().type).min)
                                                     : -std::numeric_limits<Number>::infinity();
    std::vector<Number> maxima(volume(run.output()), lowest);
    Ints positions(maxima.size(), -1);
    forEachTap(run, taps, [&](int64_t window, int64_t offset) {
        if (offset >= 0 && (positions[window] < 0 || isAbove(input[offset], maxima[window]))) {
            maxima[window] = input[offset];
            positions[window] = offset;
        }
    });
    storeOutput(run, maxima);
    if (givesIndices) {
        storeOutput(run, positions, 1);
    }
}

void findAverages(Run run, Taps const& taps, bool countsPadding) {
    std::vector<double> const input = loadInput<double>(run);
    std::vector<double> sums(volume(run.output()));
    std::vector<double> counts(sums.size());
    forEachTap(run, taps, [&](int64_t window, int64_t offset) {
        sums[window] += offset >= 0 ? input[offset] : 0;
        counts[window] += offset >= 0 || (countsPadding && offset == Taps::kInPadding) ? 1 : 0;
    });
    for (size_t window = 0; window < sums.size(); ++window) {
        sums[window] /= counts[window];
    }
    storeOutput(run, sums);
}

class PoolOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const pool = node.as<ops::Pool>();
        expectInputs(node, 1);
        expectChoice(pool.kind, ops::Pooling::kAverage, "'kind'");
        Value const input = node.input();
        expectNumber(input, "the input");
        if (pool.kind == ops::Pooling::kAverage) {
            expectFloat(input, "the input of an average");
            if (pool.givesIndices) {
                fail("an average has no indices to give");
            }
        }
        Geometry const geometry(pool, toShape(pool.window));
        geometry.check(input, result);
        Shape const shape = joined(axesOf(input, 0, 2), geometry.positions(input.shape(), result, pool.roundsUp));
        result.output(input.type(), shape);
        if (pool.givesIndices) {
            result.output(Type::kInt64, shape);
        }
    }

    void reference(Node node, Run run) const override {
        auto const pool = node.as<ops::Pool>();
        Taps const taps({pool, toShape(pool.window)}, run, run.output(), run.input());
        if (pool.kind == ops::Pooling::kAverage) {
            return findAverages(run, taps, pool.countsPadding);
        }
        withNumber(run.input().type,
                   [&]<typename Number>(Number) { findMaxima<Number>(run, taps, pool.givesIndices); });
    }

    /// Float32 holds every 8-bit integer.
    Values expand(Node node, Graph const& graph) const override {
        Type const type = node.input().type();
        if (isFloat(type) || sizeOf(type) > 1 || node.outputCount() > 1) {
            return {};
        }
        return {
            ops::cast(graph, graph.add(node.as<ops::Pool>(), {ops::cast(graph, node.input(), Type::kFloat32)}), type)};
    }
};

KILN_REGISTER(registry) { registry.addOp<PoolOp>(ops::Pool::op()); }

} // namespace
} // namespace kiln::layers
