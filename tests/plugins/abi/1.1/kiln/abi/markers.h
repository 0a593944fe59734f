// An extension of VQueue, for a device whose profilers show named ranges.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// For VQueue::queryInterface, with version 1.
constexpr char const* kMarkersId = "kiln.markers";

/// Core puts a range around the launches of each step, also while the queue records them. Ranges nest. Frozen.
class VMarkers {
public:
    virtual void beginRange(char const* name) noexcept = 0;
    virtual void endRange() noexcept = 0;

protected:
    ~VMarkers() = default;
};

} // namespace kiln
