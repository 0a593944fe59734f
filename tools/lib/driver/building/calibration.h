// A workbench's calibration data, and the cache that the setting "calibration.cache" names.
#pragma once

#include "tools/lib/driver/building/samples.h"

#include <kiln/abi/calibration.h>
#include <kiln/abi/calibration_origin.h>

#include <deque>

namespace kiln::driver {

/// Makes batches of the profile's optimum size. Samples that are left over fill further batches as copies, which
/// get less weight, so that every sample counts the same at any batch size.
class CalibrationFiles final : public VCalibrationSource, private VCalibrationOrigin {
public:
    CalibrationFiles(Workbench const& bench, PictureUse pictures);

    Span<TensorRange> ranges() noexcept override { return {}; }
    char const* algorithm() noexcept override { return nullptr; }
    Profile const* profile() noexcept override { return nullptr; }
    Span<char> readCache(VErrorSink& error) noexcept override;
    bool writeCache(Span<char> cache, VErrorSink& error) noexcept override;
    bool hasData() noexcept override { return mBench.hasData(); }
    size_t batchCount() noexcept override;
    int64_t readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept override;
    void* queryInterface(char const* id, uint32_t version) noexcept override;

    /// The builder only sees the cache's bytes. Throws its complaint about them again, with the path.
    void nameCacheIn(Error const& error) const;

private:
    using Sample = std::vector<Array>;

    bool describeData(VByteSink& bytes, VErrorSink& error) noexcept override;
    char const* pictureSettings(VErrorSink& error) noexcept override;
    void keepOldCache() noexcept override { mKeepsOldCache = true; }

    void restart(Span<BatchInput> inputs);
    /// How many of the waiting samples go into the next batch.
    size_t gather();

    Workbench const& mBench;
    PictureUse mPictures;
    std::string mDataPath;
    std::string mCachePath;
    std::string mCache;
    bool mKeepsOldCache = false;
    std::string mPictureSettings;
    std::optional<SampleReader> mReader;
    size_t mBatchSize = 1;
    std::deque<Sample> mWaiting;
    Sample mBatch;
};

} // namespace kiln::driver
