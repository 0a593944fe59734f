// Faults of the data, such as an index out of range. A launcher on the host just fails. A device that runs ahead of the
// host notes them, and tells of them through this extension of VQueue.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

/// An op that can fail on its data does so only where this attribute is true, and else gives a stated result. Core
/// takes it off the ops without a domain when the setting "data-faults" is "zeros".
constexpr char const* kCheckedAttribute = "checked";

/// For VQueue::queryInterface, with version 1.
constexpr char const* kFaultsId = "kiln.faults";

/// Implemented by core.
class VFaultSink {
public:
    /// An error fails a call. A warning is logged, once for each engine.
    virtual void report(Severity severity, char const* message) noexcept = 0;

protected:
    ~VFaultSink() = default;
};

/// Frozen.
class VFaults {
public:
    /// Reports what the kernels have met so far, without waiting. One error stands for all the work queued until now.
    /// `isIdle` says that this work is known to be over.
    virtual void collect(VFaultSink& sink, bool isIdle) noexcept = 0;

protected:
    ~VFaults() = default;
};

} // namespace kiln
