#include "core/plan/timing_cache.h"

#include "core/plan/stored.h"

#include <xxhash.h>

#include <algorithm>

namespace kiln::core {

TimingCache::Key TimingCache::keyOf(std::string const& trial) {
    XXH128_hash_t const hash = XXH3_128bits(trial.data(), trial.size());
    return {hash.low64, hash.high64};
}

std::optional<double> TimingCache::find(std::string const& trial) const {
    std::scoped_lock const lock(mMutex);
    auto const found = mEntries.find(keyOf(trial));
    return found != mEntries.end() ? std::optional(found->second.milliseconds) : std::nullopt;
}

double TimingCache::store(std::string const& trial, double milliseconds) {
    std::scoped_lock const lock(mMutex);
    return mEntries.try_emplace(keyOf(trial), TimingEntry{milliseconds}).first->second.milliseconds;
}

void TimingCache::serialize(VByteSink& bytes) const noexcept {
    std::scoped_lock const lock(mMutex);
    std::vector<stored::Timing> timings;
    std::vector<stored::TimedChoice> choices;
    for (auto const& [key, entry] : mEntries) {
        stored::Timing const timing(key.first, key.second, entry.milliseconds);
        if (entry.choice == 0) {
            timings.push_back(timing);
        } else {
            choices.emplace_back(timing, entry.choice, entry.isEdited);
        }
    }
    flatbuffers::FlatBufferBuilder builder;
    auto const root = stored::CreateTimingsDirect(builder, &timings, choices.empty() ? nullptr : &choices);
    writeStored(kTimingFile, builder, root, {}, bytes);
}

bool TimingCache::merge(Span<char> bytes, VErrorSink& error) noexcept {
    return guard(error, [&] {
        Bytes const file = copyBytes(bytes);
        auto const& source = verifiedRoot<stored::Timings>(kTimingFile, openEnvelope(kTimingFile, file).metadata);
        std::map<Key, TimingEntry> read;
        auto const add = [&](stored::Timing const& timing, uint64_t choice, bool isEdited) {
            read.try_emplace({timing.key_low(), timing.key_high()},
                             TimingEntry{timing.milliseconds(), choice, isEdited});
        };
        for (stored::Timing const* timing : alignedList(source.timings())) {
            add(*timing, 0, false);
        }
        if (source.choices() != nullptr) {
            for (stored::TimedChoice const* timed : alignedList(source.choices())) {
                add(timed->timing(), timed->choice(), timed->is_edited());
            }
        }
        std::scoped_lock const lock(mMutex);
        mEntries.merge(read);
        return true;
    });
}

void TimingCache::clear() noexcept {
    std::scoped_lock const lock(mMutex);
    mEntries.clear();
}

void* TimingCache::queryInterface(char const* id, uint32_t version) noexcept {
    return std::strcmp(id, kTimingEntriesId) == 0 && version == 1 ? static_cast<VTimingEntries*>(this) : nullptr;
}

size_t TimingCache::listKeys(TimingKey* keys, size_t capacity) const noexcept {
    std::scoped_lock const lock(mMutex);
    std::for_each_n(mEntries.begin(), std::min(capacity, mEntries.size()),
                    [&](auto const& entry) { *keys++ = {entry.first.first, entry.first.second}; });
    return mEntries.size();
}

bool TimingCache::findEntry(TimingKey key, TimingEntry& entry) const noexcept {
    std::scoped_lock const lock(mMutex);
    auto const found = mEntries.find({key.low, key.high});
    if (found != mEntries.end()) {
        entry = found->second;
    }
    return found != mEntries.end();
}

void TimingCache::setEntry(TimingKey key, TimingEntry const& entry) noexcept {
    std::scoped_lock const lock(mMutex);
    mEntries[{key.low, key.high}] = entry;
}

void TimingCache::eraseEntry(TimingKey key) noexcept {
    std::scoped_lock const lock(mMutex);
    mEntries.erase({key.low, key.high});
}

} // namespace kiln::core
