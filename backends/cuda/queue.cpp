#include "backends/cuda/queue.h"

#include "backends/cuda/status.h"

#include <kiln/abi/events.h>
#include <kiln/abi/markers.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln::cuda {
namespace {

template <auto kDestroy>
struct Destroyer {
    template <typename Object>
    void operator()(Object* object) const noexcept {
        kDestroy(object);
    }
};

using Stream = std::unique_ptr<CUstream_st, Destroyer<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, Destroyer<cudaEventDestroy>>;
using Recording = std::unique_ptr<CUgraph_st, Destroyer<cudaGraphDestroy>>;
using Executable = std::unique_ptr<CUgraphExec_st, Destroyer<cudaGraphExecDestroy>>;

Stream makeStream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    return Stream(stream);
}

Event makeEvent() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), "create an event");
    return Event(event);
}

Executable instantiate(Recording const& recording) {
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, recording.get()), "instantiate a graph");
    return Executable(executable);
}

void launchDirectly(VWork& work) {
    Checked checked;
    checked(work.launch(checked));
}

class Queue final : public Implements<VQueue>, public VEvents, public VMarkers {
public:
    explicit Queue(int ordinal) : mOrdinal(ordinal) { std::generate(mMarks.begin(), mMarks.end(), makeEvent); }

    void* queryInterface(char const* id, uint32_t version) noexcept override {
        if (std::string_view(id) == kMarkersId && version == 1) {
            return static_cast<VMarkers*>(this);
        }
        return std::string_view(id) == kEventsId && version == 1 ? static_cast<VEvents*>(this) : nullptr;
    }

    void beginRange(char const* name) noexcept override { nvtxRangePushA(name); }
    void endRange() noexcept override { nvtxRangePop(); }

    bool useStream(void* stream, VErrorSink& error) noexcept override {
        return onGpu(error, [&] { mStream = static_cast<cudaStream_t>(stream); });
    }
    void* ownStream() noexcept override { return mOwnStream.get(); }
    void* stream() noexcept override { return mStream; }

    bool copy(void* to, void const* from, size_t bytes, Direction direction, VErrorSink& error) noexcept override {
        return onGpu(error, [&] {
            check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, mStream), "copy memory");
            if (direction != Direction::kWithinDevice) {
                wait();
            }
        });
    }

    bool synchronize(VErrorSink& error) noexcept override {
        return onGpu(error, [&] { wait(); });
    }

    bool record(void* event, VErrorSink& error) noexcept override {
        return onGpu(error,
                     [&] { check(cudaEventRecord(static_cast<cudaEvent_t>(event), mStream), "record an event"); });
    }

    bool replay(uint64_t key, VWork& work, VErrorSink& error) noexcept override {
        return onGpu(error, [&] {
            if (Executable const* const executable = isCapturing() ? nullptr : executableFor(key, work)) {
                launch(*executable);
            } else {
                launchDirectly(work);
            }
        });
    }

    double measure(VWork& work, bool repeatable, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            double milliseconds = fastestOf(1, [&] { launchDirectly(work); });
            // A graph of repeats spreads the cost of events and launches, which exceeds a small kernel's time.
            // The first figure may be mostly the host's, and then asks for too few.
            for (int repeats = 0; repeatable && repeatsFor(milliseconds) > 2 * repeats;) {
                repeats = repeatsFor(milliseconds);
                Executable const executable = instantiate(capture(work, repeats));
                launch(executable);
                milliseconds = fastestOf(kRounds, [&] { launch(executable); }) / repeats;
            }
            return milliseconds;
        });
    }

    int64_t countLaunches(VWork& work, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            size_t count = 0;
            check(cudaGraphGetNodes(capture(work, 1).get(), nullptr, &count), "count a graph's nodes");
            return static_cast<int64_t>(count);
        });
    }

private:
    static constexpr size_t kRounds = 3;

    static int repeatsFor(double milliseconds) {
        constexpr double kRoundMilliseconds = 0.3;
        return static_cast<int>(std::clamp(kRoundMilliseconds / milliseconds, 1.0, 32.0));
    }

    struct Slot {
        uint64_t key = 0;
        /// 0 for a free slot.
        uint64_t lastUse = 0;
        bool wasCaptured = false;
        Executable executable;
    };

    template <typename Body>
    bool onGpu(VErrorSink& error, Body const& body) noexcept {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            body();
            return true;
        });
    }

    void wait() const { check(cudaStreamSynchronize(mStream), "finish the queued work"); }
    void launch(Executable const& executable) const {
        check(cudaGraphLaunch(executable.get(), mStream), "launch a graph");
    }

    bool isCapturing() const {
        cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
        check(cudaStreamIsCapturing(mStream, &status), "use the stream");
        return status != cudaStreamCaptureStatusNone;
    }

    /// Null at a key's first use, and for work that CUDA cannot record.
    Executable const* executableFor(uint64_t key, VWork& work) {
        auto* const slot = std::find_if(mSlots.begin(), mSlots.end(),
                                        [&](Slot const& used) { return used.lastUse != 0 && used.key == key; });
        if (slot == mSlots.end()) {
            *std::ranges::min_element(mSlots, {}, &Slot::lastUse) = {key, ++mClock};
            return nullptr;
        }
        slot->lastUse = ++mClock;
        if (!std::exchange(slot->wasCaptured, true)) {
            try {
                slot->executable = instantiate(capture(work, 1));
            } catch (Error const&) {
                // The direct launch either works or reports the fault itself.
                return nullptr;
            }
        }
        return slot->executable != nullptr ? &slot->executable : nullptr;
    }

    /// On a stream of its own, since the default stream cannot be captured and other threads may use the caller's.
    Recording capture(VWork& work, int repeats) {
        check(cudaStreamBeginCapture(mCaptureStream.get(), cudaStreamCaptureModeRelaxed), "start a capture");
        auto* const usual = std::exchange(mStream, mCaptureStream.get());
        Checked checked;
        bool launched = true;
        for (int repeat = 0; repeat < repeats && launched; ++repeat) {
            launched = work.launch(checked);
        }
        mStream = usual;
        cudaGraph_t graph = nullptr;
        cudaError_t const status = cudaStreamEndCapture(mCaptureStream.get(), &graph);
        Recording recording(graph);
        cudaGetLastError();
        checked(launched);
        check(status, "record a graph");
        return recording;
    }

    /// Milliseconds. The rounds are queued back to back, so that the GPU does not wait for the host.
    template <typename Round>
    double fastestOf(size_t rounds, Round const& round) {
        check(cudaEventRecord(mMarks[0].get(), mStream), "record an event");
        for (size_t index = 1; index <= rounds; ++index) {
            round();
            check(cudaEventRecord(mMarks[index].get(), mStream), "record an event");
        }
        wait();
        float fastest = INFINITY;
        for (size_t index = 1; index <= rounds; ++index) {
            float elapsed = 0;
            check(cudaEventElapsedTime(&elapsed, mMarks[index - 1].get(), mMarks[index].get()), "read an event");
            fastest = std::min(fastest, elapsed);
        }
        return fastest;
    }

    int mOrdinal;
    Stream mOwnStream = makeStream();
    Stream mCaptureStream = makeStream();
    cudaStream_t mStream = mOwnStream.get();
    std::array<Event, kRounds + 1> mMarks;
    std::array<Slot, 32> mSlots;
    uint64_t mClock = 0;
};

} // namespace

Owned<VQueue> makeQueue(int ordinal) {
    activateGpu(ordinal);
    return Owned<VQueue>(new Queue(ordinal));
}

} // namespace kiln::cuda
