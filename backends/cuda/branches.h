// Independent steps side by side in a CUDA graph, where that proves faster than one after the other.
#pragma once

#include "backends/cuda/handles.h"

#include <kiln/abi/branches.h>

#include <array>

namespace kiln::cuda {

/// Launches on a stream that is being captured, such that each step follows its predecessors alone. An edge between
/// two kernels stays programmatic.
void launchBranches(VSteps& steps, Span<Span<size_t>> predecessors, cudaStream_t stream);

/// Runs two graphs of the same work in turn, as the caller's own runs, until it knows the faster. It never waits.
class Contest {
public:
    explicit Contest(Executable challenger);

    /// Launches one of the two. True when the contest is over, and `holder` is the winner.
    bool launch(Executable& holder, cudaStream_t stream);

private:
    struct Lap {
        Event start = makeEvent();
        Event end = makeEvent();
    };

    bool haveLapsEnded() const;
    bool hasChallengerWon() const;

    Executable mChallenger;
    /// The holder runs the even ones.
    std::array<Lap, 8> mLaps;
    size_t mStartedLaps = 0;
};

} // namespace kiln::cuda
