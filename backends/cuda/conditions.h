// Branches and loops within a CUDA graph, as conditional nodes that a kernel steers.
#pragma once

#include "backends/cuda/handles.h"

#include <kiln/sdk/run.h>

#include <functional>

namespace kiln::cuda {

/// For VQueue::queryInterface. It gives the queue's Conditions.
constexpr char const* kConditionsId = "kiln.cuda.conditions";

/// Nothing can stop a graph, so loops that may take more iterations are left to the host, which can be interrupted.
constexpr int64_t kMostRecordedIterations = int64_t{1} << 16;

/// Belongs to a queue, and serves while that is captured.
class Conditions {
public:
    using Handle = cudaGraphConditionalHandle;
    using Body = std::function<void()>;

    /// The queue's `stream` is another one while a body is recorded.
    explicit Conditions(cudaStream_t& stream) : mStream(stream) {}

    /// Null unless the run's stream is being captured.
    static Conditions* ifRecording(Run run);

    /// For one branch or loop. A kernel must set it before that.
    Handle newHandle() const;
    void addBranch(Handle handle, Body const& ifTrue, Body const& ifFalse);
    /// The body sets the handle again. Fails if, with the loops around it, it could run too often.
    void addLoop(Handle handle, int64_t limit, Body const& body);

private:
    /// Gives the node's graphs, which it owns.
    cudaGraph_t const* addNode(Handle handle, cudaGraphConditionalNodeType type, unsigned bodies) const;
    void record(cudaGraph_t graph, Body const& body, int64_t rounds = 1);

    cudaStream_t& mStream;
    /// How often the body that is being recorded may run.
    int64_t mIterations = 1;
    /// One for each depth of nesting that there has been, less those in use.
    std::vector<Stream> mIdleStreams;
};

} // namespace kiln::cuda
