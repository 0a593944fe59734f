// An extension of VQueue, for a device on which a recording is dear to make but cheap to change.
#pragma once

#include <kiln/abi/device.h>

namespace kiln {

/// For VQueue::queryInterface, with version 1.
constexpr char const* kUpdatesId = "kiln.updates";

/// Frozen. Without it, every run goes through VQueue::replay, and core waits for the queue before it frees anything.
class VUpdates {
public:
    /// As VQueue::replay, for work whose key may never come again. Work of one `series` is the same few steps with
    /// other shapes or addresses, so the queue may update one recording of them.
    virtual bool replayUpdated(uint64_t series, uint64_t key, VWork& work, VErrorSink& error) noexcept = 0;
    /// Moves the queue's one fence behind all the work so far. False, with no error, where the stream takes none now.
    virtual bool setFence(VErrorSink& error) noexcept = 0;
    /// Never waits.
    virtual bool hasPassedFence() noexcept = 0;
    /// Whether the program has ever recorded this queue's work itself, and so may run it again at any time.
    virtual bool wasCaptured() const noexcept = 0;

protected:
    ~VUpdates() = default;
};

} // namespace kiln
