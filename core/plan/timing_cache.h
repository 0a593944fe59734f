// Measured times, behind VTimingCache.
#pragma once

#include <kiln/abi/host.h>
#include <kiln/abi/timing_entries.h>
#include <kiln/sdk/error.h>

#include <map>
#include <mutex>
#include <optional>

namespace kiln::core {

class TimingCache final : public Implements<VTimingCache>, private VTimingEntries {
public:
    /// `trial` tells the device, the problem and the offer.
    std::optional<double> find(std::string const& trial) const;
    /// Gives the time that stands, which is another's if that came first.
    double store(std::string const& trial, double milliseconds);

    void serialize(VByteSink& bytes) const noexcept override;
    bool merge(Span<char> bytes, VErrorSink& error) noexcept override;
    void clear() noexcept override;
    void* queryInterface(char const* id, uint32_t version) noexcept override;

private:
    using Key = std::pair<uint64_t, uint64_t>;

    static Key keyOf(std::string const& trial);

    size_t listKeys(TimingKey* keys, size_t capacity) const noexcept override;
    bool findEntry(TimingKey key, TimingEntry& entry) const noexcept override;
    void setEntry(TimingKey key, TimingEntry const& entry) noexcept override;
    void eraseEntry(TimingKey key) noexcept override;

    mutable std::mutex mMutex;
    std::map<Key, TimingEntry> mEntries;
};

} // namespace kiln::core
