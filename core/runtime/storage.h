// The memory of one schedule in one context.
#pragma once

#include "core/runtime/retirement.h"
#include "core/schedule/target.h"

#include <set>

namespace kiln::core {

/// An address, as a base that may move and the bytes from it.
struct Location {
    size_t base = 0;
    uintptr_t offset = 0;
};

class Storage {
public:
    /// With `ownsArena`, the device's arena is allocated here; the host's always is.
    Storage(Schedule const& schedule, Target const& target, Retirement& retirement, bool ownsArena);

    Location locate(size_t buffer, Dim offset, DimValues& values) const;
    void* address(Location location) const { return reinterpret_cast<void*>(mBases[location.base] + location.offset); }

    void setArena(void* block, Span<size_t> slotStarts);
    /// For the buffer of an input or output.
    void setAddress(size_t buffer, void const* address) {
        mBases[mBaseOf[buffer]] = reinterpret_cast<uintptr_t>(address);
    }
    /// Gives a buffer outside the arena a block of at least this size. A larger block starts out empty.
    /// On the device, it comes from `lender` unless that is null.
    void reserve(size_t buffer, size_t bytes, VMemory* lender);
    /// Retires the blocks that were reserved with a lender. False when there are none.
    bool returnLoans();
    /// For a step that needs more than its offer said.
    void* spareWorkspace(Side side, size_t bytes);

    /// Differs whenever any address does.
    uint64_t fingerprint(uint64_t seed) const;
    /// Likewise, for just these bases and the spare workspace.
    uint64_t fingerprint(uint64_t seed, Span<size_t> bases);
    /// Likewise, for the memory that it has allocated. The inputs of a subgraph change with each call.
    uint64_t fingerprintBlocks(uint64_t seed);

private:
    // Base 0 stays null, for absolute addresses.
    static constexpr size_t arenaBase(Side side) { return 1 + static_cast<size_t>(side); }
    static constexpr size_t spareBase(Side side) { return 1 + kSideCount + static_cast<size_t>(side); }
    static constexpr size_t slotBase(size_t slot) { return 1 + 2 * kSideCount + slot; }

    void grow(size_t base, Side side, size_t bytes);

    Schedule const& mSchedule;
    Target const& mTarget;
    Retirement& mRetirement;
    std::vector<size_t> mBaseOf;
    std::vector<uintptr_t> mBases;
    std::vector<GrowingBlock> mBlocks;
    /// The bases that were reserved with a lender.
    std::set<size_t> mLoans;
    /// Kept for its capacity.
    std::vector<uintptr_t> mHashed;
};

} // namespace kiln::core
