#include "tools/lib/driver/building/calibration.h"

#include "tools/lib/driver/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace kiln::driver {
namespace {

/// Samples that are left over take at most about this many runs of a sample, or else count unequally.
constexpr size_t kMostCopies = 4096;

bool holdsPictures(Strings const& files) {
    return std::ranges::any_of(files, [](std::string const& path) {
        std::string const start = readFile(path, 16);
        return !isNpz(start) && !isNpy(start);
    });
}

void describeBatches(Workbench const& bench, VByteSink& bytes) {
    for (size_t index = 0; std::optional<Arrays> const batch = bench.readBatch(index); ++index) {
        for (auto const& [name, array] : *batch) {
            std::string const heading = text(name, " ", array.type, array.shape);
            bytes.write(heading.data(), heading.size());
            bytes.write(array.bytes.data(), array.bytes.size());
        }
    }
}

/// One number stands for the same in every channel.
std::string perChannel(std::vector<double> numbers) {
    if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) {
        numbers.resize(1);
    }
    return fmt::format("{}", fmt::join(numbers, ","));
}

} // namespace

CalibrationFiles::CalibrationFiles(Workbench const& bench, PictureUse pictures)
    : mBench(bench), mPictures(std::move(pictures)),
      mDataPath(bench.hasBatches() ? "" : bench.setting("calibration.data")),
      mCachePath(bench.setting("calibration.cache")) {}

Span<char> CalibrationFiles::readCache(VErrorSink& error) noexcept {
    return guard(error, [&] {
        // With data to make it from, it need not exist yet.
        bool const isThere = !mCachePath.empty() && (fileExists(mCachePath) || !hasData());
        mCache = isThere ? readFile(mCachePath) : "";
        return Span<char>(mCache);
    });
}

bool CalibrationFiles::writeCache(Span<char> cache, VErrorSink& error) noexcept {
    return mCachePath.empty() || guard(error, [&] {
               if (mKeepsOldCache) {
                   mBench.log(Severity::kWarning, text("the old contents of '", mCachePath, "' are kept in '",
                                                       keepAside(mCachePath, mCache), "'"));
               }
               return writeFile(mCachePath, {cache.data(), cache.size()}), true;
           });
}

void* CalibrationFiles::queryInterface(char const* id, uint32_t version) noexcept {
    bool const isAsked = std::string_view(id) == kCalibrationOriginId && version == 1;
    return isAsked && !mCachePath.empty() ? static_cast<VCalibrationOrigin*>(this) : nullptr;
}

bool CalibrationFiles::describeData(VByteSink& bytes, VErrorSink& error) noexcept {
    return guard(error, [&] {
        if (mBench.hasBatches()) {
            return describeBatches(mBench, bytes), true;
        }
        // Contents alone count, so the data may be moved, copied or saved again.
        Strings const files = sampleFiles(mDataPath).samples;
        for (std::string const& path : files) {
            streamFile(path, [&](std::string_view block) { bytes.write(block.data(), block.size()); });
        }
        if (holdsPictures(files)) {
            ImageFormat const format = imageFormatFromSettings(mBench.environment());
            std::string const framing =
                text("resize ", format.resize, ", crop ", format.crop, ", to ", mPictures.shape);
            bytes.write(framing.data(), framing.size());
        }
        return true;
    });
}

char const* CalibrationFiles::pictureSettings(VErrorSink& error) noexcept {
    return guard(error, [&] {
        bool const isStated =
            mPictures.feedsEngine ||
            std::ranges::any_of(Strings{"image-scale", "image-mean", "image-std", "image-order"},
                                [&](auto const& key) { return !mBench.setting(key.c_str()).empty(); });
        if (hasData() ? !mDataPath.empty() && holdsPictures(sampleFiles(mDataPath).samples) : isStated) {
            ImageFormat const format = imageFormatFromSettings(mBench.environment());
            mPictureSettings = fmt::format("scale {}, mean {}, std {} in {}", format.scale, perChannel(format.mean),
                                           perChannel(format.deviation), format.isBgr ? "bgr" : "rgb");
        }
        return mPictureSettings.c_str();
    });
}

void CalibrationFiles::nameCacheIn(Error const& error) const {
    if (!mCache.empty() && std::string_view(error.what()).find("the calibration cache") != std::string_view::npos) {
        fail("'", mCachePath, "': ", error.what());
    }
}

size_t CalibrationFiles::batchCount() noexcept {
    return mReader ? (mReader->estimatedCount() + mBatchSize - 1) / mBatchSize : 0;
}

void CalibrationFiles::restart(Span<BatchInput> inputs) {
    int64_t batchSize = 0;
    for (BatchInput const& input : inputs) {
        batchSize = std::gcd(batchSize, input.shape.empty() ? 1 : input.shape[0]);
    }
    InputSpecs specs;
    for (BatchInput const& input : inputs) {
        Ints& shape = specs.emplace_back(input.name, input.type, Ints(input.shape.begin(), input.shape.end())).shape;
        if (!shape.empty() && shape[0] == 0) {
            fail("the input '", input.name, "' is empty at the shapes of this build, so it cannot be calibrated");
        }
        if (!shape.empty()) {
            shape[0] /= batchSize;
        }
    }
    mBatchSize = static_cast<size_t>(std::max<int64_t>(batchSize, 1));
    mReader.emplace(mBench, std::move(specs), mPictures.shape);
    mWaiting.clear();
}

size_t CalibrationFiles::gather() {
    auto const isLikeFirst = [&](Sample const& sample) {
        return std::ranges::equal(sample, mWaiting.front(), {}, &Array::shape, &Array::shape);
    };
    while (mReader && mWaiting.size() < mBatchSize && (mWaiting.empty() || isLikeFirst(mWaiting.back()))) {
        std::optional<Sample> sample = mReader->next();
        if (!sample) {
            break;
        }
        mWaiting.push_back(std::move(*sample));
    }
    auto const alike = static_cast<size_t>(std::ranges::find_if_not(mWaiting, isLikeFirst) - mWaiting.begin());
    size_t divisor = alike;
    while (divisor > 0 && mBatchSize % divisor != 0) {
        --divisor;
    }
    return divisor > 0 && alike / divisor * mBatchSize > kMostCopies ? alike : divisor;
}

int64_t CalibrationFiles::readBatch(size_t index, BatchInput* inputs, size_t count, VErrorSink& error) noexcept {
    return guard(error, [&]() -> int64_t {
        if (index == 0 && hasData()) {
            restart({inputs, count});
        }
        size_t const samples = gather();
        if (samples == 0 && index == 0 && hasData()) {
            fail("the calibration data ", mDataPath.empty() ? "" : text("'", mDataPath, "' "), "holds no sample");
        }
        if (samples == 0) {
            return 0;
        }
        mBatch = mWaiting.front();
        for (size_t input = 0; input < count; ++input) {
            Array& stacked = mBatch[input];
            for (size_t position = 1; position < mBatchSize; ++position) {
                std::vector<char> const& bytes = mWaiting[position % samples][input].bytes;
                stacked.bytes.insert(stacked.bytes.end(), bytes.begin(), bytes.end());
            }
            if (!stacked.shape.empty()) {
                stacked.shape[0] *= static_cast<int64_t>(mBatchSize);
            }
            inputs[input].shape = stacked.shape;
            inputs[input].data = stacked.bytes.data();
        }
        mWaiting.erase(mWaiting.begin(), mWaiting.begin() + static_cast<ptrdiff_t>(samples));
        return static_cast<int64_t>(samples);
    });
}

} // namespace kiln::driver
