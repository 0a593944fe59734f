// Tells the shapes and addresses that keep coming from those that pass by.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace kiln::core {

/// A recording of its own costs about as much as twenty runs gain by it, so only a habit gets one.
class Habits {
public:
    /// Notes one use of the key.
    bool isHabit(uint64_t key) {
        auto* entry = std::ranges::find(mEntries, key, &Entry::key);
        if (entry == mEntries.end()) {
            entry = std::ranges::min_element(mEntries, {}, &Entry::lastUse);
            // Most programs only ever have their first shapes.
            *entry = {key, 0, mClock == 0 ? kUses : 0};
        }
        mStreak = entry->lastUse == mClock ? mStreak + 1 : 1;
        entry->lastUse = ++mClock;
        entry->uses = mStreak >= kUsesInARow ? kUses : entry->uses + 1;
        return entry->uses >= kUses;
    }

private:
    static constexpr uint64_t kUsesInARow = 3;
    static constexpr uint64_t kUses = 16;

    struct Entry {
        uint64_t key = 0;
        uint64_t lastUse = 0;
        uint64_t uses = 0;
    };

    std::array<Entry, 32> mEntries;
    uint64_t mClock = 0;
    uint64_t mStreak = 0;
};

} // namespace kiln::core
