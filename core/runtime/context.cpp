#include "core/runtime/context.h"

#include "core/runtime/executor.h"
#include "core/runtime/overlaps.h"

#include <list>

namespace kiln::core {
namespace {

/// How many sets of input shapes keep their launchers, and the most that those before the latest may take up.
constexpr size_t kKeptConfigurations = 8;
constexpr size_t kKeptBytes = size_t{64} << 20;

struct Configuration {
    /// The profile, then the inputs' shapes and the shape inputs' values. Empty while `sizes` are not valid.
    Ints key;
    Sizes sizes;
    std::vector<size_t> slotStarts;
    std::unique_ptr<Executor> executor;
};

struct BindingState {
    Ints shape;
    bool hasShape = false;
    void* address = nullptr;
    VOutputAllocator* allocator = nullptr;
};

class ContextImpl final : public Implements<VContext>, private VContextOptions {
public:
    ContextImpl(std::shared_ptr<LoadedPlan const> loaded, bool withMemory)
        : mLoaded(std::move(loaded)), mWorkplace(*mLoaded->target, mLoaded->usesHost),
          mWatch(*mWorkplace.sites[Side::kDevice].queue(), mLoaded->target->environment(), mLoaded->warnings),
          mHasOwnArena(withMemory), mStates(mLoaded->variants[0].bindings.size()), mOverlaps(mStates.size()) {
        if (withMemory && mLoaded->memoryBytes > 0) {
            mOwnArena.reserve(mLoaded->memoryBytes, mLoaded->target->memory(), mWorkplace.retirement);
        }
        mWorkplace.placeLateOutput = [this](size_t output) {
            if (size_t const index = inputCount() + output; info(index).dependsOnData) {
                place(index);
                mOverlaps.copyInputsAside(schedule(), mWorkplace);
            }
        };
        useProfile(0);
    }

    bool setProfile(size_t profile, VErrorSink& error) noexcept override {
        return guard(error, [&] { return useProfile(profile), true; });
    }

    bool setInputShape(size_t index, Span<int64_t> shape, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            if (!info(index).isInput) {
                fail("'", info(index).name, "' is an output, so its shape cannot be set");
            }
            bool const isFixed = info(index).isShapeInput;
            checkRange(index, "shape", shape, isFixed ? info(index).shape : info(index).min,
                       isFixed ? info(index).shape : info(index).max);
            if (!mStates[index].hasShape || !std::ranges::equal(shape, mStates[index].shape)) {
                mCurrent = nullptr;
            }
            mStates[index].shape.assign(shape.begin(), shape.end());
            mStates[index].hasShape = true;
            return true;
        });
    }

    bool setAddress(size_t index, void* address, VErrorSink& error) noexcept override {
        return guard(error, [&] {
            checkAlignment(index, address);
            mStates[index].address = address;
            return true;
        });
    }

    void setOutputAllocator(size_t index, VOutputAllocator* allocator) noexcept override {
        if (index >= inputCount() && index < mStates.size()) {
            mStates[index].allocator = allocator;
        }
    }
    void setMemory(void* block) noexcept override {
        mGivenArena = block;
        mHasOwnArena = false;
    }
    void setProfiler(VProfiler* profiler) noexcept override { mWorkplace.profiler = profiler; }
    bool inferShapes(VErrorSink& error) noexcept override {
        return guard(error, [&] { return findConfiguration(), true; });
    }

    Span<int64_t> shape(size_t index) noexcept override {
        if (index >= mStates.size()) {
            return {};
        }
        if (index >= inputCount()) {
            Span<Dim> const dims = variant().bindings[index].value->shape;
            mStates[index].shape.clear();
            for (Dim const dim : dims) {
                mStates[index].shape.push_back(
                    (mCurrent != nullptr ? mCurrent->sizes.values : mNoValues).orUnknown(dim));
            }
        }
        return mStates[index].shape;
    }

    bool enqueue(void* stream, VErrorSink& error) noexcept override {
        return mWatch.enqueue(stream, error, [this] { run(); });
    }

    int64_t countLaunches(VErrorSink& error) noexcept override {
        return guard(error, [&] { return prepare().countLaunches(); });
    }

    VQueue* queue() noexcept override { return &mWatch; }
    void* queryInterface(char const* id, uint32_t version) noexcept override {
        return std::strcmp(id, kContextOptionsId) == 0 && version == 1 ? static_cast<VContextOptions*>(this) : nullptr;
    }

private:
    void setObserver(VTensorObserver* observer) noexcept override { mWorkplace.observer = observer; }
    void setMarkers(bool areOn) noexcept override { mWorkplace.usesMarkers = areOn; }
    void setTemporaryMemory(VMemory* memory) noexcept override { mWorkplace.temporaryMemory = memory; }

    LoadedPlan::Variant const& variant() const { return mLoaded->variants[mProfile]; }
    Schedule const& schedule() const { return *variant().schedule; }
    size_t inputCount() const { return schedule().inputs.size(); }

    BindingInfo const& info(size_t index) const {
        if (index >= mStates.size()) {
            fail("there is no binding ", index, ": the engine has ", mStates.size());
        }
        return variant().bindings[index].info;
    }

