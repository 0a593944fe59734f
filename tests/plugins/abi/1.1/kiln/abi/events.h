// An extension of VQueue, for a device whose streams have events.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// For VQueue::queryInterface, with version 1.
constexpr char const* kEventsId = "kiln.events";

/// Frozen.
class VEvents {
public:
    /// Records the caller's native event, a cudaEvent_t on CUDA, on the queue's stream of the moment.
    virtual bool record(void* event, VErrorSink& error) noexcept = 0;

protected:
    ~VEvents() = default;
};

} // namespace kiln
