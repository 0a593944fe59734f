// Times one kernel at the optimum shapes, on its real constants and otherwise mostly on zeros.
#pragma once

#include "core/graph/basic_run.h"
#include "core/schedule/target.h"

namespace kiln::core {

class Stopwatch {
public:
    explicit Stopwatch(Target& target);

    /// Milliseconds. `operation` has its operands as the kernel asked.
    double time(Operation const& operation, VKernel& kernel, bool runsOnHost);
    /// Frees the constants of the operations so far.
    void forgetConstants() { mConstants.clear(); }

private:
    class Trial;

    struct Scratch {
        DeviceBlock block;
        size_t bytes = 0;
    };

    void* filled(Scratch& scratch, size_t bytes);
    void* memoryFor(Placement const& operand, Scratch& scratch);

    SiteImpl mSite;
    bool mIsHost;
    /// Apart from the outputs, so that inputs stay zero, which is a valid index.
    std::deque<Scratch> mInputs;
    std::deque<Scratch> mOutputs;
    /// For the input of an 8-bit product on the host. It has every value, since some kernels are faster on small ones.
    Scratch mSteps;
    Scratch mWorkspace;
    std::map<std::tuple<ValueInfo const*, Type, Layout>, DeviceBlock> mConstants;
};

} // namespace kiln::core
