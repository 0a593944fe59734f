#include "core/api/runtime/execution.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/unfused_tensors.h"
#endif

#include <algorithm>
#include <utility>

namespace kiln::api {
namespace {

/// kNONE, then the names, then all.
int rankOf(ProfilingVerbosity verbosity) {
    return checkedEnum(verbosity, "verbosity") == ProfilingVerbosity::kNONE ? 0
           : verbosity == ProfilingVerbosity::kDETAILED                     ? 2
                                                                            : 1;
}

class ContextImpl final : public Facade<IExecutionContext, apiv::VExecutionContext> {
public:
    ContextImpl(ICudaEngine const& engine, bool withMemory, Reporter const& parent)
        : Facade(parent), mEngine(engine), mLoaded(*loadedOf(engine)), mExecution(loadedOf(engine), withMemory) {}

    ICudaEngine const& getEngine() const noexcept override { return mEngine; }
    void setName(char const* name) noexcept override {
        mErrors.succeeds([&] { mName = required(name, "the name"); });
    }
    char const* getName() const noexcept override { return mName.c_str(); }
    void setDeviceMemory(void* memory) noexcept override {
        mErrors.succeeds([&] { mExecution.setMemory(memory); });
    }
    bool setOptimizationProfile(int32_t profile) noexcept override {
        return mErrors.succeeds([&] { mExecution.setProfile(profile); });
    }
    /// Switching launches nothing, so it needs no stream.
    bool setOptimizationProfileAsync(int32_t profile, cudaStream_t /*stream*/) noexcept override {
        return setOptimizationProfile(profile);
    }
    int32_t getOptimizationProfile() const noexcept override { return static_cast<int32_t>(mExecution.profile()); }

