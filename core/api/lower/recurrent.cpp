#include "core/lowering/recurrent.h"

#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"

#include <kiln/ops/matmul.h>

#include <algorithm>

namespace kiln::api {

using namespace lowering;

namespace {

/// In the order that recur() takes them.
std::vector<RNNGateType> gatesOf(RNNOperation operation) {
    if (operation == RNNOperation::kLSTM) {
        return {RNNGateType::kINPUT, RNNGateType::kOUTPUT, RNNGateType::kFORGET, RNNGateType::kCELL};
    }
    if (operation == RNNOperation::kGRU) {
        return {RNNGateType::kUPDATE, RNNGateType::kRESET, RNNGateType::kHIDDEN};
    }
    return {RNNGateType::kINPUT};
}

class RecurrentLowering {
public:
    explicit RecurrentLowering(LayerSite& site)
        : mSite(site), mGraph(site.graph), mOperation(site.choice<RNNOperation>(Field::kOperation)),
          mGates(gatesOf(mOperation)), mHidden(site.integer(Field::kHiddenSize)),
          mDirections(site.choice<RNNDirection>(Field::kReverse) == RNNDirection::kBIDIRECTION ? 2 : 1),
          mCells(site.integer(Field::kCount) * mDirections),
          mLeading(part(site.input().shape(), 0, site.input().rank() - 2)) {}

    Values run() {
        check();
        Value sequence = swapAxes(mGraph, mergeAxes(mGraph, mSite.input(), 0, std::ssize(mLeading)), 0, 1);
        Values hidden;
        Values memory;
        for (int64_t first = 0; first < mCells; first += mDirections) {
            Values directions;
            for (int64_t cell = first; cell < first + mDirections; ++cell) {
                RecurrenceResult const result = recur(mGraph, describe(cell, sequence));
                directions.push_back(result.sequence);
                hidden.push_back(result.hidden);
                memory.push_back(result.memory);
            }
            sequence = ops::concat(mGraph, directions, 2);
        }
        Values results{swapAxes(mGraph, sequence, 0, 1), stack(mGraph, hidden, 1)};
        if (mOperation == RNNOperation::kLSTM) {
            results.push_back(stack(mGraph, memory, 1));
        }
        for (Value& result : results) {
            result = ops::reshape(mGraph, result, joined(mLeading, part(result.shape(), 1)));
        }
        return results;
    }

private:
    void check() {
        mSite.requireRankOfAtLeast(2);
        if (mCells < 1 || mHidden < 1 || (mSite.hasInput(2) && mOperation != RNNOperation::kLSTM)) {
            fail("it needs a positive layer count and hidden size, and only an LSTM has a cell state");
        }
        mGraph.require(
            isEqual(mSite.input().dim(-2), mSite.integer(Field::kLength)),
            text("the input of ", mSite.layer.label(), " must have ", mSite.integer(Field::kLength), " steps"));
        for (auto const& [key, weights] : mSite.layer.gates) {
            checkedIndex(std::get<0>(key), mCells, "layer index");
            if (std::ranges::count(mGates, std::get<1>(key)) == 0) {
                fail("it has weights for gate ", static_cast<int>(std::get<1>(key)), ", which its operation lacks");
            }
        }
    }

    /// The gates' weights, one under the other. A bias that was not given is zero.
    Value joinedGates(int64_t cell, bool ofInput, Field field, Shape const& shape) const {
        Values parts;
        for (RNNGateType const gate : mGates) {
            Weights const weights = mSite.layer.getGateWeights(static_cast<int32_t>(cell), gate, ofInput, field);
            if (weights.count == 0 && field == Field::kKernel && !mSite.isPreview()) {
                fail("gate ", static_cast<int>(gate), " of layer ", cell, " has no ", ofInput ? "input" : "recurrent",
                     " weights");
            }
            parts.push_back(weights.count == 0
                                ? filled(mGraph, shape, 0, Type::kFloat32)
                                : operandOf(mGraph, {mSite.constant(weights, shape, WeightsRole::kANY)}));
        }
        return ops::concat(mGraph, parts, 0);
    }

    /// An optional input with the leading axes as one, or null.
    Value perSequence(size_t index, Shape const& rest) {
        if (!mSite.hasInput(index)) {
            return {};
        }
        Value const whole = ops::expand(mGraph, mSite.input(index), joined(mLeading, rest));
        return ops::reshape(mGraph, whole, joined({volume(mLeading)}, rest));
    }

    Value initialState(size_t index, int64_t cell) {
        Value const all = perSequence(index, {mCells, mHidden});
        return all ? pick(mGraph, all, 1, cell) : all;
    }

    Recurrence describe(int64_t cell, Value sequence) {
        bool const skips = cell < mDirections && mSite.choice<RNNInputMode>(Field::kMode) == RNNInputMode::kSKIP;
        if (skips && sequence.dim(2) != mHidden) {
            fail("with kSKIP, the data length ", sequence.dim(2), " must equal the hidden size ", mHidden);
        }
        Value const product =
            skips ? tile(mGraph, sequence, {1, 1, std::ssize(mGates)})
                  : ops::matmul(
                        mGraph, sequence,
                        swapAxes(mGraph, joinedGates(cell, true, Field::kKernel, {mHidden, sequence.dim(2)}), 0, 1));
        Recurrence recurrence{.cell = mOperation == RNNOperation::kLSTM  ? Cell::kLstm
                                      : mOperation == RNNOperation::kGRU ? Cell::kGru
                                                                         : Cell::kPlain,
                              .projected = emit(mGraph, product + joinedGates(cell, true, Field::kBias, {mHidden})),
                              .weights = joinedGates(cell, false, Field::kKernel, {mHidden, mHidden}),
                              .bias = joinedGates(cell, false, Field::kBias, {mHidden}),
                              .hidden = initialState(1, cell),
                              .memory = initialState(2, cell),
                              .lengths = perSequence(3, {}),
                              .backward = cell % mDirections == 1,
                              .resetsProduct = true};
        if (mOperation == RNNOperation::kRELU) {
            recurrence.candidate = [](Term const& x) { return apply(Opcode::kRelu, x); };
        }
        return recurrence;
    }

    LayerSite& mSite;
    Graph const& mGraph;
    RNNOperation mOperation;
    std::vector<RNNGateType> mGates;
    int64_t mHidden;
    int64_t mDirections;
    /// Layers times directions.
    int64_t mCells;
    Shape mLeading;
};

} // namespace

Values rules::recurrent(LayerSite& site) { return RecurrentLowering(site).run(); }

} // namespace kiln::api
