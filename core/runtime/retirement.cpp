#include "core/runtime/retirement.h"

namespace kiln::core {

void Retirement::add(Owned<VLauncher> launcher) {
    if (launcher != nullptr && !mIsHost) {
        mRecent.launchers.push_back(std::move(launcher));
    }
}

void Retirement::add(DeviceBlock block) {
    if (block != nullptr && !mIsHost) {
        (mUpdates != nullptr && mUpdates->wasCaptured() ? mKept : mRecent.blocks).push_back(std::move(block));
    }
}

void Retirement::collect() {
    if (mUpdates == nullptr && !mRecent.isEmpty()) {
        flush();
    }
    if (!mFenced.isEmpty() && mUpdates->hasPassedFence()) {
        mFenced.clear();
    }
    if (Checked checked; mFenced.isEmpty() && !mRecent.isEmpty() && checked(mUpdates->setFence(checked))) {
        std::swap(mFenced, mRecent);
    }
}

bool Retirement::flush() {
    bool const hasBlocks = !mFenced.blocks.empty() || !mRecent.blocks.empty();
    mSite.synchronize();
    mFenced.clear();
    mRecent.clear();
    return hasBlocks;
}

void GrowingBlock::reserve(size_t bytes, VMemory& memory, Retirement& retirement) {
    if (mMemory != nullptr && bytes <= mBytes) {
        return;
    }
    // Sizes that rise step by step, as in a loop, must not allocate at each.
    size_t ample = std::max(bytes, mBytes + mBytes / 2);
    DeviceBlock larger;
    try {
        larger = allocateBlock(memory, ample);
    } catch (Error const&) {
        if (!retirement.flush() && ample == bytes) {
            throw;
        }
        larger = allocateBlock(memory, ample = bytes);
    }
    retirement.add(std::exchange(mMemory, std::move(larger)));
    mBytes = ample;
}

void GrowingBlock::release(Retirement& retirement) {
    retirement.add(std::move(mMemory));
    mBytes = 0;
}

} // namespace kiln::core