    bool setInputShape(char const* name, Dims const& dims) noexcept override {
        return mErrors.succeeds([&] { mExecution.setLengths(mExecution.slot(name), lengthsOf(dims)); });
    }
    Dims getTensorShape(char const* name) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] { return toDims(mExecution.lengthsOf(mExecution.slot(name))); });
    }
    Dims getTensorStrides(char const* name) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] { return strides(mExecution.slot(name)); });
    }
    int64_t getMaxOutputSize(char const* name) const noexcept override {
        return mErrors.valueOr(int64_t{-1}, [&] { return mExecution.maxBytesOf(mExecution.slot(name)); });
    }
    bool setTensorAddress(char const* name, void* address) noexcept override {
        return mErrors.succeeds([&] { mExecution.setAddress(mExecution.slot(name), address); });
    }
    bool setInputTensorAddress(char const* name, void const* address) noexcept override {
        return mErrors.succeeds([&] { mExecution.setAddress(slot(name, true), const_cast<void*>(address)); });
    }
    void const* getTensorAddress(char const* name) const noexcept override {
        return mErrors.orNull([&] { return mExecution.slot(name).address; });
    }
    void* getOutputTensorAddress(char const* name) const noexcept override {
        return mErrors.orNull([&] { return slot(name, false).address; });
    }
    bool setOutputAllocator(char const* name, IOutputAllocator* allocator) noexcept override {
        return mErrors.succeeds([&] { mExecution.setAllocator(mExecution.slot(name), allocator); });
    }
    IOutputAllocator* getOutputAllocator(char const* name) const noexcept override {
        return mErrors.orNull([&] { return slot(name, false).allocator; });
    }
    int32_t inferShapes(int32_t capacity, char const** names) noexcept override {
        return mErrors.valueOr(-1, [&] {
            if (capacity < 0) {
                fail("the number of names is negative");
            }
            int32_t open = 0;
            for (Slot const& each : mExecution.slots()) {
                if (Execution::isOpen(each) && open++ < capacity && names != nullptr) {
                    *names++ = each.tensor.name.c_str();
                }
            }
            if (open == 0) {
                mExecution.inferShapes();
            }
            return open;
        });
    }
    bool allInputDimensionsSpecified() const noexcept override {
        return std::ranges::none_of(mExecution.slots(),
                                    [](Slot const& each) { return each.tensor.isInput && !each.lengths; });
    }
    bool allInputShapesSpecified() const noexcept override {
        return std::ranges::none_of(
            mExecution.slots(), [](Slot const& each) { return each.tensor.isShapeInput && each.address == nullptr; });
    }
    bool setInputConsumedEvent(cudaEvent_t event) noexcept override { return mInputConsumed = event, true; }
    cudaEvent_t getInputConsumedEvent() const noexcept override { return mInputConsumed; }
    bool enqueueV3(cudaStream_t stream) noexcept override {
        return launch({.stream = stream, .inputConsumed = &mInputConsumed});
    }

    bool setBindingDimensions(int32_t binding, Dims dims) noexcept override {
        return mErrors.succeeds([&] { mExecution.setLengths(mExecution.slot(binding), lengthsOf(dims)); });
    }
    Dims getBindingDimensions(int32_t binding) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] {
            // The index of another profile stands for the same tensor in the context's own.
            return toDims(mExecution.lengthsOf(mExecution.slots()[mLoaded.locate(binding).first]));
        });
    }
    Dims getStrides(int32_t binding) const noexcept override {
        return mErrors.valueOr(kNoDims, [&] { return strides(mExecution.slot(binding)); });
    }
    bool setInputShapeBinding(int32_t binding, int32_t const* values) noexcept override {
        return mErrors.succeeds([&] { mExecution.setShapeValues(mExecution.slot(binding), values); });
    }
    bool getShapeBinding(int32_t binding, int32_t* values) const noexcept override {
        return mErrors.succeeds([&] {
            Slot const& found = mExecution.slot(binding);
            if (found.tensor.isShapeOutput) {
                mExecution.inferShapes();
            }
            mExecution.readShapeValues(found, values, Type::kInt32);
        });
    }
    bool executeV2(void* const* bindings) noexcept override { return launch({.bindings = bindings, .waits = true}); }
    bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept override {
        return launch({.bindings = bindings, .stream = stream, .inputConsumed = inputConsumed});
    }
    bool execute(int32_t batchSize, void* const* bindings) noexcept override {
        return launch({.batch = batchSize, .bindings = bindings, .waits = true});
    }
    bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream,
                 cudaEvent_t* inputConsumed) noexcept override {
        return launch({.batch = batchSize, .bindings = bindings, .stream = stream, .inputConsumed = inputConsumed});
    }

    void setProfiler(IProfiler* profiler) noexcept override { watch(profiler, mIsDebugging); }
    IProfiler* getProfiler() const noexcept override { return mProfiler; }
    void setDebugSync(bool sync) noexcept override { watch(mProfiler, sync); }
    bool getDebugSync() const noexcept override { return mIsDebugging; }
    void setEnqueueEmitsProfile(bool emits) noexcept override {
        mEmitsProfile = emits;
        watch(mProfiler, mIsDebugging);
    }
    bool getEnqueueEmitsProfile() const noexcept override { return mEmitsProfile; }
    bool reportToProfiler() const noexcept override {
        return mErrors.succeeds([&] {
            if (mProfiler == nullptr) {
                fail("the context has no profiler");
            }
            if (!mEmitsProfile) {
                reportTimes();
            }
        });
    }

    bool setTemporaryStorageAllocator(IGpuAllocator* allocator) noexcept override {
        return mTemporaryAllocator = allocator, true;
    }
    IGpuAllocator* getTemporaryStorageAllocator() const noexcept override { return mTemporaryAllocator; }
    void setPersistentCacheLimit(size_t bytes) noexcept override {
        mPersistentCacheLimit = bytes;
        if (bytes > 0) {
            mErrors.warn("setPersistentCacheLimit has no effect: Kiln keeps no activations in a persistent cache");
        }
    }
    size_t getPersistentCacheLimit() const noexcept override { return mPersistentCacheLimit; }
    bool setNvtxVerbosity(ProfilingVerbosity verbosity) noexcept override {
        return mErrors.succeeds([&] {
            if (rankOf(verbosity) > rankOf(mLoaded.notes().verbosity)) {
                fail("the engine was built with a lower profiling verbosity");
            }
            mNvtxVerbosity = verbosity;
        });
    }
    ProfilingVerbosity getNvtxVerbosity() const noexcept override { return mNvtxVerbosity; }
    void setAuxStreams(cudaStream_t* /*streams*/, int32_t count) noexcept override {
        if (count > 0) {
            mErrors.warn("setAuxStreams: the engine uses no auxiliary stream");
        }
    }