    void useProfile(size_t profile) {
        if (profile >= mLoaded->variants.size()) {
            fail("there is no profile ", profile, ": the engine has ", mLoaded->variants.size());
        }
        mProfile = profile;
        mCurrent = nullptr;
        for (size_t index = 0; index < inputCount(); ++index) {
            mStates[index].shape.assign(info(index).shape.begin(), info(index).shape.end());
            mStates[index].hasShape = std::ranges::count(mStates[index].shape, -1) == 0;
        }
    }

    void checkRange(size_t index, char const* what, Span<int64_t> given, Span<int64_t> min, Span<int64_t> max) const {
        if (!std::ranges::equal(min, given, std::less_equal()) || !std::ranges::equal(given, max, std::less_equal())) {
            fail("input '", info(index).name, "' was given the ", what, " ", given, ", but the engine was built for ",
                 std::ranges::equal(min, max) ? text(min) : text(min, " to ", max));
        }
    }

    void checkAlignment(size_t index, void const* address) const {
        size_t const alignment = std::max<size_t>(sizeOf(info(index).type),
                                                  info(index).isShapeInput ? 1 : mWorkplace.target.traits().alignment);
        if (reinterpret_cast<uintptr_t>(address) % alignment != 0) {
            fail("the address of '", info(index).name, "' is no multiple of ", alignment);
        }
    }

    void readKey() {
        mKey.assign(1, static_cast<int64_t>(mProfile));
        for (size_t index = 0; index < inputCount(); ++index) {
            BindingState const& state = mStates[index];
            size_t const elementCount = info(index).isShapeInput ? info(index).min.size() : 0;
            if (!state.hasShape || (elementCount > 0 && state.address == nullptr)) {
                fail("input '", info(index).name, "' has no ", state.hasShape ? "address" : "shape", " yet");
            }
            mKey.insert(mKey.end(), state.shape.begin(), state.shape.end());
            for (size_t element = 0; element < elementCount; ++element) {
                mKey.push_back(loadElement<int64_t>(state.address, info(index).type, static_cast<int64_t>(element)));
            }
        }
    }

    void bindKey(DimValues& values) const {
        values.forgetAll();
        int64_t const* next = mKey.data() + 1;
        for (size_t index = 0; index < inputCount(); ++index) {
            ValueInfo const& input = *variant().bindings[index].value;
            Span<int64_t> const shape(next, input.shape.size());
            Span<int64_t> const elements(shape.end(), input.elements.size());
            next = elements.end();
            if (input.hasElements) {
                checkRange(index, "values", elements, info(index).min, info(index).max);
            }
            if (!bindDims(input.shape, shape, values) || !bindDims(input.elements, elements, values)) {
                Ints expected;
                std::ranges::transform(input.shape, std::back_inserter(expected),
                                       [&](Dim dim) { return values.orUnknown(dim); });
                fail("input '", input.name, "' was given the shape ", shape, ", but it is ", input.shape,
                     ", which the other inputs make ", expected,
                     "; axes of one name may differ only if the build gives them different ranges");
            }
        }
        checkRequirements(*schedule().graph, values);
        for (Binding const& binding : variant().bindings) {
            // Refuses a size beyond the limits before anything is allocated for it.
            if (Span<Dim> const dims = binding.value->shape; !binding.info.dependsOnData && !isStatic(dims)) {
                values.shapeOf(binding.info.type, Layout::kLinear, dims, dims);
            }
        }
    }

    /// New shapes go to mAsked, as many are only asked about and never run.
    Configuration& findConfiguration() {
        mCurrent = nullptr;
        readKey();
        auto const known = std::ranges::find(mConfigurations, mKey, &Configuration::key);
        if (known != mConfigurations.end()) {
            mConfigurations.splice(mConfigurations.begin(), mConfigurations, known);
            return *(mCurrent = &mConfigurations.front());
        }
        if (mAsked.key != mKey) {
            mAsked.key.clear();
            bindKey(mAsked.sizes.values);
            mAsked.slotStarts = schedule().slotStarts(mAsked.sizes.values);
            mAsked.key = mKey;
        }
        return *(mCurrent = &mAsked);
    }

    /// Whether one more executor, as large as the latest, would be too many. It drops those that already are.
    bool isFull() {
        size_t const latest = mConfigurations.empty() ? 0 : mConfigurations.front().executor->bytes();
        size_t const room = std::clamp<size_t>(kKeptBytes / std::max<size_t>(latest, 1), 1, kKeptConfigurations);
        for (; mConfigurations.size() > room; mConfigurations.pop_back()) {
            mConfigurations.back().executor->retire();
        }
        return mConfigurations.size() == room;
    }

