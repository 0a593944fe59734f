// Events around each piece of work, which are read when the program asks.
#pragma once

#include "backends/cuda/handles.h"

#include <kiln/abi/device.h>
#include <kiln/abi/late_times.h>

namespace kiln::cuda {

class LateTimes final : public VLateTimes {
public:
    void begin() noexcept override {
        mIsOn = true;
        mCount = 0;
    }
    void end() noexcept override { mIsOn = false; }
    double milliseconds(size_t index, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            if (isCapturing(mStream)) {
                fail("the stream is being captured, so there are no times yet");
            }
            auto const& [start, stop] = mMarks.at(index);
            check(cudaEventSynchronize(stop.get()), "wait for an event");
            return static_cast<double>(millisecondsBetween(start, stop));
        });
    }

    bool isOn() const { return mIsOn; }

    void launch(VWork& work, cudaStream_t stream) {
        mStream = stream;
        if (mCount == mMarks.size()) {
            mMarks.emplace_back(makeEvent(), makeEvent());
        }
        auto const& [start, stop] = mMarks[mCount++];
        // A plain record would only order the captured work, and be no part of the graph.
        unsigned const flags = isCapturing(stream) ? cudaEventRecordExternal : cudaEventRecordDefault;
        check(cudaEventRecordWithFlags(start.get(), stream, flags), "record an event");
        Checked checked;
        checked(work.launch(checked));
        check(cudaEventRecordWithFlags(stop.get(), stream, flags), "record an event");
    }

private:
    static bool isCapturing(cudaStream_t stream) {
        cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
        check(cudaStreamIsCapturing(stream, &status), "use the stream");
        return status != cudaStreamCaptureStatusNone;
    }

    /// They stay, as the program's graphs may hold them.
    std::vector<std::pair<Event, Event>> mMarks;
    size_t mCount = 0;
    cudaStream_t mStream = nullptr;
    bool mIsOn = false;
};

} // namespace kiln::cuda
