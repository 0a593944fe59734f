// An extension of VCalibrationSource, for one that can tell its data from other data without making batches.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// For VCalibrationSource::queryInterface, with version 1. Without it, a cache is taken to be from the source's data.
constexpr char const* kCalibrationOriginId = "kiln.calibration-origin";

/// Implemented by the program. Frozen.
class VCalibrationOrigin {
public:
    /// Writes everything that decides the samples. Core keeps a digest of it in the cache.
    virtual bool describeData(VByteSink& bytes, VErrorSink& error) noexcept = 0;
    /// One line on how pixels become numbers, or "" where no picture is concerned. Valid until the next call.
    virtual char const* pictureSettings(VErrorSink& error) noexcept = 0;
    /// Makes the next writeCache keep the cache that it replaces, as that cannot be made again.
    virtual void keepOldCache() noexcept = 0;

protected:
    ~VCalibrationOrigin() = default;
};

} // namespace kiln
