// Runs an engine on a program's tensors, wherever they lie. docs/cpp.md shows how.
#pragma once

#include <kiln/sdk/array.h>
#include <kiln/sdk/binding.h>
#include <kiln/sdk/device_buffer.h>

namespace kiln {

/// A context, with memory for the tensors that the engine cannot use where they lie. One thread uses it at a time.
/// After an Error it stays usable.
class Runner {
public:
    /// `engine` must outlive it. Its memory comes from `memory`, or from the engine's device. `context` is for one
    /// that the program has made itself.
    explicit Runner(VEngine const& engine, VMemory* memory = nullptr, Owned<VContext> context = nullptr)
        : mEngine(&engine), mContext(std::move(context)), mInputCount(inputCountOf(engine)),
          mPlace(engine.device()->traits().isHost ? Place::kHost : Place::kDevice),
          mAlignment(engine.device()->traits().alignment) {
        if (!mContext) {
            Checked checked;
            mContext.reset(checked(engine.createContext(true, checked)));
        }
        for (size_t binding = 0; binding < engine.bindingCount(); ++binding) {
            mSlots.emplace_back(new Slot(*this, binding, memory));
        }
    }
    /// It keeps the engine alive.
    explicit Runner(std::shared_ptr<VEngine const> engine, VMemory* memory = nullptr) : Runner(*engine, memory) {
        mSharedEngine = std::move(engine);
    }
    Runner(Runner&&) = default;
    Runner& operator=(Runner&&) = delete;

    /// One inference, waited for. `inputs` are only used during the call; the others must have been set.
    Arrays run(std::map<std::string, TensorView> const& inputs) {
        struct Lent {
            std::vector<Slot*> slots;
            ~Lent() {
                for (Slot* const slot : slots) {
                    slot->isGiven = false;
                }
            }
        } lent;
        for (auto const& input : inputs) {
            lent.slots.push_back(&inputSlot(input.first));
            setInput(input.first, input.second);
        }
        enqueue();
        return outputs();
    }

    /// Each inference from now on reads `tensor`: where it lies, if that is the engine's place() and aligned, or else
    /// through a copy. An input whose values decide shapes must be in host memory.
    void setInput(BindingKey input, TensorView const& tensor) {
        Slot& slot = inputSlot(input);
        check(slot, tensor);
        give(slot, tensor);
    }
    /// Copies `tensor` into the runner's own memory now, for each inference from now on.
    void copyInput(BindingKey input, TensorView const& tensor) {
        Slot& slot = inputSlot(input);
        check(slot, tensor);
        slot.isGiven = false;
        give(slot, slot.info->isShapeInput ? keepValues(slot, tensor) : stage(slot, tensor));
    }

    /// For the inputs as they are set. A length that depends on data is -1; see outputView().
    Lengths outputShape(BindingKey output) {
        size_t const binding = output.findIn(*mEngine, false);
        inferShapes();
        return mSlots[binding]->inferred;
    }
    /// Each inference from now on writes the output into `tensor`. That has the output's shape, or a single axis that
    /// is long enough for all its elements.
    void setOutput(BindingKey output, TensorView const& tensor) {
        Slot& slot = outputSlot(output);
        check(slot, tensor);
        resetOutput(output);
        slot.given = tensor;
        slot.isGiven = true;
    }
    /// Each inference from now on asks `allocator` for memory in the engine's place(), once it knows the shape.
    void setOutput(BindingKey output, VOutputAllocator& allocator) {
        resetOutput(output);
        outputSlot(output).allocator = &allocator;
    }
    /// The output goes to the runner's own memory, as at first.
    void resetOutput(BindingKey output) {
        Slot& slot = outputSlot(output);
        slot.isGiven = false;
        slot.allocator = nullptr;
    }

    /// Takes a cudaStream_t on CUDA, in place of the runner's own stream. Work that it has queued on another stream
    /// uses the same memory, and so is waited for.
    void useStream(void* stream) {
        if (mIsBusy && stream != queue().stream()) {
            synchronize();
        }
        Checked checked;
        checked(queue().useStream(stream, checked));
    }

