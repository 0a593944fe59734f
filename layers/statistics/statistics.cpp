// The ops through which core watches a graph while it calibrates: see kiln/abi/calibration.h, magnitudes.h and
// moments.h.
#include "layers/common/composed.h"
#include "layers/common/numbers.h"
#include "layers/common/rules.h"

#include <kiln/abi/magnitudes.h>
#include <kiln/abi/moments.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("statistics");

namespace kiln::layers {
namespace {

using enum Opcode;
using ops::compute;
using ops::Reduction;

void inferNextState(Node node, Inference result, size_t inputs, Type type, Dim length) {
    expectInputs(node, inputs);
    expectFloat(node.input(), "the watched tensor");
    Value const state = node.input(inputs - 1);
    expectType(state, type, "the state");
    expectRank(state, 1, "the state");
    requireEqual(result, state.dim(0), length, "the length of the state and what it needs");
    result.output(type, state.shape());
}

class HistogramOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        inferNextState(node, result, 3, Type::kInt64, kHistogramBins + 1);
        expectScalar(node.input(1), Type::kInt64, "the weight");
    }

    void reference(Node /*node*/, Run run) const override {
        constexpr int64_t kChunk = 4096;
        auto* const state = run.out<int64_t>();
        std::copy_n(run.in<int64_t>(2), kHistogramBins + 1, state);
        int64_t const weight = *run.in<int64_t>(1);
        int64_t const count = volume(run.input());
        Type const type = run.input().type;
        int64_t peak = state[kHistogramBins];
        std::vector<float> chunk;
        for (int64_t first = 0; first < count; first += kChunk) {
            chunk.resize(std::min(kChunk, count - first));
            convertFloats(run.in<char>() + first * sizeOf(type), type, 1, std::ssize(chunk), chunk.data(),
                          Type::kFloat32, 1);
            for (float const element : chunk) {
                auto const magnitude = bitCast<uint32_t>(std::abs(element));
                state[magnitude >> kHistogramShift] += weight;
                peak = std::max<int64_t>(peak, magnitude);
            }
        }
        state[kHistogramBins] = peak;
    }
};

/// Into a list.
Value reduced(Graph const& graph, Value input, Reduction kind, Ints const& axes) {
    Value const result = axes.empty() ? input : ops::reduce(graph, input, kind, axes);
    return ops::reshape(graph, result, {result.count()});
}

struct Histogram {
    KILN_EMPTY_SCHEMA(kHistogramOp)
};

/// The full histogram of a batch is only a temporary, whose memory all tensors share.
class CompactHistogramOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        inferNextState(node, result, 3, Type::kInt64, kCompactLength);
        expectScalar(node.input(1), Type::kInt64, "the weight");
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const part = [&](Value list, int64_t start, int64_t size) {
            return ops::slice(graph, list, 0, start, size);
        };
        auto const with = [&](Opcode opcode, Value value, int64_t number) {
            return compute(graph, opcode, {value, graph.scalar(static_cast<double>(number), Type::kInt64)});
        };
        auto const sum = [&](Value left, Value right) { return compute(graph, kAdd, {left, right}); };
        auto const firstFineBin = [&](Value peak) {
            Value const coarse = with(kDivide, peak, kBinsOfACoarseBin << kHistogramShift);
            return with(kMax, with(kAdd, with(kMultiply, coarse, kBinsOfACoarseBin), kBinsOfACoarseBin - kFineBins), 0);
        };
        constexpr int64_t kCoarseBins = kHistogramBins / kBinsOfACoarseBin;
        Value const state = node.input(2);
        Value const empty = ops::expand(graph, graph.scalar(0, Type::kInt64), {kHistogramBins + 1});
        Value const batch = graph.add(Histogram(), {node.input(), node.input(1), empty});
        Value const oldPeak = part(state, kCompactLength - 1, 1);
        Value const peak = compute(graph, kMax, {oldPeak, part(batch, kHistogramBins, 1)});
        Value const bins = sum(ops::iota(graph, kFineBins), firstFineBin(peak));
        // Bins above the old ones are out of range, and so read as zero.
        Value const oldBins = compute(graph, kSubtract, {bins, firstFineBin(oldPeak)});
        Value const fine =
            sum(ops::gather(graph, batch, bins, 0), ops::gather(graph, part(state, 0, kFineBins), oldBins, 0));
        Value const grouped = ops::reshape(graph, part(batch, 0, kHistogramBins), {kCoarseBins, kBinsOfACoarseBin});
        Value const coarse = sum(reduced(graph, grouped, Reduction::kSum, {1}), part(state, kFineBins, kCoarseBins));
        Value const zeros = sum(part(batch, 0, 1), part(state, kCompactLength - 2, 1));
        return {ops::concat(graph, {fine, coarse, zeros, peak}, 0)};
    }
};

