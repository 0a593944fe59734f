#include "core/api/v10/editable_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace kiln::api {
namespace {

VTimingEntries& entriesOf(kiln::VTimingCache& cache) {
    return *static_cast<VTimingEntries*>(cache.queryInterface(kTimingEntriesId, 1));
}

/// Caches store it, so it must never change. It is neither 0 nor kINVALID_TACTIC_HASH.
uint64_t tacticHashOf(Candidate const& candidate) {
    std::string const names = text(candidate.tactic, "\n", candidate.variant);
    return XXH3_64bits(names.data(), names.size()) >> 1U | 1U;
}

std::string hexText(uint64_t number) {
    std::ostringstream digits;
    digits << "0x" << std::hex << number;
    return digits.str();
}

std::string hexText(TimingKey key) {
    std::ostringstream digits;
    digits << "0x" << std::hex << std::setfill('0');
    for (int const byte : std::bit_cast<TimingCacheKey>(key).data) {
        digits << std::setw(2) << byte;
    }
    return digits.str();
}

/// 0 where it was not timed.
double millisecondsOf(Candidate const& candidate) { return std::max(candidate.milliseconds, 0.0); }

// Programs read the log to learn keys and hashes, and look for these words and columns.
constexpr char const* kStepHeading = "Autotuning op ";
constexpr char const* kOfferHeading =
    "tactic_id, cost(in ms), cost/fastest_cost, workspace bytes, tactic, tactic hash, variant";
constexpr char const* kWinnerHeading = "Taken (tactic hash, cost(in ms)):";

std::vector<std::string> offerLinesOf(Span<Candidate> candidates) {
    double const fastest = millisecondsOf(std::ranges::min(candidates, {}, millisecondsOf));
    std::vector<std::string> lines;
    for (Candidate const& offer : candidates) {
        lines.push_back(text(lines.size(), ", ", millisecondsOf(offer), ", ",
                             fastest > 0 ? millisecondsOf(offer) / fastest : 1.0, ", ", offer.workspaceBytes, ", ",
                             offer.tactic, ", ", hexText(tacticHashOf(offer)), ", ", offer.variant));
    }
    return lines;
}

} // namespace

CacheEditor::CacheEditor(kiln::VTimingCache& cache) : mEntries(entriesOf(cache)) {}

int64_t CacheEditor::queryKeys(TimingCacheKey* keys, int64_t capacity) const {
    if (keys != nullptr && capacity < 0) {
        fail("the capacity is negative");
    }
    std::vector<TimingKey> found(keys != nullptr ? std::min<size_t>(capacity, mEntries.listKeys(nullptr, 0)) : 0);
    size_t const count = mEntries.listKeys(found.data(), found.size());
    found.resize(std::min(found.size(), count));
    std::ranges::transform(found, keys, [](TimingKey key) { return std::bit_cast<TimingCacheKey>(key); });
    return static_cast<int64_t>(count);
}

TimingCacheValue CacheEditor::query(TimingCacheKey const& key) const {
    TimingEntry entry{-1, TimingCacheValue::kINVALID_TACTIC_HASH};
    mEntries.findEntry(std::bit_cast<TimingKey>(key), entry);
    return {entry.choice, static_cast<float>(entry.milliseconds)};
}

void CacheEditor::update(TimingCacheKey const& key, TimingCacheValue const& value) const {
    auto const own = std::bit_cast<TimingKey>(key);
    TimingEntry known{};
    if (!mEntries.findEntry(own, known)) {
        fail("the cache has no entry with the key ", hexText(own));
    }
    if (std::isnan(value.timingMSec)) {
        return mEntries.eraseEntry(own);
    }
    if (value.timingMSec < 0 || value.tacticHash == TimingCacheValue::kINVALID_TACTIC_HASH) {
        fail("the time is negative, or the tactic hash is the invalid one");
    }
    if ((known.choice == 0) != (value.tacticHash == 0)) {
        fail(known.choice == 0 ? "this entry is the time of one kernel, so its tactic hash stays 0; a build with "
                                 "kEDITABLE_TIMING_CACHE logs the keys of layers"
                               : "this entry is the choice for a layer, and no tactic has the hash 0");
    }
    mEntries.setEntry(own, {value.timingMSec, value.tacticHash, true});
}

CachedChoices::CachedChoices(kiln::VTimingCache* cache, std::string target, Reporter const& errors)
    : mEntries(cache != nullptr ? &entriesOf(*cache) : nullptr), mTarget(std::move(target)), mErrors(errors) {}

TimingKey CachedChoices::keyOf(ChoicePoint const& point) const {
    std::string step = text(mTarget, "\n", point.profile, "\n", point.name, "\n", point.node->op);
    for (Span<ValueInfo const*> const values : {point.node->inputs, point.node->outputs}) {
        for (ValueInfo const* const value : values) {
            step += text("\n", value->type);
            for (Dim const dim : value->shape) {
                step += text(" ", rangeOf(dim).min, ":", optimumOf(dim), ":", rangeOf(dim).max);
            }
        }
    }
    XXH128_hash_t const hash = XXH3_128bits(step.data(), step.size());
    return {hash.low64, hash.high64};
}

void CachedChoices::select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept {
    mOfferLines[{point.profile, point.name}] = offerLinesOf(candidates);
    TimingEntry entry{};
    if (mEntries == nullptr || !mEntries->findEntry(keyOf(point), entry)) {
        return;
    }
    auto const isCached = [&](Candidate const& candidate) { return tacticHashOf(candidate) == entry.choice; };
    bool const isOffered = std::ranges::any_of(candidates, isCached);
    // An edit of an earlier step may change how this one's inputs lie, and so its offers.
    if (isOffered || entry.isEdited) {
        std::ranges::transform(candidates, allowed, isCached);
    }
    if (!isOffered && entry.isEdited) {
        mErrors.error(ErrorCode::kINVALID_CONFIG,
                      text("the timing cache was edited to give '", point.name, "' the tactic ", hexText(entry.choice),
                           ", which cannot run it"));
    }
}

void CachedChoices::report(ChoicePoint const& point, Candidate const& winner) noexcept {
    TimingKey const key = keyOf(point);
    uint64_t const hash = tacticHashOf(winner);
    if (TimingEntry known{}; mEntries != nullptr && (!mEntries->findEntry(key, known) || known.choice != hash)) {
        mEntries->setEntry(key, {millisecondsOf(winner), hash});
    }
    auto const say = [&](std::string const& line) { mErrors.log(ILogger::Severity::kINFO, line); };
    say(text(kStepHeading, point.name, point.profile == 0 ? "" : text(" [profile ", point.profile, "]"),
             "(key: ", hexText(key), "):"));
    say(kOfferHeading);
    std::ranges::for_each(mOfferLines[{point.profile, point.name}], say);
    say(text(kWinnerHeading, hexText(hash), ", ", millisecondsOf(winner)));
}

} // namespace kiln::api
