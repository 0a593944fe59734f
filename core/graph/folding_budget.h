// The memory for what is computed while building. A few nodes can stand for a constant of any size, so one budget
// covers all the results of a graph that are alive.
#pragma once

#include "core/graph/blob.h"
#include "core/graph/limits.h"

#include <kiln/sdk/error.h>

#include <atomic>

namespace kiln::core {

class FoldingBudget {
public:
    void allowFor(size_t givenBytes) { mLimit += kFoldedBytesPerGivenByte * givenBytes; }

    /// Fails when there is no room: a rewrite counts on a result that is no larger than what it came from.
    std::shared_ptr<char> allocate(size_t bytes) {
        if (*mTaken + bytes > mLimit) {
            fail("the constants that are computed while building are over the limit of ", mLimit, " bytes");
        }
        auto* const block = static_cast<char*>(allocateAligned(bytes));
        *mTaken += bytes;
        return {block, [taken = mTaken, bytes](char* released) {
                    *taken -= bytes;
                    freeAligned(released);
                }};
    }

private:
    size_t mLimit = kMaxFoldedBytes;
    /// Copies of the graph share its blocks, and may outlive it.
    std::shared_ptr<std::atomic<size_t>> mTaken = std::make_shared<std::atomic<size_t>>(0);
};

} // namespace kiln::core
