// Calibration data for the graph of a language model: rows of token ids become steps of generation.
#pragma once

#include "tools/lib/driver/building/samples.h"
#include "tools/lib/driver/building/stated_shapes.h"

#include <kiln/abi/calibration.h>

#include <deque>

namespace kiln::driver {

/// A long row is cut into sequences, and short ones share a step. Each step starts with an empty cache.
class TokenCalibration final : public VCalibrationSource {
public:
    /// `profile` is the generator's.
    TokenCalibration(Workbench const& bench, StatedProfile const& profile);
    TokenCalibration(TokenCalibration const&) = delete;
    TokenCalibration& operator=(TokenCalibration const&) = delete;

    Span<TensorRange> ranges() noexcept override { return {}; }
    char const* algorithm() noexcept override { return nullptr; }
    Profile const* profile() noexcept override { return &mProfile; }
    Span<char> readCache(VErrorSink& /*error*/) noexcept override { return {}; }
    bool writeCache(Span<char> /*cache*/, VErrorSink& /*error*/) noexcept override { return true; }
    bool hasData() noexcept override { return mBench.hasData(); }
    size_t batchCount() noexcept override { return 0; }
    int64_t readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept override;
    void* queryInterface(char const* /*id*/, uint32_t /*version*/) noexcept override { return nullptr; }

private:
    using Tokens = std::vector<int32_t>;

    /// False when all have been taken.
    bool hasWaiting();
    /// Fills in mLists, and gives the pages that the step needs.
    int64_t planStep();

    Workbench const& mBench;
    int64_t mPageTokens;
    int64_t mMostSequences;
    int64_t mSequenceTokens;
    ShapeRanges mRanges;
    std::vector<InputRange> mRangeViews;
    Profile mProfile;
    std::optional<SampleReader> mReader;
    std::deque<Tokens> mWaiting;
    /// By input name. The others are zeros.
    std::map<std::string, Tokens> mLists;
    std::vector<Ints> mShapes;
    std::vector<char> mZeros;
};

} // namespace kiln::driver
