// A context of core's in the API's terms: tensors by their index, with the dimensions that the API shows.
#pragma once

#include "core/api/runtime/debug_output.h"
#include "core/api/runtime/engine.h"

#include <kiln/abi/context_options.h>
#include <kiln/abi/late_times.h>

#include <deque>
#include <optional>

namespace kiln::api {

class Execution final : private VProfiler {
public:
    /// All that the program has said about a tensor, which outlasts a refit.
    struct Slot final : VOutputAllocator {
        Slot(LoadedEngine const& owner, IOTensor const& described) : engine(owner), tensor(described) {}
        void* allocate(size_t binding, Span<int64_t> shape, size_t bytes) noexcept override;

        LoadedEngine const& engine;
        IOTensor const& tensor;
        /// Of an input; empty until they are known.
        std::optional<Ints> lengths;
        void* address = nullptr;
        IOutputAllocator* allocator = nullptr;
        /// Of the run that asks the allocator.
        cudaStream_t stream = nullptr;
        /// From setInputShapeBinding, in the input's type.
        std::vector<int64_t> shapeValues;
        /// The device's copy of a staged input.
        std::shared_ptr<void> staging;
    };

    Execution(EnginePtr loaded, bool withMemory);

    Slot& slot(char const* name) { return mSlots[mEngine->indexOf(name)]; }
    /// Of the current profile.
    Slot& slot(int32_t binding);
    std::deque<Slot>& slots() { return mSlots; }
    std::deque<DebugOutput>& debugOutputs() { return mDebugOutputs; }
    size_t profile() const { return mProfile; }

    void setProfile(int32_t profile);
    void setMemory(void* block);
    void setLengths(Slot& input, Ints const& lengths);
    /// For an implicit batch.
    void setBatch(int32_t batch);
    void setAddress(Slot& slot, void* address);
    void setShapeValues(Slot& input, int32_t const* values);
    void setAllocator(Slot& output, IOutputAllocator* allocator);

    /// An input without its dimensions, or a shape input without its values.
    static bool isOpen(Slot const& slot);
    /// Checks the inputs against each other, and writes the shape outputs that have an address.
    void inferShapes();
    /// -1 for what is not known yet.
    Ints lengthsOf(Slot const& slot);
    void readShapeValues(Slot const& slot, void* values, Type type);
    int64_t maxBytesOf(Slot const& output);

    /// These hold until the next refit.
    VQueue& queue() { return *core().queue(); }
    VContextOptions& options() { return *static_cast<VContextOptions*>(core().queryInterface(kContextOptionsId, 1)); }

    void enqueue(void* stream, void* inputConsumed, bool waits);
    enum class Timing { kNone, kWaiting, kLate };
    using Times = std::vector<std::pair<std::string, float>>;

    /// Under kWaiting, a run waits for every step. Under kLate it does not, where the device can be asked afterwards.
    void setTiming(Timing timing);
    /// Of the last run, or of the latest launch of a graph that captured it.
    Times times();

private:
    void record(char const* step, double milliseconds) noexcept override;
    /// Made again after a refit.
    VContext& core();
    void pushLengths(Slot const& input);
    void stage(Slot& input);
    VLateTimes* lateTimes();

    EnginePtr mEngine;
    bool mHasOwnMemory;
    void* mMemory = nullptr;
    /// What the engine asked for when mMemory was given. A refit may raise that.
    size_t mMemoryBytes = 0;
    size_t mProfile = 0;
    int32_t mBatch = 1;
    Timing mTiming = Timing::kNone;
    std::deque<Slot> mSlots;
    std::deque<DebugOutput> mDebugOutputs;
    /// Negative where the device has yet to be asked.
    Times mTimes;
    /// The outputs' shapes are those of the inputs as they are.
    bool mIsInferred = false;
    uint64_t mGeneration = 0;
    Owned<VContext> mCore;
};

} // namespace kiln::api
