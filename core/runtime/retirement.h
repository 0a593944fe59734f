// What a context no longer needs, but its queued work may still use. It is freed later, without a wait.
#pragma once

#include "core/graph/basic_run.h"

#include <kiln/abi/tactic.h>
#include <kiln/abi/updates.h>

namespace kiln::core {

class Retirement {
public:
    /// `updates` may be null.
    Retirement(SiteImpl& site, VUpdates* updates, bool isHost) : mSite(site), mIsHost(isHost), mUpdates(updates) {}

    void add(Owned<VLauncher> launcher);
    void add(DeviceBlock block);
    /// After a run: frees what the device has finished with.
    void collect();
    /// Waits for the device and frees all that it can. False when there was no memory to free.
    bool flush();

private:
    struct Batch {
        std::vector<Owned<VLauncher>> launchers;
        std::vector<DeviceBlock> blocks;

        bool isEmpty() const { return launchers.empty() && blocks.empty(); }
        void clear() { launchers.clear(), blocks.clear(); }
    };

    SiteImpl& mSite;
    bool mIsHost;
    VUpdates* mUpdates;
    /// In use at most until the queue's fence, and until the end of the present run.
    Batch mFenced;
    Batch mRecent;
    /// The program's own recordings may point into these.
    std::vector<DeviceBlock> mKept;
};

/// Memory that is replaced by more when a run needs it.
class GrowingBlock {
public:
    void* get() const { return mMemory.get(); }
    /// A larger block starts out empty. After a failure the old one is still there.
    void reserve(size_t bytes, VMemory& memory, Retirement& retirement);
    void release(Retirement& retirement);

private:
    DeviceBlock mMemory;
    size_t mBytes = 0;
};

} // namespace kiln::core
