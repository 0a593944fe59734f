// Timing caches, compiled kernels and calibration caches, told apart by their first bytes.
#include "backends/cuda/kernel_cache.h"
#include "core/calibration_cache/cache.h"
#include "tests/fuzz/target.h"

namespace kiln::fuzz {
namespace {

std::string rewrittenTimings(std::string const& file) {
    Owned<VTimingCache> const cache(host().raw().createTimingCache());
    Checked checked;
    checked(cache->merge(file, checked));
    StringSink bytes;
    cache->serialize(bytes);
    return bytes.bytes;
}

void readKernel(std::string_view file) {
    require(cuda::decodeCachedKernel(cuda::encodeCachedKernel(file)) == file, "a kernel comes back as it was cached");
    require(cuda::encodeCachedKernel(cuda::decodeCachedKernel(file)) == file, "only a whole kernel is taken");
}

void readCalibration(std::string_view file) {
    core::CalibrationCache const cache = core::parseCalibrationCache(file);
    for (auto const& [name, range] : cache.findings.ranges) {
        require(range >= 0 && std::isfinite(range), "a range is usable");
    }
    core::formatCalibrationCache(cache);
}

} // namespace

void read(std::string_view file) {
    if (file.starts_with("KLNT")) {
        std::string const once = rewrittenTimings(resealed(file));
        require(rewrittenTimings(once) == once, "timings come back as they were written");
    } else if (file.size() > 1 && std::isdigit(static_cast<unsigned char>(file[1])) != 0) {
        readKernel(file);
    } else {
        readCalibration(file);
    }
}

} // namespace kiln::fuzz
