// Packs buffers into one arena, so that those whose lives meet do not overlap. Each gets its `start`.
#pragma once

#include "core/schedule/schedule.h"

namespace kiln::core {

struct Tenant {
    size_t bytes;
    /// The first and last step that need it.
    size_t first;
    size_t last;
    Buffer* buffer;
    double priority = static_cast<double>(bytes);
};

/// The most bytes that are live in one step.
size_t peakOf(std::vector<Tenant> const& tenants, size_t stepCount);

/// Places them by falling priority, and gives the arena's size.
size_t placeAll(std::vector<Tenant>& tenants);
/// Likewise, in rounds: tenants that end up above `peak` get to choose earlier in the next.
size_t placeTightly(std::vector<Tenant> tenants, size_t peak);

/// Lets only tenants of one size share memory, and gives the arena's size.
size_t placeBySize(std::vector<Tenant> tenants);

/// For tenants whose sizes only a run tells: gives each a slot, shared with others of about its size at the optimum.
std::vector<Slot> shareSlots(std::vector<Tenant> tenants);

/// For tenants that are placed, but whose lives have since been stretched. Moves those of up to `maxBytes` to where
/// they meet no other, if the arena has such room.
void isolate(std::vector<Tenant> const& tenants, size_t maxBytes);

} // namespace kiln::core
