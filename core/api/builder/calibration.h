// A program's calibrator and dynamic ranges, as core's source of calibration.
#pragma once

#include "core/api/network/network.h"

#include <kiln/abi/calibration.h>
#include <kiln/sdk/host.h>

#include <optional>

namespace kiln::api {

/// What the cache gives for the inputs and outputs that are bound as INT8, stand for real numbers and have no range.
std::map<TensorImpl const*, double> cachedBindingRanges(NetworkImpl const& network, IInt8Calibrator& calibrator);

class CalibratorAdapter final : public VCalibrationSource {
public:
    /// `calibrator` may be null. `ranges` are by the names of the graph's values.
    CalibratorAdapter(IInt8Calibrator* calibrator, std::map<std::string, double> ranges,
                      std::optional<ShapeRanges> shapes = {});
    CalibratorAdapter(CalibratorAdapter const&) = delete;
    CalibratorAdapter& operator=(CalibratorAdapter const&) = delete;
    ~CalibratorAdapter() = default;

    /// The options of a legacy calibrator.
    Settings settings() const;
    /// For a network whose inputs or outputs took their scales from the cache, which therefore must not be made again.
    void keepToCache() { mHasData = false; }

    Span<TensorRange> ranges() noexcept override { return mRangeViews; }
    char const* algorithm() noexcept override;
    Profile const* profile() noexcept override { return mShapes ? &mProfile : nullptr; }
    Span<char> readCache(VErrorSink& error) noexcept override;
    bool writeCache(Span<char> cache, VErrorSink& error) noexcept override;
    bool hasData() noexcept override { return mHasData; }
    size_t batchCount() noexcept override { return 0; }
    int64_t readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept override;
    void* queryInterface(char const* /*id*/, uint32_t /*version*/) noexcept override { return nullptr; }

private:
    IInt8Calibrator* mCalibrator;
    bool mHasData = mCalibrator != nullptr;
    std::map<std::string, double> mRanges;
    std::vector<TensorRange> mRangeViews;
    std::optional<ShapeRanges> mShapes;
    std::vector<InputRange> mShapeViews;
    Profile mProfile;
    size_t mNextBatch = 0;
};

} // namespace kiln::api
