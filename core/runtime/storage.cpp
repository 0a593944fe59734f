#include "core/runtime/storage.h"

#include <xxhash.h>

namespace kiln::core {

Storage::Storage(Schedule const& schedule, Target const& target, Sites& sites, bool ownsArena)
    : mSchedule(schedule), mTarget(target), mSites(sites) {
    size_t count = spareBase(Side::kHost) + 1;
    for (Buffer const& buffer : schedule.buffers) {
        bool const hasNoBase = buffer.kind == Buffer::Kind::kConstant || buffer.kind == Buffer::Kind::kPart;
        mBaseOf.push_back(buffer.kind == Buffer::Kind::kTemporary ? arenaBase(buffer.side) : hasNoBase ? 0 : count++);
    }
    mBases.resize(count);
    mBlocks.resize(count);
    for (Side const side : {Side::kDevice, Side::kHost}) {
        size_t const bytes = schedule.arenaBytes[static_cast<size_t>(side)];
        if (bytes > 0 && (ownsArena || side == Side::kHost)) {
            grow(arenaBase(side), side, bytes);
        }
    }
}

Location Storage::locate(size_t buffer, Dim offset, DimValues& values) const {
    if (buffer == kNoBuffer) {
        return {};
    }
    auto const [root, start] = mSchedule.rootOf(buffer);
    return {mBaseOf[root], mSchedule.buffers[root].start + static_cast<uintptr_t>(values(start) + values(offset))};
}

void Storage::grow(size_t base, Side side, size_t bytes) {
    Block& block = mBlocks[base];
    if (block.memory != nullptr && bytes <= block.bytes) {
        return;
    }
    if (block.memory != nullptr) {
        mSites[Side::kDevice].synchronize();
        // Sizes that rise step by step, as in a loop, must not allocate at each.
        bytes = std::max(bytes, block.bytes + block.bytes / 2);
    }
    // The old block goes last, so that a failure leaves things as they were.
    block = {allocateBlock(mTarget.memory(side), bytes), bytes};
    mBases[base] = reinterpret_cast<uintptr_t>(block.memory.get());
}

void* Storage::spareWorkspace(Side side, size_t bytes) {
    grow(spareBase(side), side, bytes);
    return address({spareBase(side), 0});
}

uint64_t Storage::fingerprint(uint64_t seed) const {
    return XXH3_64bits_withSeed(mBases.data(), mBases.size() * sizeof(uintptr_t), seed);
}

} // namespace kiln::core
