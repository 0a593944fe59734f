#include "core/api/builder/selector.h"

#include <kiln/sdk/host.h>

#include <algorithm>
#include <deque>

namespace kiln::api {
namespace {

/// FNV-1a, kept positive. Programs store these numbers, so the function must never change.
int64_t hashOf(std::string_view name) {
    uint64_t hash = 0xcbf29ce484222325;
    for (char const letter : name) {
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
    return static_cast<int64_t>(hash >> 1U);
}

/// A tensor between steps may be too much for Dims.
Dims dimsOrNone(Ints lengths) {
    for (int64_t& length : lengths) {
        length = std::clamp<int64_t>(length, INT32_MIN, INT32_MAX);
    }
    return lengths.size() <= Dims::MAX_DIMS ? toDims(lengths) : kNoDims;
}

class IOInfo final : public IAlgorithmIOInfo, public apiv::VAlgorithmIOInfo {
public:
    explicit IOInfo(TensorShape const& shape) : mShape(shape) { mImpl = this; }

    TensorFormat getTensorFormat() const noexcept override {
        if (mShape.layout == Layout::kChannelsLast && (mShape.rank == 4 || mShape.rank == 5)) {
            return mShape.rank == 4 ? TensorFormat::kHWC : TensorFormat::kDHWC;
        }
        // The strides and the vectors tell the layouts that have no name here.
        return mShape.layout == Layout::kBlocked16 && mShape.rank == 4 ? TensorFormat::kCHW16 : TensorFormat::kLINEAR;
    }
    DataType getDataType() const noexcept override { return toDataType(mShape.type); }
    Dims getStrides() const noexcept override {
        if (getVectorizedDim() < 0) {
            return dimsOrNone(kiln::stridesOf(mShape));
        }
        Ints lengths = dimsOf(mShape);
        lengths[1] = toInt(ceilDiv(lengths[1], getComponentsPerElement()));
        return dimsOrNone(kiln::stridesOf(linearShape(mShape.type, lengths)));
    }
    int64_t getVectorizedDim() const noexcept override { return getComponentsPerElement() > 1 ? 1 : -1; }
    int64_t getComponentsPerElement() const noexcept override {
        return mShape.layout == Layout::kBlocked16 ? 16 : mShape.layout == Layout::kBlocked8 ? 8 : 1;
    }

private:
    TensorShape mShape;
};

class Variant final : public IAlgorithmVariant, public apiv::VAlgorithmVariant {
public:
    explicit Variant(Candidate const& candidate)
        : mTactic(hashOf(candidate.tactic)), mVariant(hashOf(candidate.variant)) {
        mImpl = this;
    }

    int64_t getImplementation() const noexcept override { return mTactic; }
    int64_t getTactic() const noexcept override { return mVariant; }

private:
    int64_t mTactic;
    int64_t mVariant;
};

class Algorithm final : public IAlgorithm, public apiv::VAlgorithm {
public:
    explicit Algorithm(Candidate const& candidate)
        : mVariant(candidate), mMilliseconds(std::max(candidate.milliseconds, 0.0)),
          mWorkspace(candidate.workspaceBytes) {
        mImpl = this;
        for (Span<TensorShape> const shapes : {candidate.inputs, candidate.outputs}) {
            for (TensorShape const& shape : shapes) {
                mTensors.emplace_back(shape);
            }
        }
    }

    IAlgorithmVariant const& getAlgorithmVariant() const noexcept override { return mVariant; }
    float getTimingMSec() const noexcept override { return static_cast<float>(mMilliseconds); }
    size_t getWorkspaceSize() const noexcept override { return mWorkspace; }
    IAlgorithmIOInfo const* getAlgorithmIOInfoByIndex(int32_t index) const noexcept override {
        return index >= 0 && index < std::ssize(mTensors) ? &mTensors[index] : nullptr;
    }

private:
    Variant mVariant;
    double mMilliseconds;
    size_t mWorkspace;
    std::deque<IOInfo> mTensors;
};

class Context final : public IAlgorithmContext, public apiv::VAlgorithmContext {
public:
    explicit Context(ChoicePoint const& point)
        : mName(point.profile == 0 ? point.name : text(point.name, " [profile ", point.profile, "]")),
          mInputs(static_cast<int32_t>(point.node->inputs.size())) {
        mImpl = this;
        for (Span<ValueInfo const*> const values : {point.node->inputs, point.node->outputs}) {
            for (ValueInfo const* const value : values) {
                ShapeRange& range = mRanges.emplace_back();
                for (Dim const dim : value->shape) {
                    range.min.push_back(std::max<int64_t>(rangeOf(dim).min, 0));
                    range.opt.push_back(optimumOf(dim));
                    range.max.push_back(rangeOf(dim).max);
                }
            }
        }
    }

    char const* getName() const noexcept override { return mName.c_str(); }
    int32_t getNbInputs() const noexcept override { return mInputs; }
    int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(mRanges.size()) - mInputs; }
    Dims getDimensions(int32_t index, OptProfileSelector select) const noexcept override {
        if (index < 0 || index >= std::ssize(mRanges)) {
            return kNoDims;
        }
        ShapeRange const& range = mRanges[index];
        return dimsOrNone(select == OptProfileSelector::kMIN   ? range.min
                          : select == OptProfileSelector::kOPT ? range.opt
                                                               : range.max);
    }

private:
    std::string mName;
    int32_t mInputs;
    std::vector<ShapeRange> mRanges;
};

} // namespace

struct SelectorAdapter::Winner {
    Context context;
    Algorithm algorithm;
};

SelectorAdapter::SelectorAdapter(IAlgorithmSelector& selector, bool rejectsEmpty, Reporter const& errors)
    : mSelector(selector), mRejectsEmpty(rejectsEmpty), mErrors(errors) {}

SelectorAdapter::~SelectorAdapter() = default;

void SelectorAdapter::select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept {
    // What is left cleared after an error fails the build.
    std::fill_n(allowed, candidates.size(), false);
    auto const ask = [&] {
        std::deque<Algorithm> algorithms;
        std::vector<IAlgorithm const*> choices;
        for (Candidate const& candidate : candidates) {
            choices.push_back(&algorithms.emplace_back(candidate));
        }
        std::vector<int32_t> selection(choices.size());
        int32_t const count = mSelector.selectAlgorithms(Context(point), choices.data(),
                                                         static_cast<int32_t>(choices.size()), selection.data());
        selection.resize(checkedIndex(count, choices.size() + 1, "selection of size"));
        for (int32_t const index : selection) {
            checkedIndex(index, choices.size(), "choice");
        }
        for (int32_t index = 0; index < std::ssize(choices); ++index) {
            allowed[index] = selection.empty() ? !mRejectsEmpty : std::ranges::count(selection, index) > 0;
        }
    };
    mErrors.succeeds(ask, ErrorCode::kINVALID_ARGUMENT, "selectAlgorithms");
}

void SelectorAdapter::report(ChoicePoint const& point, Candidate const& winner) noexcept {
    mWinners.emplace_back(new Winner{Context(point), Algorithm(winner)});
}

void SelectorAdapter::finish() {
    std::vector<IAlgorithmContext const*> contexts;
    std::vector<IAlgorithm const*> algorithms;
    for (auto const& winner : mWinners) {
        contexts.push_back(&winner->context);
        algorithms.push_back(&winner->algorithm);
    }
    mSelector.reportAlgorithms(contexts.data(), algorithms.data(), static_cast<int32_t>(contexts.size()));
}

void SelectorChain::select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept {
    for (VSelector* const selector : mSelectors) {
        std::vector<Candidate> left;
        std::ranges::copy_if(candidates, std::back_inserter(left),
                             [&](Candidate const& candidate) { return allowed[&candidate - candidates.data()]; });
        if (left.empty()) {
            return;
        }
        auto const verdicts = std::make_unique<bool[]>(left.size());
        std::fill_n(verdicts.get(), left.size(), true);
        selector->select(point, left, verdicts.get());
        for (size_t index = 0, shown = 0; index < candidates.size(); ++index) {
            allowed[index] = allowed[index] && verdicts[shown++];
        }
    }
}

void SelectorChain::report(ChoicePoint const& point, Candidate const& winner) noexcept {
    for (VSelector* const selector : mSelectors) {
        selector->report(point, winner);
    }
}

} // namespace kiln::api
