#include "backends/cuda/queue.h"

#include "backends/cuda/branches.h"
#include "backends/cuda/conditions.h"
#include "backends/cuda/fault_board.h"
#include "backends/cuda/late_times.h"
#include "backends/cuda/updated_graph.h"

#include <kiln/abi/events.h>
#include <kiln/abi/markers.h>
#include <kiln/abi/updates.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <unordered_map>

namespace kiln::cuda {
namespace {

void launchDirectly(VWork& work) {
    Checked checked;
    checked(work.launch(checked));
}

class Queue final : public Implements<VQueue>, public VBranches, public VEvents, public VMarkers, public VUpdates {
public:
    Queue(int ordinal, Branching branching) : mOrdinal(ordinal), mBranching(branching) {
        std::ranges::generate(mMarks, [] { return makeEvent(); });
    }

    void* queryInterface(char const* id, uint32_t version) noexcept override {
        if (std::string_view(id) == kLaunchListId) {
            return mIsListing ? &mList : nullptr;
        }
        if (std::string_view(id) == kConditionsId) {
            return &mConditions;
        }
        if (std::string_view(id) == kFaultsId && version == 1) {
            return static_cast<VFaults*>(&mFaults);
        }
        if (std::string_view(id) == kBranchesId && version == 1 && mBranching != Branching::kNever) {
            return static_cast<VBranches*>(this);
        }
        if (std::string_view(id) == kUpdatesId && version == 1) {
            return static_cast<VUpdates*>(this);
        }
        if (std::string_view(id) == kLateTimesId && version == 1) {
            return static_cast<VLateTimes*>(&mLateTimes);
        }
        if (std::string_view(id) == kMarkersId && version == 1) {
            return static_cast<VMarkers*>(this);
        }
        return std::string_view(id) == kEventsId && version == 1 ? static_cast<VEvents*>(this) : nullptr;
    }

    void beginRange(char const* name) noexcept override { nvtxRangePushA(name); }
    void endRange() noexcept override { nvtxRangePop(); }

    bool useStream(void* stream, VErrorSink& error) noexcept override {
        return onGpu(error, [&] {
            mStream = static_cast<cudaStream_t>(stream);
            // Every run starts here, but not every one asks the queue to replay.
            mWasCaptured = mWasCaptured || isCapturing(mStream);
        });
    }
    void* ownStream() noexcept override { return mOwnStream.get(); }
    void* stream() noexcept override {
        // Whoever needs the stream launches what a list cannot hold, so the work goes on as a capture.
        if (std::exchange(mIsListing, false)) {
            guard(mListError, [this] { return beginCapture(), mList.launchAll(mStream), true; });
        }
        return mStream;
    }

    bool copy(void* to, void const* from, size_t bytes, Direction direction, VErrorSink& error) noexcept override {
        return onGpu(error, [&] {
            check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, nativeStream()), "copy memory");
            if (direction != Direction::kWithinDevice) {
                wait();
            }
        });
    }

    bool synchronize(VErrorSink& error) noexcept override {
        return onGpu(error, [&] { wait(); });
    }

    bool record(void* event, VErrorSink& error) noexcept override {
        return onGpu(error, [&] { mark(static_cast<cudaEvent_t>(event), nativeStream()); });
    }

    bool replay(uint64_t key, VWork& work, VErrorSink& error) noexcept override {
        return onGpu(error, [&] { run(key, work, nullptr); });
    }

    bool replaySteps(uint64_t key, VSteps& steps, VErrorSink& error) noexcept override {
        return onGpu(error, [&] { run(key, steps, &steps); });
    }

    bool replayUpdated(uint64_t series, uint64_t key, VWork& work, VErrorSink& error) noexcept override {
        return onGpu(error, [&] {
            Series& found = mSeries[series];
            if (!isCapturing(mStream) && found.isRecordable && (found.key == key || tryToUpdate(found, key, work))) {
                launch(found.graph.executable(), mStream);
                return;
            }
            // If this fails too, then it was the run that failed, and not the recording.
            bool const wasRecordable = std::exchange(found.isRecordable, true);
            launchDirectly(work);
            found.isRecordable = wasRecordable;
        });
    }