Value accumulated(Graph const& graph, Value sums, Value weight, Value state) {
    return compute(graph, kAdd, {compute(graph, kMultiply, {sums, ops::cast(graph, weight, Type::kFloat32)}), state});
}

Ints axesBut(Value input, int64_t axis) {
    Ints others = axisOrder(Layout::kLinear, input.rank());
    std::erase(others, static_cast<int64_t>(input.axis(axis)));
    return others;
}

struct ChannelPeaks {
    int64_t axis = -1;
    KILN_SCHEMA(kChannelPeaksOp, KILN_FIELD(axis))
};

class ChannelPeaksOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        inferNextState(node, result, 2, Type::kFloat32, node.input().dim(node.as<ChannelPeaks>().axis));
    }

    Values expand(Node node, Graph const& graph) const override {
        Value const magnitudes = compute(graph, kAbs, {ops::cast(graph, node.input(), Type::kFloat32)});
        Value const peaks =
            reduced(graph, magnitudes, Reduction::kMax, axesBut(magnitudes, node.as<ChannelPeaks>().axis));
        return {compute(graph, kMax, {peaks, node.input(1)})};
    }
};

struct ChannelSums {
    int64_t axis = 0;
    KILN_SCHEMA(kChannelSumsOp, KILN_FIELD(axis))
};

class ChannelSumsOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        inferNextState(node, result, 3, Type::kFloat32, node.input().dim(node.as<ChannelSums>().axis) + 1);
        expectScalar(node.input(1), Type::kInt64, "the weight");
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const wide = [&](Value value) { return ops::cast(graph, value, Type::kFloat32); };
        Value const input = node.input();
        auto const axis = static_cast<int64_t>(input.axis(node.as<ChannelSums>().axis));
        Ints const others = axesBut(input, axis);
        Shape position = input.shape();
        position[axis] = 1;
        Value const count = ops::literal(graph, {volume(position)}, {1});
        Value const sums = ops::concat(graph, {reduced(graph, wide(input), Reduction::kSum, others), wide(count)}, 0);
        return {accumulated(graph, sums, node.input(1), node.input(2))};
    }
};

class DeviationOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        inferNextState(node, result, 4, Type::kFloat32, 2);
        requireBroadcastsTo(result, node.input(1), node.input().shape(), "the expected tensor");
        expectScalar(node.input(2), Type::kInt64, "the weight");
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const wide = [&](size_t input) { return ops::cast(graph, node.input(input), Type::kFloat32); };
        auto const energy = [&](Value x) {
            return reduced(graph, compute(graph, kMultiply, {x, x}), Reduction::kSum,
                           axisOrder(Layout::kLinear, x.rank()));
        };
        Value const sums =
            ops::concat(graph, {energy(compute(graph, kSubtract, {wide(0), wide(1)})), energy(wide(1))}, 0);
        return {accumulated(graph, sums, node.input(2), node.input(3))};
    }
};

class MomentsOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        inferNextState(node, result, 3, Type::kFloat32, node.input().dim(-1) * node.input().dim(-1));
        expectScalar(node.input(1), Type::kInt64, "the weight");
    }

    Values expand(Node node, Graph const& graph) const override {
        Value const input = ops::cast(graph, node.input(), Type::kFloat32);
        Dim const depth = input.dim(-1);
        Value const rows = ops::reshape(graph, input, {volume(axesOf(input, 0, input.rank() - 1)), depth});
        Value const sums = ops::matmul(graph, ops::transpose(graph, rows, {1, 0}), rows);
        return {accumulated(graph, ops::reshape(graph, sums, {depth * depth}), node.input(1), node.input(2))};
    }
};

KILN_REGISTER(registry) {
    registry.addOp<HistogramOp>(kHistogramOp);
    registry.addOp<CompactHistogramOp>(kCompactHistogramOp);
    registry.addOp<ChannelPeaksOp>(kChannelPeaksOp);
    registry.addOp<ChannelSumsOp>(kChannelSumsOp);
    registry.addOp<DeviationOp>(kDeviationOp);
    registry.addOp<MomentsOp>(kMomentsOp);
}

} // namespace
} // namespace kiln::layers