#ifdef KILN_TENSORRT_10
    bool setOutputTensorAddress(char const* name, void* address) noexcept override {
        return mErrors.succeeds([&] { mExecution.setAddress(slot(name, false), address); });
    }
    void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept override {
        mErrors.succeeds([&] {
            if (size_t const needed = updateDeviceMemorySizeForShapes(); std::cmp_less(bytes, needed)) {
                fail("the context needs ", needed, " bytes, but was given ", bytes);
            }
            mExecution.setMemory(memory);
        });
    }
    size_t updateDeviceMemorySizeForShapes() noexcept override { return mLoaded.core().memoryBytes(); }
    IRuntimeConfig* getRuntimeConfig() const noexcept override { return &mConfig; }
    bool setDebugListener(IDebugListener* listener) noexcept override { return mListener = listener, true; }
    IDebugListener* getDebugListener() noexcept override { return mListener; }
    bool setTensorDebugState(char const* name, bool isOn) noexcept override {
        return mErrors.succeeds([&] { debugOutput(name).isShown = isOn; });
    }
    bool getDebugState(char const* name) const noexcept override {
        return mErrors.valueOr(false, [&] { return debugOutput(name).isShown; });
    }
    bool setAllTensorsDebugState(bool isOn) noexcept override {
        for (DebugOutput& output : mExecution.debugOutputs()) {
            output.isShown = isOn;
        }
        return true;
    }
    bool setUnfusedTensorsDebugState(bool isOn) noexcept override {
        return mErrors.succeeds([&] {
            if (isOn && !mLoaded.notes().showsUnfusedTensors) {
                fail("the network was built without markUnfusedTensorsAsDebugTensors");
            }
            mShowsUnfusedTensors = isOn;
        });
    }
    bool getUnfusedTensorsDebugState() const noexcept override { return mShowsUnfusedTensors; }
    bool setCommunicator(void* /*communicator*/) noexcept override {
        return mErrors.refuse("an engine runs on one device"), false;
    }
#endif

private:
    using Slot = Execution::Slot;

    struct Launch {
        std::optional<int32_t> batch;
        std::optional<void* const*> bindings;
        cudaStream_t stream = nullptr;
        cudaEvent_t* inputConsumed = nullptr;
        bool waits = false;
    };

    Slot& slot(char const* name, bool isInput) const {
        Slot& found = mExecution.slot(name);
        if (found.tensor.isInput != isInput) {
            fail("'", name, isInput ? "' is no input" : "' is no output");
        }
        return found;
    }

#ifdef KILN_TENSORRT_10
    DebugOutput& debugOutput(char const* name) const {
        for (DebugOutput& output : mExecution.debugOutputs()) {
            if (output.tensor.name == required(name, "the name")) {
                return output;
            }
        }
        fail("'", name != nullptr ? name : "", "' was not marked for debugging");
    }

    bool isListenedTo() const {
        return mListener != nullptr && std::ranges::any_of(mExecution.debugOutputs(), &DebugOutput::isShown);
    }

    void showDebugTensors(cudaStream_t stream) const {
        for (DebugOutput const& output : mExecution.debugOutputs()) {
            char const* const name = output.tensor.name.c_str();
            if (output.isShown &&
                !mListener->processDebugTensor(output.block.get(), TensorLocation::kDEVICE,
                                               toDataType(output.tensor.type), toDims(output.shape), name, stream)) {
                fail("the debug listener failed for '", name, "'");
            }
        }
    }

    mutable IRuntimeConfig mConfig;
    IDebugListener* mListener = nullptr;
    bool mShowsUnfusedTensors = false;