    /// Queues one inference, under the profile that fits the inputs best. With all tensors on the device, it does not
    /// wait. The outputs are ready for later work on the stream, and for the host after synchronize().
    void enqueue() {
        mHasResult = false;
        inferShapes();
        mIsBusy = true;
        for (size_t binding = 0; binding < mSlots.size(); ++binding) {
            binding < mInputCount ? bindInput(binding) : bindOutput(binding);
        }
        Checked checked;
        bool const isQueued = mContext->enqueue(queue().stream(), checked);
        for (size_t binding = mInputCount; !isQueued && binding < mSlots.size(); ++binding) {
            mSlots[binding]->failure(false); // The cause, where the context only saw memory withheld.
        }
        checked(isQueued);
        for (size_t binding = mInputCount; binding < mSlots.size(); ++binding) {
            Slot const& slot = *mSlots[binding];
            if (slot.isGiven && slot.result.data() != slot.given.data()) {
                copy(slot.given.data(), slot.given.place(), slot.result);
            }
        }
        mHasResult = true;
    }

    void synchronize() {
        Checked checked;
        bool const isDone = queue().synchronize(checked);
        mHasResult = mHasResult && isDone;
        checked(isDone);
        mIsBusy = false;
        for (auto const& slot : mSlots) {
            slot->own.freeOutgrown();
        }
    }

    /// Where the last inference put an output, in the engine's place(). It holds until the next, whose input it may be.
    TensorView outputView(BindingKey output) const {
        Slot const& slot = outputSlot(output);
        if (!mHasResult) {
            fail("output '", slot.info->name, "' has no value, as no inference has run or the last one failed");
        }
        return slot.result;
    }
    /// Queues a copy of an output of the last inference. `target` is as for setOutput().
    void copyOutput(BindingKey output, TensorView const& target) {
        TensorView const result = outputView(output);
        Slot const& slot = outputSlot(output);
        check(slot, target);
        slot.checkRoom(target, result.shape());
        copy(target.data(), target.place(), result);
    }
    /// Waits for the last inference, and gives a copy in host memory.
    Array output(BindingKey output) {
        Array array = download(output);
        synchronize();
        return array;
    }
    Arrays outputs() {
        Arrays arrays;
        for (size_t binding = mInputCount; binding < mSlots.size(); ++binding) {
            arrays[mSlots[binding]->info->name] = download(binding);
        }
        synchronize();
        return arrays;
    }

    /// The memory that the engine computes in.
    Place place() const { return mPlace; }
    /// That of the last inference or outputShape().
    size_t profile() const { return mProfile; }
    VEngine const& engine() const { return *mEngine; }
    /// For profiling and timing. The runner sets its profile, shapes and addresses.
    VContext& context() const { return *mContext; }

private:
    /// One input or output.
    struct Slot final : VOutputAllocator {
        Slot(Runner const& runner, size_t binding, VMemory* memory)
            : info(runner.mEngine->binding(binding, 0)), queue(runner.queue()), place(runner.mPlace),
              alignment(std::max(runner.mAlignment, sizeOf(info->type))), own(*runner.mEngine->device(), memory) {}

        bool isUsableInPlace() const {
            return isGiven && given.place() == place && reinterpret_cast<uintptr_t>(given.data()) % alignment == 0;
        }
        bool updates(Slot const& input) const {
            return info->updatedInput != nullptr && std::strcmp(info->updatedInput, input.info->name) == 0 &&
                   input.given.data() == (isGiven ? given.data() : own.data());
        }
        /// What the input's range is about.
        Span<int64_t> numbers() const {
            return info->isShapeInput ? Span<int64_t>(values) : Span<int64_t>(given.shape());
        }
        void checkRoom(TensorView const& target, Lengths const& shape) const {
            bool const isRoom = target.shape().size() == 1 && byteCount(shape, sizeOf(info->type)) <= target.bytes();
            if (!isRoom && target.shape() != shape) {
                fail("output '", info->name, "' has the shape ", shape, ", but the tensor for it has ", target.shape());
            }
        }
        void* placeOutput(size_t binding, Lengths const& shape) {
            if (isGiven) {
                checkRoom(given, shape);
            }
            size_t const bytes = byteCount(shape, sizeOf(info->type));
            void* const address = allocator != nullptr ? allocator->allocate(binding, shape, bytes)
                                  : isUsableInPlace()  ? given.data()
                                                       : own.reserve(bytes, queue);
            if (address == nullptr && bytes > 0) {
                fail("output '", info->name, "' got no memory from its allocator");
            }
            result = TensorView(info->type, address, shape, place);
            return address;
        }
        void* allocate(size_t binding, Span<int64_t> shape, size_t /*bytes*/) noexcept override {
            return guard(failure, [&] { return placeOutput(binding, shape); });
        }