    bool setFence(VErrorSink& error) noexcept override {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            return !isCapturing(mStream) && (mark(mFence.get(), mStream), true);
        });
    }

    bool hasPassedFence() noexcept override {
        RelaxedCapture const relaxed;
        return cudaEventQuery(mFence.get()) == cudaSuccess;
    }

    bool wasCaptured() const noexcept override { return mWasCaptured; }

    double measure(VWork& work, bool repeatable, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            if (mLateTimes.isOn() && !repeatable) {
                return mLateTimes.launch(work, mStream), -1.0;
            }
            double milliseconds = fastestOf(1, [&] { launchDirectly(work); });
            // A graph of repeats spreads the cost of events and launches, which exceeds a small kernel's time.
            // The first figure may be mostly the host's, and then asks for too few.
            for (int repeats = 0; repeatable && repeatsFor(milliseconds) > 2 * repeats;) {
                repeats = repeatsFor(milliseconds);
                Executable const executable = instantiate(capture([&] { launchDirectly(work); }, repeats));
                launch(executable, mStream);
                milliseconds = fastestOf(kRounds, [&] { launch(executable, mStream); }) / repeats;
            }
            return milliseconds;
        });
    }

    int64_t countLaunches(VWork& work, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            return static_cast<int64_t>(countNodes(capture([&] { launchDirectly(work); })));
        });
    }

