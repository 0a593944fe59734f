#include "backends/cuda/conditions.h"

namespace kiln::cuda {
namespace {

struct Capture {
    explicit Capture(cudaStream_t stream) {
        cudaStreamCaptureStatus status{};
        check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &lastNodes, &edges, &count), "read a capture");
    }

    cudaGraph_t graph = nullptr;
    cudaGraphNode_t const* lastNodes = nullptr;
    cudaGraphEdgeData const* edges = nullptr;
    size_t count = 0;
};

} // namespace

Conditions* Conditions::ifRecording(Run run) {
    return isCapturing(static_cast<cudaStream_t>(run.stream()))
               ? static_cast<Conditions*>(run.site().queue().queryInterface(kConditionsId, 1))
               : nullptr;
}

Conditions::Handle Conditions::newHandle() const {
    Handle handle = 0;
    check(cudaGraphConditionalHandleCreate(&handle, Capture(mStream).graph), "record a condition");
    return handle;
}

void Conditions::addBranch(Handle handle, Body const& ifTrue, Body const& ifFalse) {
    cudaGraph_t const* const graphs = addNode(handle, cudaGraphCondTypeIf, 2);
    record(graphs[0], ifTrue);
    record(graphs[1], ifFalse);
}

void Conditions::addLoop(Handle handle, int64_t limit, Body const& body) {
    if (limit > kMostRecordedIterations / mIterations) {
        fail("a loop of up to ", limit, " iterations cannot be captured; the limit is ", kMostRecordedIterations,
             ", with those of the loops around it multiplied in");
    }
    record(*addNode(handle, cudaGraphCondTypeWhile, 1), body, std::max<int64_t>(limit, 1));
}

cudaGraph_t const* Conditions::addNode(Handle handle, cudaGraphConditionalNodeType type, unsigned bodies) const {
    cudaGraphNodeParams parameters{};
    parameters.type = cudaGraphNodeTypeConditional;
    parameters.conditional.handle = handle;
    parameters.conditional.type = type;
    parameters.conditional.size = bodies;
    Capture const capture(mStream);
    cudaGraphNode_t node = nullptr;
    check(cudaGraphAddNode(&node, capture.graph, capture.lastNodes, capture.edges, capture.count, &parameters),
          "record a branch or a loop");
    check(cudaStreamUpdateCaptureDependencies(mStream, &node, nullptr, 1, cudaStreamSetCaptureDependencies),
          "record what follows a branch or a loop");
    return parameters.conditional.phGraph_out;
}

void Conditions::record(cudaGraph_t graph, Body const& body, int64_t rounds) {
    if (mIdleStreams.empty()) {
        RelaxedCapture const relaxed;
        mIdleStreams.push_back(makeStream());
    }
    Stream inner = std::move(mIdleStreams.back());
    mIdleStreams.pop_back();
    check(cudaStreamBeginCaptureToGraph(inner.get(), graph, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed),
          "start to record a body");
    auto* const outer = std::exchange(mStream, inner.get());
    Checked checked;
    mIterations *= rounds;
    guard(checked, [&] { return body(), true; });
    mIterations /= rounds;
    cudaError_t const status = cudaStreamEndCapture(std::exchange(mStream, outer), &graph);
    cudaGetLastError();
    mIdleStreams.push_back(std::move(inner));
    checked(true);
    check(status, "record a body");
}

} // namespace kiln::cuda
