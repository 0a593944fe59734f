#include "backends/cuda/branches.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace kiln::cuda {
namespace {

/// The share of the holder's time that a challenger must stay under: a graph with branches costs the host more.
constexpr float kWinningShare = 0.98F;

using Nodes = std::vector<cudaGraphNode_t>;

/// Those that the stream's next launch would follow.
Nodes lastNodes(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    cudaGraphNode_t const* nodes = nullptr;
    size_t count = 0;
    check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, nullptr, &count), "read a capture");
    return {nodes, nodes + count};
}

} // namespace

void launchBranches(VSteps& steps, Span<Span<size_t>> predecessors, cudaStream_t stream) {
    std::vector<Nodes> ends;
    for (Span<size_t> const awaited : predecessors) {
        // A step that launches nothing ends with the nodes before it, so they may come twice.
        Nodes nodes;
        for (size_t const step : awaited) {
            std::ranges::copy_if(ends[step], std::back_inserter(nodes),
                                 [&](cudaGraphNode_t node) { return std::ranges::count(nodes, node) == 0; });
        }
        check(cudaStreamUpdateCaptureDependencies(stream, nodes.data(), nullptr, nodes.size(),
                                                  cudaStreamSetCaptureDependencies),
              "start a branch");
        Checked checked;
        checked(steps.launchStep(ends.size(), checked));
        ends.push_back(lastNodes(stream));
    }
}

Contest::Contest(Executable challenger) : mChallenger(std::move(challenger)) {}

bool Contest::launch(Executable& holder, cudaStream_t stream) {
    if (mStartedLaps < mLaps.size()) {
        Lap const& lap = mLaps[mStartedLaps];
        mark(lap.start.get(), stream);
        cuda::launch(mStartedLaps % 2 == 0 ? holder : mChallenger, stream);
        mark(lap.end.get(), stream);
        ++mStartedLaps;
        return false;
    }
    RelaxedCapture const relaxed;
    bool const isOver = haveLapsEnded();
    if (isOver && hasChallengerWon()) {
        std::swap(holder, mChallenger);
    }
    cuda::launch(holder, stream);
    return isOver;
}

bool Contest::haveLapsEnded() const {
    return std::ranges::all_of(mLaps, [](Lap const& lap) { return cudaEventQuery(lap.end.get()) == cudaSuccess; });
}

bool Contest::hasChallengerWon() const {
    float fastest[] = {INFINITY, INFINITY};
    for (size_t index = 0; index < mLaps.size(); ++index) {
        fastest[index % 2] = std::min(fastest[index % 2], millisecondsBetween(mLaps[index].start, mLaps[index].end));
    }
    return fastest[1] < kWinningShare * fastest[0];
}

} // namespace kiln::cuda