#endif

    Dims strides(Slot const& of) const {
        Ints const lengths = mExecution.lengthsOf(of);
        return std::ranges::count(lengths, -1) > 0 ? kNoDims : toDims(stridesOf(of.tensor.format, lengths));
    }

    void watch(IProfiler* profiler, bool isDebugging) {
        mProfiler = profiler;
        mIsDebugging = isDebugging;
        using enum Execution::Timing;
        auto const ofProfiler = profiler == nullptr ? kNone : mEmitsProfile ? kWaiting : kLate;
        mErrors.succeeds([&] { mExecution.setTiming(isDebugging ? kWaiting : ofProfiler); });
    }

    void reportTimes() const {
        for (auto const& [step, milliseconds] : mExecution.times()) {
            mProfiler->reportLayerTime(step.c_str(), milliseconds);
        }
    }

    void useBatch(std::optional<int32_t> batch) {
        if (mLoaded.batchAxes() == 0) {
            if (batch.value_or(1) != 1 && !std::exchange(mHasWarnedOfBatch, true)) {
                mErrors.warn("the engine's batch is explicit, so the batch size argument has no effect");
            }
        } else if (batch || mLoaded.notes().maxBatchSize == 1) {
            mExecution.setBatch(batch.value_or(1));
        } else {
            fail("the engine's batch is implicit, so it needs execute or enqueue, which take its size");
        }
    }

    void bind(void* const* bindings) {
        if (bindings == nullptr) {
            fail("the bindings are null");
        }
        bindings += kIsVersion10 ? 0 : mExecution.profile() * mExecution.slots().size();
        for (Slot& each : mExecution.slots()) {
            // In 8.6, these methods take the values of shape tensors from setInputShapeBinding, and give them by
            // getShapeBinding.
            if (kIsVersion10 || (!each.tensor.isShapeInput && each.tensor.isBound)) {
                mExecution.setAddress(each, *bindings);
            }
            ++bindings;
        }
    }

    bool launch(Launch const& call, char const* method = __builtin_FUNCTION()) noexcept {
        auto const run = [&] {
            useBatch(call.batch);
            if (call.bindings) {
                bind(*call.bindings);
            }
            VContextOptions& options = mExecution.options();
            options.setMarkers(mNvtxVerbosity != ProfilingVerbosity::kNONE);
            mTemporaryMemory = AllocatorMemory(mTemporaryAllocator, call.stream);
            options.setTemporaryMemory(mTemporaryMemory.orNull());
#ifdef KILN_TENSORRT_10
            std::optional<UnfusedTensors> unfused;
            options.setObserver(mListener != nullptr && mShowsUnfusedTensors
                                    ? &unfused.emplace(mLoaded, mExecution.queue(), *mListener)
                                    : nullptr);
#endif
            bool const waits = call.waits || KILN_BY_VERSION(false, isListenedTo());
            mExecution.enqueue(call.stream, call.inputConsumed != nullptr ? *call.inputConsumed : nullptr, waits);
#ifdef KILN_TENSORRT_10
            if (isListenedTo()) {
                showDebugTensors(call.stream);
            }
#endif
            if (mProfiler != nullptr && (mEmitsProfile || call.waits)) {
                reportTimes();
            }
        };
        return mErrors.succeeds(run, ErrorCode::kFAILED_EXECUTION, method);
    }

    ICudaEngine const& mEngine;
    LoadedEngine& mLoaded;
    IGpuAllocator* mTemporaryAllocator = nullptr;
    AllocatorMemory mTemporaryMemory{nullptr};
    /// The API's getters are const, but work shapes out.
    mutable Execution mExecution;
    std::string mName;
    cudaEvent_t mInputConsumed = nullptr;
    IProfiler* mProfiler = nullptr;
    ProfilingVerbosity mNvtxVerbosity = mLoaded.notes().verbosity;
    size_t mPersistentCacheLimit = 0;
    bool mEmitsProfile = true;
    bool mIsDebugging = false;
    bool mHasWarnedOfBatch = false;
};

} // namespace

IExecutionContext* makeContext(ICudaEngine const& engine, bool withMemory, Reporter const& parent) {
    return new ContextImpl(engine, withMemory, parent);
}

} // namespace kiln::api