        BindingInfo const* info;
        VQueue& queue;
        Place place;
        size_t alignment;
        DeviceBuffer own;
        TensorView given;
        bool isGiven = false;
        /// Of a shape input: its elements as numbers, and aligned in their own type.
        Ints values;
        std::vector<char> valueBytes;
        /// Of an output.
        Lengths inferred;
        TensorView result;
        VOutputAllocator* allocator = nullptr;
        Checked failure;
    };

    VQueue& queue() const { return *mContext->queue(); }
    Slot& inputSlot(BindingKey key) const { return *mSlots[key.findIn(*mEngine, true)]; }
    Slot& outputSlot(BindingKey key) const { return *mSlots[key.findIn(*mEngine, false)]; }

    void check(Slot const& slot, TensorView const& tensor) const {
        BindingInfo const& info = *slot.info;
        char const* const side = info.isInput ? "input '" : "output '";
        if (tensor.type() != info.type) {
            fail(side, info.name, "' is ", info.type, ", but the tensor for it holds ", tensor.type());
        }
        if (tensor.place() == Place::kDevice && (mPlace == Place::kHost || info.isShapeInput)) {
            fail(side, info.name, "' must be in host memory, as ",
                 info.isShapeInput ? "its values decide shapes" : "the engine runs on the host");
        }
        if (!info.isInput && !tensor.isWritable()) {
            fail("the tensor for output '", info.name, "' is constant");
        }
    }

    void give(Slot& slot, TensorView const& tensor) {
        mIsInferred = mIsInferred && tensor.shape() == slot.given.shape();
        slot.given = tensor;
        slot.isGiven = true;
    }

    void copy(void* to, Place place, TensorView const& from) {
        Direction const direction = from.place() != mPlace ? Direction::kToDevice
                                    : place != mPlace      ? Direction::kToHost
                                                           : Direction::kWithinDevice;
        mIsBusy = true;
        Checked checked;
        checked(from.bytes() == 0 || to == from.data() ||
                queue().copy(to, from.data(), from.bytes(), direction, checked));
    }

    TensorView stage(Slot& input, TensorView const& tensor) {
        void* const block = input.own.reserve(tensor.bytes(), queue());
        copy(block, mPlace, tensor);
        return {tensor.type(), block, tensor.shape(), mPlace};
    }

    static TensorView keepValues(Slot& input, TensorView const& tensor) {
        auto const* const first = static_cast<char const*>(tensor.data());
        if (first != input.valueBytes.data()) {
            input.valueBytes.assign(first, first + tensor.bytes());
        }
        return {tensor.type(), input.valueBytes.data(), tensor.shape()};
    }

    Array download(BindingKey output) {
        TensorView const result = outputView(output);
        Array array = Array::zeros(result.type(), result.shape().toInts());
        copy(array.bytes.data(), Place::kHost, result);
        return array;
    }

    /// The first input that `profile` does not take, or the number of inputs.
    size_t firstMisfit(size_t profile) const {
        for (size_t binding = 0; binding < mInputCount; ++binding) {
            BindingInfo const& input = *mEngine->binding(binding, profile);
            if (!isWithin(mSlots[binding]->numbers(), input.min, input.max)) {
                return binding;
            }
        }
        return mInputCount;
    }

    [[noreturn]] void refuseInputs() const {
        std::string reasons;
        for (size_t profile = 0; profile < mEngine->profileCount(); ++profile) {
            size_t const binding = firstMisfit(profile);
            BindingInfo const& input = *mEngine->binding(binding, profile);
            reasons += text(profile == 0 ? "" : "; in the next profile, ", "input '", input.name, "' has the ",
                            input.isShapeInput ? "values " : "shape ", mSlots[binding]->numbers(),
                            ", but the engine takes ", rangeText(input.min, input.max));
        }
        fail(reasons);
    }

