// Editing a timing cache. Beside the times of kernels, it then holds the offer that each step takes.
#pragma once

#include "core/api/common/reporter.h"

#include <kiln/abi/host.h>
#include <kiln/abi/timing_entries.h>

#include <map>

namespace kiln::api {

/// A cache's entries, as ITimingCache shows them.
class CacheEditor {
public:
    explicit CacheEditor(kiln::VTimingCache& cache);

    int64_t queryKeys(TimingCacheKey* keys, int64_t capacity) const;
    TimingCacheValue query(TimingCacheKey const& key) const;
    void update(TimingCacheKey const& key, TimingCacheValue const& value) const;

private:
    VTimingEntries& mEntries;
};

/// Makes each step take the offer that the cache has for it, stores the choices of the other steps, and logs all
/// offers with the numbers that an edit needs.
class CachedChoices final : public VSelector {
public:
    /// `cache` may be null. `target` tells the device and the settings that the offers depend on.
    CachedChoices(kiln::VTimingCache* cache, std::string target, Reporter const& errors);

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override;
    void report(ChoicePoint const& point, Candidate const& winner) noexcept override;

private:
    TimingKey keyOf(ChoicePoint const& point) const;

    VTimingEntries* mEntries;
    std::string mTarget;
    Reporter const& mErrors;
    /// The log's line for each offer, by profile and step.
    std::map<std::pair<int32_t, std::string>, std::vector<std::string>> mOfferLines;
};

} // namespace kiln::api