private:
    static constexpr size_t kRounds = 3;
    /// CUDA does not tell a graph's size, so each node counts as this much.
    static constexpr size_t kNodeBytes = size_t{8} << 10;
    static constexpr size_t kMostGraphBytes = size_t{256} << 20;

    static int repeatsFor(double milliseconds) {
        constexpr double kRoundMilliseconds = 0.3;
        return static_cast<int>(std::clamp(kRoundMilliseconds / milliseconds, 1.0, 32.0));
    }

    struct Slot {
        uint64_t key = 0;
        /// 0 for a free slot.
        uint64_t lastUse = 0;
        bool wasCaptured = false;
        /// Null for work that CUDA cannot record.
        Executable executable;
        std::unique_ptr<Contest> contest;
        size_t nodes = 0;
    };

    struct Series {
        /// That of the work which the graph holds.
        std::optional<uint64_t> key;
        UpdatedGraph graph;
        bool isRecordable = true;
    };

    template <typename Body>
    bool onGpu(VErrorSink& error, Body const& body) noexcept {
        return guard(error, [&] {
            activateGpu(mOrdinal);
            body();
            return true;
        });
    }

    cudaStream_t nativeStream() { return static_cast<cudaStream_t>(stream()); }
    void wait() { check(cudaStreamSynchronize(nativeStream()), "finish the queued work"); }

    /// `steps` is `work` itself, or null.
    void run(uint64_t key, VWork& work, VSteps* steps) {
        Slot* const slot = isCapturing(mStream) ? nullptr : slotUsedBefore(key);
        if (slot != nullptr && !std::exchange(slot->wasCaptured, true)) {
            fill(*slot, work, steps);
        }
        if (slot == nullptr || slot->executable == nullptr) {
            launchDirectly(work);
        } else if (slot->contest == nullptr) {
            launch(slot->executable, mStream);
        } else if (slot->contest->launch(slot->executable, mStream)) {
            slot->contest.reset();
        }
    }

    /// Null at a key's first use.
    Slot* slotUsedBefore(uint64_t key) {
        auto* const slot = std::find_if(mSlots.begin(), mSlots.end(),
                                        [&](Slot const& used) { return used.lastUse != 0 && used.key == key; });
        if (slot == mSlots.end()) {
            *std::ranges::min_element(mSlots, {}, &Slot::lastUse) = {key, ++mClock};
            return nullptr;
        }
        slot->lastUse = ++mClock;
        return slot;
    }

    void fill(Slot& slot, VWork& work, VSteps* steps) {
        slot.executable = tryToRecord([&] { launchDirectly(work); }, slot);
        if (slot.executable == nullptr || steps == nullptr) {
            return;
        }
        Checked checked;
        Span<Span<size_t>> const predecessors = checked(steps->predecessors(checked));
        Executable branched =
            predecessors.empty() ? nullptr : tryToRecord([&] { launchBranches(*steps, predecessors, mStream); }, slot);
        if (branched != nullptr && mBranching == Branching::kAlways) {
            slot.executable = std::move(branched);
        } else if (branched != nullptr) {
            slot.contest = std::make_unique<Contest>(std::move(branched));
        }
    }

    /// Null on a failure, after which a plainer launch either works or reports the fault itself.
    Executable tryToRecord(std::function<void()> const& launches, Slot& slot) {
        try {
            Recording const recording = capture(launches);
            slot.nodes += countNodes(recording);
            makeRoomFor(slot);
            return instantiate(recording);
        } catch (Error const&) {
            return nullptr;
        }
    }

    /// Drops the other graphs that were used longest ago, until all fit in kMostGraphBytes.
    void makeRoomFor(Slot const& wanted) {
        auto const age = [&](Slot const& slot) {
            return slot.nodes > 0 && &slot != &wanted ? mClock - slot.lastUse : 0;
        };
        size_t nodes = 0;
        for (Slot const& slot : mSlots) {
            nodes += slot.nodes;
        }
        while (nodes > wanted.nodes && nodes * kNodeBytes > kMostGraphBytes) {
            nodes -= std::exchange(*std::ranges::max_element(mSlots, {}, age), {}).nodes;
        }
    }

    bool tryToUpdate(Series& series, uint64_t key, VWork& work) {
        series.key.reset();
        mList.clear();
        mIsListing = true;
        bool const launched = work.launch(mListError);
        try {
            if (!std::exchange(mIsListing, false)) {
                series.graph.update(endCapture(mListError));
            } else if (mListError(launched)) {
                series.graph.update(mList, [this] { return capture([this] { mList.launchAll(mStream); }); });
            }
            series.key = key;
        } catch (Error const&) {
            series = {.isRecordable = false};
        }
        return series.key.has_value();
    }

    /// On a stream of its own, since the default stream cannot be captured and other threads may use the caller's.
    void beginCapture() {
        mUsualStream = std::exchange(mStream, mCaptureStream.get());
        check(cudaStreamBeginCapture(mStream, cudaStreamCaptureModeRelaxed), "start a capture");
    }

    /// `launches` has heard of any failure since the beginning.
    Recording endCapture(Checked& launches) {
        cudaGraph_t graph = nullptr;
        cudaError_t const status = cudaStreamEndCapture(std::exchange(mStream, mUsualStream), &graph);
        Recording recording(graph);
        cudaGetLastError();
        launches(true);
        check(status, "record a graph");
        return recording;
    }

    Recording capture(std::function<void()> const& launches, int repeats = 1) {
        Checked checked;
        guard(checked, [&] {
            beginCapture();
            for (int repeat = 0; repeat < repeats; ++repeat) {
                launches();
            }
            return true;
        });
        return endCapture(checked);
    }

    /// Milliseconds. The rounds are queued back to back, so that the GPU does not wait for the host.
    template <typename Round>
    double fastestOf(size_t rounds, Round const& round) {
        mark(mMarks[0].get(), mStream);
        for (size_t index = 1; index <= rounds; ++index) {
            round();
            mark(mMarks[index].get(), mStream);
        }
        wait();
        float fastest = INFINITY;
        for (size_t index = 1; index <= rounds; ++index) {
            fastest = std::min(fastest, millisecondsBetween(mMarks[index - 1], mMarks[index]));
        }
        return fastest;
    }

    int mOrdinal;
    Branching mBranching;
    Stream mOwnStream = makeStream();
    Stream mCaptureStream = makeStream();
    cudaStream_t mStream = mOwnStream.get();
    std::array<Event, kRounds + 1> mMarks;
    LateTimes mLateTimes;
    std::array<Slot, 32> mSlots;
    uint64_t mClock = 0;
    /// Where the work goes again after a capture.
    cudaStream_t mUsualStream = nullptr;
    std::unordered_map<uint64_t, Series> mSeries;
    LaunchList mList;
    bool mIsListing = false;
    Checked mListError;
    Event mFence = makeEvent(cudaEventDisableTiming);
    bool mWasCaptured = false;
    FaultBoard mFaults{*this};
    Conditions mConditions{mStream};
};

} // namespace

Owned<VQueue> makeQueue(int ordinal, Branching branching) {
    activateGpu(ordinal);
    return Owned<VQueue>(new Queue(ordinal, branching));
}

} // namespace kiln::cuda
