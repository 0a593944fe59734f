// Owners of the CUDA runtime's objects.
#pragma once

#include "backends/cuda/owner.h"
#include "backends/cuda/status.h"

namespace kiln::cuda {

using Stream = Owner<cudaStream_t, cudaStreamDestroy>;
using Event = Owner<cudaEvent_t, cudaEventDestroy>;
using Recording = Owner<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

/// While it lives, the thread may ask about events without breaking a capture on another thread.
class RelaxedCapture {
public:
    RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mOtherMode); }
    RelaxedCapture(RelaxedCapture const&) = delete;
    RelaxedCapture& operator=(RelaxedCapture const&) = delete;
    ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mOtherMode); }

private:
    cudaStreamCaptureMode mOtherMode = cudaStreamCaptureModeRelaxed;
};

inline Stream makeStream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return Stream(stream);
}

inline Event makeEvent(unsigned flags = cudaEventDefault) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "create an event");
    return Event(event);
}

/// Also true where CUDA refuses the question, as for the default stream while another one is captured.
inline bool isCapturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    return cudaStreamIsCapturing(stream, &status) != cudaSuccess ? (cudaGetLastError(), true)
                                                                 : status != cudaStreamCaptureStatusNone;
}

inline void mark(cudaEvent_t event, cudaStream_t stream) { check(cudaEventRecord(event, stream), "record an event"); }

inline float millisecondsBetween(Event const& start, Event const& end) {
    float elapsed = 0;
    check(cudaEventElapsedTime(&elapsed, start.get(), end.get()), "read an event");
    return elapsed;
}

inline size_t countNodes(Recording const& recording) {
    size_t count = 0;
    check(cudaGraphGetNodes(recording.get(), nullptr, &count), "count a graph's nodes");
    return count;
}

inline Executable instantiate(Recording const& recording) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, recording.get()), "instantiate a graph");
    return Executable(executable);
}

inline void launch(Executable const& executable, cudaStream_t stream) {
    check(cudaGraphLaunch(executable.get(), stream), "launch a graph");
}

} // namespace kiln::cuda
