// Device memory for a tensor whose size changes from call to call.
#pragma once

#include <kiln/abi/device.h>
#include <kiln/abi/run.h>
#include <kiln/sdk/error.h>

#include <algorithm>

namespace kiln {

/// It at least doubles when it grows, so rising sizes allocate rarely. Queued work may still use a block that it has
/// outgrown, so that block stays until freeOutgrown(). Together those are smaller than the one in use.
class DeviceBuffer {
public:
    /// With `memory`, the blocks come from there.
    DeviceBuffer(VDevice& device, VMemory* memory) : mDevice(device), mMemory(memory) {}
    DeviceBuffer(DeviceBuffer const&) = delete;
    DeviceBuffer& operator=(DeviceBuffer const&) = delete;
    ~DeviceBuffer() { freeAll(); }

    void* data() const { return mBlock; }
    size_t capacity() const { return mCapacity; }

    /// Never null. The contents are lost when it grows. It only waits for `queue` when memory is short.
    void* reserve(size_t bytes, VQueue& queue) {
        if (mBlock != nullptr && bytes <= mCapacity) {
            return mBlock;
        }
        bytes = std::max<size_t>(bytes, 1);
        if (mBlock != nullptr) {
            Checked triedAgainBelow;
            if (grow(std::max(bytes, 2 * mCapacity), triedAgainBelow)) {
                return mBlock;
            }
            Checked waited;
            waited(queue.synchronize(waited));
            freeAll();
        }
        Checked checked;
        if (!checked(grow(bytes, checked))) {
            fail("the allocator has no block of ", bytes, " bytes");
        }
        return mBlock;
    }

    /// For when the queue has been waited for.
    void freeOutgrown() {
        for (void* const block : mOutgrown) {
            mMemory != nullptr ? mMemory->free(block) : mDevice.free(block);
        }
        mOutgrown.clear();
    }

private:
    bool grow(size_t bytes, VErrorSink& error) {
        void* const block = mMemory != nullptr ? mMemory->allocate(bytes, error) : mDevice.allocate(bytes, error);
        if (block != nullptr) {
            retire();
            mBlock = block;
            mCapacity = bytes;
        }
        return block != nullptr;
    }
    void retire() {
        if (mBlock != nullptr) {
            mOutgrown.push_back(mBlock);
        }
        mBlock = nullptr;
        mCapacity = 0;
    }
    void freeAll() {
        retire();
        freeOutgrown();
    }

    VDevice& mDevice;
    VMemory* mMemory;
    void* mBlock = nullptr;
    size_t mCapacity = 0;
    std::vector<void*> mOutgrown;
};

} // namespace kiln
