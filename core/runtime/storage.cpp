#include "core/runtime/storage.h"

#include <xxhash.h>

namespace kiln::core {

Storage::Storage(Schedule const& schedule, Target const& target, Retirement& retirement, bool ownsArena)
    : mSchedule(schedule), mTarget(target), mRetirement(retirement) {
    size_t count = slotBase(schedule.slots.size());
    for (Buffer const& buffer : schedule.buffers) {
        bool const hasNoBase = buffer.kind == Buffer::Kind::kConstant || buffer.kind == Buffer::Kind::kPart;
        if (buffer.kind == Buffer::Kind::kTemporary) {
            mBaseOf.push_back(buffer.slot ? slotBase(*buffer.slot) : arenaBase(buffer.side));
        } else {
            mBaseOf.push_back(hasNoBase ? 0 : count++);
        }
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

void Storage::setArena(void* block, Span<size_t> slotStarts) {
    auto const start = reinterpret_cast<uintptr_t>(block);
    mBases[arenaBase(Side::kDevice)] = start;
    for (size_t slot = 0; slot < mSchedule.slots.size(); ++slot) {
        mBases[slotBase(slot)] = start + slotStarts[slot];
    }
}

void Storage::grow(size_t base, Side side, size_t bytes) {
    mBlocks[base].reserve(bytes, mTarget.memory(side), mRetirement);
    mBases[base] = reinterpret_cast<uintptr_t>(mBlocks[base].get());
}

void Storage::reserve(size_t buffer, size_t bytes, VMemory* lender) {
    size_t const base = mBaseOf[buffer];
    Side const side = mSchedule.buffers[buffer].side;
    if (lender == nullptr || side != Side::kDevice) {
        return grow(base, side, bytes);
    }
    mLoans.insert(base);
    mBlocks[base].reserve(bytes, *lender, mRetirement);
    mBases[base] = reinterpret_cast<uintptr_t>(mBlocks[base].get());
}

bool Storage::returnLoans() {
    for (size_t const base : mLoans) {
        mBlocks[base].release(mRetirement);
    }
    return !std::exchange(mLoans, {}).empty();
}

void* Storage::spareWorkspace(Side side, size_t bytes) {
    grow(spareBase(side), side, bytes);
    return address({spareBase(side), 0});
}

uint64_t Storage::fingerprint(uint64_t seed) const {
    return XXH3_64bits_withSeed(mBases.data(), mBases.size() * sizeof(uintptr_t), seed);
}

uint64_t Storage::fingerprint(uint64_t seed, Span<size_t> bases) {
    mHashed.assign(1, mBases[spareBase(Side::kDevice)]);
    std::ranges::transform(bases, std::back_inserter(mHashed), [this](size_t base) { return mBases[base]; });
    return XXH3_64bits_withSeed(mHashed.data(), mHashed.size() * sizeof(uintptr_t), seed);
}

uint64_t Storage::fingerprintBlocks(uint64_t seed) {
    mHashed.clear();
    std::ranges::transform(mBlocks, std::back_inserter(mHashed),
                           [](GrowingBlock const& block) { return reinterpret_cast<uintptr_t>(block.get()); });
    return XXH3_64bits_withSeed(mHashed.data(), mHashed.size() * sizeof(uintptr_t), seed);
}

} // namespace kiln::core
