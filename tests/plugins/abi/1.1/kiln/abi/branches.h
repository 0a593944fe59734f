// An extension of VQueue, for a device that can run independent steps side by side.
#pragma once

#include <kiln/abi/device.h>

namespace kiln {

/// For VQueue::queryInterface, with version 1.
constexpr char const* kBranchesId = "kiln.branches";

/// Work whose launch() launches its steps in order. Implemented by core, and grows by appending.
class VSteps : public VWork {
public:
    /// For each step, the earlier ones that must end before it starts, without those that they wait for themselves.
    /// Empty when the steps can only run in order. Valid once the work has been launched, and for as long as it lasts.
    virtual Span<Span<size_t>> predecessors(VErrorSink& error) noexcept = 0;
    virtual bool launchStep(size_t step, VErrorSink& error) noexcept = 0;

protected:
    ~VSteps() = default;
};

/// Frozen.
class VBranches {
public:
    /// Core calls it in place of VQueue::replay. What the queue is given next starts after all the steps.
    virtual bool replaySteps(uint64_t key, VSteps& steps, VErrorSink& error) noexcept = 0;

protected:
    ~VBranches() = default;
};

} // namespace kiln
