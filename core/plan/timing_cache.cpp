#include "core/plan/timing_cache.h"

#include "core/plan/stored.h"

#include <xxhash.h>

namespace kiln::core {

TimingCache::Key TimingCache::keyOf(std::string const& trial) {
    XXH128_hash_t const hash = XXH3_128bits(trial.data(), trial.size());
    return {hash.low64, hash.high64};
}

std::optional<double> TimingCache::find(std::string const& trial) const {
    std::scoped_lock const lock(mMutex);
    auto const found = mTimes.find(keyOf(trial));
    return found != mTimes.end() ? std::optional(found->second) : std::nullopt;
}

double TimingCache::store(std::string const& trial, double milliseconds) {
    std::scoped_lock const lock(mMutex);
    return mTimes.try_emplace(keyOf(trial), milliseconds).first->second;
}

void TimingCache::serialize(VByteSink& bytes) const noexcept {
    std::scoped_lock const lock(mMutex);
    std::vector<stored::Timing> timings;
    for (auto const& [key, milliseconds] : mTimes) {
        timings.emplace_back(key.first, key.second, milliseconds);
    }
    flatbuffers::FlatBufferBuilder builder;
    writeStored(kTimingFile, builder, stored::CreateTimingsDirect(builder, &timings), {}, bytes);
}

bool TimingCache::merge(Span<char> bytes, VErrorSink& error) noexcept {
    return guard(error, [&] {
        Bytes const file = copyBytes(bytes);
        auto const& source = verifiedRoot<stored::Timings>(kTimingFile, openEnvelope(kTimingFile, file).metadata);
        std::scoped_lock const lock(mMutex);
        for (stored::Timing const* timing : alignedList(source.timings())) {
            mTimes.try_emplace({timing->key_low(), timing->key_high()}, timing->milliseconds());
        }
        return true;
    });
}

void TimingCache::clear() noexcept {
    std::scoped_lock const lock(mMutex);
    mTimes.clear();
}

} // namespace kiln::core
