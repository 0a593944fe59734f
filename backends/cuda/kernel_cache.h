// Compiled kernels on disk, one file each: a line with the cubin's digest, then the cubin.
#pragma once

#include <kiln/abi/base.h>

#include <atomic>
#include <filesystem>

namespace kiln::cuda {

std::string digest(std::string_view bytes);
std::string encodeCachedKernel(std::string_view cubin);
/// Fails for a damaged file.
std::string_view decodeCachedKernel(std::string_view file);

/// Any number of threads and processes may share a folder. Past its limit, the kernels that were used longest ago go.
class KernelCache {
public:
    explicit KernelCache(VEnvironment const& environment);

    /// Empty when it is absent or damaged.
    std::string read(std::string const& name) const;
    /// A cache that cannot be written only costs time.
    void write(std::string const& name, std::string_view cubin) const;
    /// Like write(), but it leaves the pruning to a later one.
    void writeSmall(std::string const& name, std::string_view bytes) const;

private:
    void prune() const;

    VEnvironment const& mEnvironment;
    /// Empty for no cache.
    std::filesystem::path mFolder;
    uint64_t mLimit;
    /// How much may be written before the folder is measured again.
    mutable std::atomic<int64_t> mAllowance = 0;
};

} // namespace kiln::cuda
