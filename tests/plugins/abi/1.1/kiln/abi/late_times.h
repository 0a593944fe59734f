// An extension of VQueue, for a device that can time work without waiting for it.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// For VQueue::queryInterface, with version 1.
constexpr char const* kLateTimesId = "kiln.late-times";

/// Frozen.
class VLateTimes {
public:
    /// From now until end(), VQueue::measure of work that is not repeatable only launches it between two marks, and
    /// gives -1. The stream may be one that is being captured. Earlier measurements are forgotten.
    virtual void begin() noexcept = 0;
    virtual void end() noexcept = 0;
    /// Waits for measurement number `index` since begin(), or for its latest replay, and gives its time.
    virtual double milliseconds(size_t index, VErrorSink& error) noexcept = 0;

protected:
    ~VLateTimes() = default;
};

} // namespace kiln
