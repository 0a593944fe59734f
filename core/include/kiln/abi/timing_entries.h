// An extension of VTimingCache, for programs that read and edit its entries one by one.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// For VTimingCache::queryInterface, with version 1.
constexpr char const* kTimingEntriesId = "kiln.timing-entries";

struct TimingKey {
    uint64_t low;
    uint64_t high;
};

struct TimingEntry {
    double milliseconds;
    /// 0 for the time of one kernel, which the builder stores. Else a program's own number for the offer that a step
    /// takes, which the cache only keeps.
    uint64_t choice;
    /// The choice is one that a user asked for, and not one that a build made.
    bool isEdited;
};

/// Implemented by core, and grows by appending. Safe to call from any thread.
class VTimingEntries {
public:
    /// Writes up to `capacity` keys, and gives how many there are.
    virtual size_t listKeys(TimingKey* keys, size_t capacity) const noexcept = 0;
    virtual bool findEntry(TimingKey key, TimingEntry& entry) const noexcept = 0;
    virtual void setEntry(TimingKey key, TimingEntry const& entry) noexcept = 0;
    virtual void eraseEntry(TimingKey key) noexcept = 0;

protected:
    ~VTimingEntries() = default;
};

} // namespace kiln