    /// Of those that take the inputs, the one that was tuned nearest to them.
    size_t chooseProfile() const {
        size_t const count = mEngine->profileCount();
        size_t best = count;
        double least = INFINITY;
        for (size_t profile = 0; profile < count; ++profile) {
            double distance = firstMisfit(profile) == mInputCount ? 0 : INFINITY;
            for (size_t binding = 0; count > 1 && distance < least && binding < mInputCount; ++binding) {
                distance += distanceFromOptimum(mSlots[binding]->numbers(), *mEngine->binding(binding, profile));
            }
            if (distance < least) {
                least = distance;
                best = profile;
            }
        }
        if (best == count) {
            refuseInputs();
        }
        return best;
    }

    /// They may have changed without a call.
    void readValues(Slot& input) {
        TensorView const kept = keepValues(input, input.given);
        input.values.resize(kept.bytes() / sizeOf(kept.type()));
        for (size_t index = 0; index < input.values.size(); ++index) {
            input.values[index] = loadElement<int64_t>(kept.data(), kept.type(), static_cast<int64_t>(index));
        }
        mIsInferred = false;
    }

    void inferShapes() {
        for (size_t binding = 0; binding < mInputCount; ++binding) {
            Slot& input = *mSlots[binding];
            if (!input.isGiven) {
                fail("input '", input.info->name, "' has no tensor yet");
            }
            if (input.info->isShapeInput) {
                readValues(input);
            }
        }
        if (mIsInferred) {
            return;
        }
        Checked checked;
        size_t const profile = chooseProfile();
        checked(profile == mProfile || mContext->setProfile(profile, checked));
        mProfile = profile;
        for (size_t binding = 0; binding < mInputCount; ++binding) {
            Slot& input = *mSlots[binding];
            checked(mContext->setInputShape(binding, input.given.shape(), checked));
            checked(!input.info->isShapeInput || mContext->setAddress(binding, input.valueBytes.data(), checked));
        }
        checked(mContext->inferShapes(checked));
        for (size_t binding = mInputCount; binding < mSlots.size(); ++binding) {
            mSlots[binding]->info = mEngine->binding(binding, profile);
            mSlots[binding]->inferred = mContext->shape(binding);
        }
        mIsInferred = true;
    }

    /// The runner's own memory for an output may move before the inference. Any other overlap is the context's concern.
    bool isEarlierResult(Slot const& input) const {
        TensorView const& tensor = input.given;
        for (size_t binding = mInputCount; binding < mSlots.size(); ++binding) {
            Slot const& output = *mSlots[binding];
            uintptr_t const offset =
                reinterpret_cast<uintptr_t>(tensor.data()) - reinterpret_cast<uintptr_t>(output.own.data());
            if (offset < output.own.capacity() && !output.updates(input)) {
                return true;
            }
        }
        return false;
    }

    void bindInput(size_t binding) {
        Slot& input = *mSlots[binding];
        if (!input.info->isShapeInput) {
            bool const isInPlace = input.isUsableInPlace() && !isEarlierResult(input);
            Checked checked;
            checked(
                mContext->setAddress(binding, (isInPlace ? input.given : stage(input, input.given)).data(), checked));
        }
    }

    void bindOutput(size_t binding) {
        Slot& output = *mSlots[binding];
        for (size_t earlier = mInputCount; output.isGiven && earlier < binding; ++earlier) {
            Slot const& other = *mSlots[earlier];
            // A model may list an output twice.
            if (other.isGiven && other.given.overlaps(output.given) &&
                std::strcmp(other.info->name, output.info->name) != 0) {
                fail("the tensors for the outputs '", other.info->name, "' and '", output.info->name, "' overlap");
            }
        }
        mContext->setOutputAllocator(binding, output.info->dependsOnData ? &output : nullptr);
        if (!output.info->dependsOnData) {
            Checked checked;
            checked(mContext->setAddress(binding, output.placeOutput(binding, output.inferred), checked));
        }
    }

    std::shared_ptr<VEngine const> mSharedEngine;
    VEngine const* mEngine;
    /// They go after the context, which may wait for work that uses them.
    std::vector<std::unique_ptr<Slot>> mSlots;
    Owned<VContext> mContext;
    size_t mInputCount;
    Place mPlace;
    size_t mAlignment;
    size_t mProfile = 0;
    bool mIsInferred = false;
    bool mIsBusy = false;
    bool mHasResult = false;
};

} // namespace kiln
