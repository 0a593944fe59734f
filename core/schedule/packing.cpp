#include "core/schedule/packing.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace kiln::core {
namespace {

/// A tenant that lives beside more goes on top of all, which keeps the planning linear.
constexpr size_t kMaxNeighbours = 1024;

constexpr int kMaxRounds = 8;

/// Puts each tenant in the lowest gap that those before it leave throughout its lifetime.
class Arena {
public:
    void place(Tenant const& tenant) {
        tenant.buffer->start = lowestGap(tenant);
        admit(tenant);
    }

    /// Takes a tenant where it lies.
    void admit(Tenant const& tenant) {
        mSize = std::max(mSize, tenant.buffer->start + tenant.bytes);
        mByLifetime[std::bit_ceil(tenant.last - tenant.first)].emplace(tenant.first, tenant);
    }

    /// Moves one of its tenants to where it meets no other, if there is such room.
    void isolate(Tenant const& tenant) const {
        if (size_t const start = lowestGap(tenant); start + tenant.bytes <= mSize) {
            tenant.buffer->start = start;
        }
    }

    size_t size() const { return mSize; }

private:
    size_t lowestGap(Tenant const& tenant) const {
        size_t start = 0;
        for (auto const& [from, to] : takenDuring(tenant)) {
            if (from >= start + tenant.bytes) {
                break;
            }
            start = std::max(start, to);
        }
        return start;
    }

    std::vector<std::pair<size_t, size_t>> takenDuring(Tenant const& tenant) const {
        std::vector<std::pair<size_t, size_t>> taken;
        for (auto const& [longest, byFirst] : mByLifetime) {
            auto const end = byFirst.upper_bound(tenant.last);
            for (auto entry = byFirst.lower_bound(tenant.first - std::min(tenant.first, longest)); entry != end;
                 ++entry) {
                if (Tenant const& other = entry->second; other.last >= tenant.first && other.buffer != tenant.buffer) {
                    taken.emplace_back(other.buffer->start, other.buffer->start + other.bytes);
                }
                if (taken.size() > kMaxNeighbours) {
                    return {{0, mSize}};
                }
            }
        }
        std::ranges::sort(taken);
        return taken;
    }

    /// Grouped by the length of their lives, so that a search only meets tenants near in time.
    std::map<size_t, std::multimap<size_t, Tenant>> mByLifetime;
    size_t mSize = 0;
};

} // namespace

size_t peakOf(std::vector<Tenant> const& tenants, size_t stepCount) {
    std::vector<size_t> live(stepCount + 1);
    for (Tenant const& tenant : tenants) {
        live[tenant.first] += tenant.bytes;
        live[tenant.last + 1] -= tenant.bytes;
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    return std::ranges::max(live);
}

size_t placeAll(std::vector<Tenant>& tenants) {
    std::ranges::sort(tenants, {}, [](Tenant const& tenant) { return std::pair(-tenant.priority, tenant.buffer); });
    Arena arena;
    std::ranges::for_each(tenants, [&](Tenant const& tenant) { arena.place(tenant); });
    return arena.size();
}

size_t placeTightly(std::vector<Tenant> tenants, size_t peak) {
    size_t bestSize = placeAll(tenants);
    std::vector<Tenant> best = tenants;
    for (int round = 0; round < kMaxRounds && bestSize > peak + peak / 50; ++round) {
        for (Tenant& tenant : tenants) {
            tenant.priority *= tenant.buffer->start + tenant.bytes > peak ? 4 : 1;
        }
        if (size_t const size = placeAll(tenants); size < bestSize) {
            best = tenants;
            bestSize = size;
        }
    }
    return placeAll(best);
}

size_t placeBySize(std::vector<Tenant> tenants) {
    std::ranges::stable_sort(tenants, {}, &Tenant::first);
    // By size, and then by the last step of its present tenant: where a place starts.
    std::multimap<std::pair<size_t, size_t>, size_t> places;
    size_t end = 0;
    for (Tenant const& tenant : tenants) {
        auto const later = places.lower_bound({tenant.bytes, tenant.first});
        bool const isFree = later != places.begin() && std::prev(later)->first.first == tenant.bytes;
        tenant.buffer->start =
            isFree ? places.extract(std::prev(later)).mapped() : std::exchange(end, end + tenant.bytes);
        places.emplace(std::pair(tenant.bytes, tenant.last), tenant.buffer->start);
    }
    return end;
}

std::vector<Slot> shareSlots(std::vector<Tenant> tenants) {
    std::ranges::stable_sort(tenants, {}, &Tenant::first);
    std::vector<Slot> slots;
    std::vector<size_t> sizes;
    std::multimap<size_t, size_t> takenUntil;
    std::multimap<size_t, size_t> freeBySize;
    for (Tenant const& tenant : tenants) {
        for (; !takenUntil.empty() && takenUntil.begin()->first < tenant.first; takenUntil.erase(takenUntil.begin())) {
            freeBySize.emplace(sizes[takenUntil.begin()->second], takenUntil.begin()->second);
        }
        // The least that is large enough, or else the one that has to grow least.
        auto found = freeBySize.lower_bound(tenant.bytes);
        found = found == freeBySize.end() && !freeBySize.empty() ? std::prev(found) : found;
        size_t const number = found != freeBySize.end() ? freeBySize.extract(found).mapped() : slots.size();
        slots.resize(std::max(slots.size(), number + 1));
        sizes.resize(slots.size());
        sizes[number] = std::max(sizes[number], tenant.bytes);
        if (std::ranges::count(slots[number].bytes, tenant.buffer->bytes) == 0) {
            slots[number].bytes.push_back(tenant.buffer->bytes);
        }
        tenant.buffer->slot = number;
        takenUntil.emplace(tenant.last, number);
    }
    return slots;
}

void isolate(std::vector<Tenant> const& tenants, size_t maxBytes) {
    Arena arena;
    std::ranges::for_each(tenants, [&](Tenant const& tenant) { arena.admit(tenant); });
    for (Tenant const& tenant : tenants) {
        if (tenant.bytes <= maxBytes) {
            arena.isolate(tenant);
        }
    }
}

} // namespace kiln::core
