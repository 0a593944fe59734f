#pragma once

#include <kiln/sdk/run.h>

#include <map>
#include <mutex>
#include <numeric>

namespace kiln {

/// A device's memory, which knows how much of it is held.
class MeteredMemory final : public VMemory {
public:
    explicit MeteredMemory(VDevice& device) : mDevice(device) {}

    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        std::scoped_lock const lock(mMutex);
        void* const block = mDevice.allocate(bytes, error);
        mBlocks[block] = bytes;
        return block;
    }
    void free(void* block) noexcept override {
        std::scoped_lock const lock(mMutex);
        mBlocks.erase(block);
        mDevice.free(block);
    }
    /// While no thread runs.
    size_t bytes() const {
        return std::accumulate(mBlocks.begin(), mBlocks.end(), size_t{0},
                               [](size_t sum, auto const& block) { return sum + block.second; });
    }

private:
    VDevice& mDevice;
    std::mutex mMutex;
    std::map<void*, size_t> mBlocks;
};

} // namespace kiln