    /// Hands the shapes of mAsked to the executor that has been idle longest, or to a new one.
    Configuration& keepAsked() {
        std::list<Configuration> taken;
        if (isFull()) {
            taken.splice(taken.end(), mConfigurations, std::prev(mConfigurations.end()));
        } else {
            taken.emplace_back();
        }
        Configuration& kept = taken.front();
        if (kept.executor != nullptr && kept.key[0] != mAsked.key[0]) {
            std::exchange(kept.executor, nullptr)->retire();
        }
        kept.key = mAsked.key;
        kept.sizes.values = mAsked.sizes.values;
        kept.sizes.id = ++mSizesCount;
        kept.slotStarts = mAsked.slotStarts;
        if (kept.executor == nullptr) {
            kept.executor = std::make_unique<Executor>(schedule(), mWorkplace, kept.sizes);
        }
        mConfigurations.splice(mConfigurations.begin(), taken);
        return *(mCurrent = &kept);
    }

    void* arenaOf(size_t bytes) {
        if (!mHasOwnArena && bytes <= mLoaded->memoryBytes) {
            return mGivenArena;
        }
        try {
            mOwnArena.reserve(bytes, mLoaded->target->memory(), mWorkplace.retirement);
        } catch (Error const&) {
            // The new arena may fit once the old one is gone.
            mOwnArena.release(mWorkplace.retirement);
            try {
                mOwnArena.reserve(bytes, mLoaded->target->memory(), mWorkplace.retirement);
            } catch (Error const& error) {
                fail("these input shapes need ", bytes, " bytes for their intermediate tensors: ", error.what());
            }
        }
        return mOwnArena.get();
    }

    void place(size_t index) {
        BindingState const& state = mStates[index];
        Span<int64_t> const dims = shape(index);
        size_t const bytes = bytesOf(linearShape(info(index).type, dims));
        void* const address =
            state.allocator != nullptr ? state.allocator->allocate(index, dims, bytes) : state.address;
        if (address == nullptr && bytes > 0) {
            fail(info(index).isInput ? "input '" : "output '", info(index).name,
                 state.allocator != nullptr ? "' got no memory from its allocator" : "' has no address yet");
        }
        checkAlignment(index, address);
        size_t const buffer =
            index < inputCount() ? schedule().inputs[index] : schedule().outputs[index - inputCount()];
        mWorkplace.storageOf(schedule()).setAddress(buffer, address);
        mOverlaps.note(index, info(index), address, bytes);
    }

    Executor& prepare() {
        if (!mHasOwnArena && mGivenArena == nullptr && schedule().arenaBytes[0] > 0) {
            fail("the context was made without memory, and has not been given any");
        }
        if (size_t const alignment = mWorkplace.target.traits().alignment;
            reinterpret_cast<uintptr_t>(mGivenArena) % alignment != 0) {
            fail("the address of the context's memory is no multiple of ", alignment);
        }
        Configuration& found = findConfiguration();
        size_t const arenaBytes = found.slotStarts.back();
        mWorkplace.storageOf(schedule()).setArena(arenaBytes > 0 ? arenaOf(arenaBytes) : nullptr, found.slotStarts);
        Configuration& configuration = &found == &mAsked ? keepAsked() : found;
        configuration.executor->reset();
        for (size_t index = 0; index < mStates.size(); ++index) {
            if (info(index).dependsOnData) {
                mOverlaps.note(index, info(index), nullptr, 0);
            } else {
                place(index);
            }
        }
        // What was recorded with other steps must not be replayed.
        if (configuration.executor->leaveOut(mOverlaps.takeHandovers(schedule(), configuration.sizes.values))) {
            configuration.sizes.id = ++mSizesCount;
        }
        return *configuration.executor;
    }

    void run() {
        Executor& executor = prepare();
        mOverlaps.copyInputsAside(schedule(), mWorkplace);
        try {
            executor.run();
        } catch (...) {
            returnLoans();
            throw;
        }
        returnLoans();
        mWorkplace.retirement.collect();
    }

    void returnLoans() {
        if (mWorkplace.temporaryMemory == nullptr) {
            return;
        }
        bool hadLoans = false;
        for (auto& [owner, storage] : mWorkplace.storages) {
            hadLoans = storage.returnLoans() || hadLoans;
        }
        if (hadLoans) {
            // With new numbers for their sizes, all steps reserve their outputs again.
            for (Configuration& configuration : mConfigurations) {
                configuration.sizes.id = ++mSizesCount;
            }
            mWorkplace.retirement.flush();
        }
    }

    std::shared_ptr<LoadedPlan const> mLoaded;
    Workplace mWorkplace;
    FaultWatch mWatch;
    /// It also serves a context that was given memory, in the runs for which that is too small.
    GrowingBlock mOwnArena;
    bool mHasOwnArena;
    void* mGivenArena = nullptr;
    size_t mProfile = 0;
    std::vector<BindingState> mStates;
    Overlaps mOverlaps;
    Ints mKey;
    /// The most recently used comes first.
    std::list<Configuration> mConfigurations;
    Configuration mAsked;
    Configuration* mCurrent = nullptr;
    DimValues mNoValues;
    uint64_t mSizesCount = 0;
};

} // namespace

Owned<VContext> makeContext(std::shared_ptr<LoadedPlan const> loaded, bool withMemory) {
    if (!loaded->target->traits().canRun) {
        fail("the device '", loaded->target->traits().identity, "' only compiles, and cannot run an engine");
    }
    return Owned<VContext>(new ContextImpl(std::move(loaded), withMemory));
}

} // namespace kiln::core
