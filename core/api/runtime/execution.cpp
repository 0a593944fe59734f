#include "core/api/runtime/execution.h"

#include <kiln/abi/events.h>
#include <kiln/sdk/binding.h>
#include <kiln/sdk/device_buffer.h>

#include <algorithm>

namespace kiln::api {

void* Execution::Slot::allocate(size_t /*binding*/, Span<int64_t> shape, size_t bytes) noexcept {
    Checked tooLarge;
    return guard(tooLarge, [&] {
        Dims const dims = toDims(engine.shownLengths(tensor, shape));
        // Even an empty output gets an address.
#ifdef KILN_TENSORRT_10
        void* const block = allocator->reallocateOutputAsync(tensor.name.c_str(), address, std::max<size_t>(bytes, 1),
                                                             kDeviceAlignment, stream);
#else
        void* const block =
            allocator->reallocateOutput(tensor.name.c_str(), address, std::max<size_t>(bytes, 1), kDeviceAlignment);
#endif
        allocator->notifyShape(tensor.name.c_str(), dims);
        return block;
    });
}

Execution::Execution(EnginePtr loaded, bool withMemory) : mEngine(std::move(loaded)), mHasOwnMemory(withMemory) {
    for (IOTensor const& tensor : mEngine->tensors()) {
        mSlots.emplace_back(*mEngine, tensor);
    }
    for (IOTensor const& tensor : mEngine->debugTensors()) {
        mDebugOutputs.emplace_back(*mEngine, tensor);
    }
    setProfile(0);
}

VContext& Execution::core() {
    if (mCore && mGeneration == mEngine->generation()) {
        return *mCore;
    }
    Checked checked;
    mCore.reset();
    mCore.reset(checked(mEngine->core().createContext(mHasOwnMemory, checked)));
    mGeneration = mEngine->generation();
    mIsInferred = false;
    checked(mCore->setProfile(mProfile, checked));
    mTimes.clear();
    setTiming(mTiming);
    if (mMemory != nullptr) {
        mCore->setMemory(mMemory);
    }
    for (DebugOutput& output : mDebugOutputs) {
        mCore->setOutputAllocator(output.tensor.binding, &output);
    }
    for (Slot& each : mSlots) {
        pushLengths(each);
        setAddress(each, each.address);
        if (each.allocator != nullptr) {
            setAllocator(each, each.allocator);
        }
    }
    return *mCore;
}

Execution::Slot& Execution::slot(int32_t binding) {
    auto const [index, profile] = mEngine->locate(binding);
    if (profile != mProfile) {
        fail("binding ", binding, " belongs to profile ", profile, ", but the context uses profile ", mProfile);
    }
    return mSlots[index];
}

void Execution::setProfile(int32_t profile) {
    Checked checked;
    checked(core().setProfile(checkedIndex(profile, mEngine->profileCount(), "profile"), checked));
    mProfile = static_cast<size_t>(profile);
    mIsInferred = false;
    for (Slot& each : mSlots) {
        Ints const& lengths = each.tensor.profiles[mProfile].lengths;
        each.lengths.reset();
        if (each.tensor.isInput && std::ranges::count(lengths, -1) == 0) {
            each.lengths = lengths;
        }
        pushLengths(each);
    }
}

void Execution::setMemory(void* block) {
    if (reinterpret_cast<uintptr_t>(block) % kDeviceAlignment != 0 ||
        (block == nullptr && mEngine->core().memoryBytes() > 0)) {
        fail("the memory must be a block of getDeviceMemorySize() bytes, at a multiple of ", kDeviceAlignment);
    }
    core().setMemory(mMemory = block);
    mMemoryBytes = mEngine->core().memoryBytes();
}

void Execution::pushLengths(Slot const& input) {
    if (input.lengths) {
        Ints shape = *input.lengths;
        shape.insert(shape.begin(), mEngine->batchAxes(), input.tensor.isBroadcast ? 1 : mBatch);
        Checked checked;
        checked(core().setInputShape(input.tensor.binding, boundLengths(input.tensor, shape), checked));
        mIsInferred = false;
    }
}

void Execution::setLengths(Slot& input, Ints const& lengths) {
    if (!input.tensor.isInput) {
        fail("'", input.tensor.name, "' is an output, so its shape cannot be set");
    }
    auto const& [min, opt, max] = input.tensor.profiles[mProfile].range;
    if (!isWithin(lengths, min, max)) {
        fail("input '", input.tensor.name, "' was given ", lengths, ", but profile ", mProfile, " allows ",
             rangeText(min, max));
    }
    if (input.lengths != lengths) {
        if (input.tensor.halvedAxis >= 0) {
            // An odd length must not take the place of the last good one.
            boundLengths(input.tensor, lengths);
        }
        input.lengths = lengths;
        pushLengths(input);
    }
}

void Execution::setBatch(int32_t batch) {
    if (batch < 1 || batch > mEngine->notes().maxBatchSize) {
        fail("the batch size is ", batch, ", but the engine was built for 1 to ", mEngine->notes().maxBatchSize);
    }
    if (std::exchange(mBatch, batch) != batch) {
        for (Slot const& each : mSlots) {
            pushLengths(each);
        }
    }
}

void Execution::setAddress(Slot& slot, void* address) {
    if (slot.tensor.isBound && !slot.tensor.isStaged) {
        Checked checked;
        checked(core().setAddress(slot.tensor.binding, address, checked));
    }
    slot.address = address;
}

void Execution::setShapeValues(Slot& input, int32_t const* values) {
    if (!input.tensor.isShapeInput) {
        fail("'", input.tensor.name, "' is no shape input");
    }
    auto const& [min, opt, max] = input.tensor.profiles[mProfile].shapeValues;
    if (values == nullptr && !min.empty()) {
        fail("the values are null");
    }
    Span<int32_t> const given(values, min.size());
    if (!std::ranges::equal(min, given, std::less_equal()) || !std::ranges::equal(given, max, std::less_equal())) {
        fail("input '", input.tensor.name, "' was given the values ", given, ", but profile ", mProfile, " allows ",
             min, " to ", max);
    }
    input.shapeValues.resize(std::max<size_t>(given.size(), 1));
    for (size_t index = 0; index < given.size(); ++index) {
        storeElement(input.shapeValues.data(), input.tensor.type, static_cast<int64_t>(index), int64_t{given[index]});
    }
    setAddress(input, input.shapeValues.data());
}

void Execution::setAllocator(Slot& output, IOutputAllocator* allocator) {
    if (output.tensor.isInput || !output.tensor.isBound) {
        fail("'", output.tensor.name, "' is no output in device memory");
    }
    core().setOutputAllocator(output.tensor.binding, allocator != nullptr ? &output : nullptr);
    output.allocator = allocator;
}

bool Execution::isOpen(Slot const& slot) {
    return slot.tensor.isInput && (!slot.lengths || (slot.tensor.isShapeInput && slot.address == nullptr));
}

void Execution::inferShapes() {
    Checked checked;
    checked(core().inferShapes(checked));
    // A shape input may change without a call.
    mIsInferred = std::ranges::none_of(mSlots, [](Slot const& each) { return each.tensor.isShapeInput; });
    for (Slot const& each : mSlots) {
        if (!each.tensor.isBound && each.address != nullptr) {
            readShapeValues(each, each.address, each.tensor.type);
        }
    }
}

Ints Execution::lengthsOf(Slot const& slot) {
    Ints const& declared = slot.tensor.profiles[mProfile].lengths;
    if (slot.tensor.isInput || !slot.tensor.isBound || std::ranges::any_of(mSlots, isOpen)) {
        return slot.lengths.value_or(declared);
    }
    VContext& context = core();
    if (!mIsInferred) {
        inferShapes();
    }
    return mEngine->shownLengths(slot.tensor, context.shape(slot.tensor.binding));
}

void Execution::readShapeValues(Slot const& slot, void* values, Type type) {
    if (!slot.tensor.isShape() || values == nullptr || isOpen(slot)) {
        fail("'", slot.tensor.name, "' is no shape tensor, has no values yet, or the place for them is null");
    }
    Ints found;
    while (slot.tensor.isShapeInput && found.size() < slot.tensor.profiles[0].shapeValues[0].size()) {
        found.push_back(loadElement<int64_t>(slot.address, slot.tensor.type, std::ssize(found)));
    }
    for (size_t const binding : slot.tensor.elementBindings) {
        Span<int64_t> const parts = core().shape(binding);
        if (parts[1] < 0) {
            fail("the shape output '", slot.tensor.name, "' depends on data, so mark it as a plain output");
        }
        found.push_back(parts[1] - parts[2]);
    }
    if (type == Type::kInt64) {
        std::ranges::copy(found, static_cast<int64_t*>(values));
    } else {
        std::ranges::copy(toInt32s(found), static_cast<int32_t*>(values));
    }
}

int64_t Execution::maxBytesOf(Slot const& output) {
    if (output.tensor.isInput || std::ranges::any_of(mSlots, isOpen)) {
        fail("'", output.tensor.name, "' is no output, or an input has no shape yet");
    }
    Shape shape = toShape(lengthsOf(output));
    if (output.tensor.isBound) {
        BindingInfo const& info = *mEngine->core().binding(output.tensor.binding, mProfile);
        shape = toShape(core().shape(output.tensor.binding));
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            bool const isOpenEnded = axis < mEngine->batchAxes() || (info.dependsOnData && info.shape[axis] < 0);
            shape[axis] = isOpenEnded ? info.max[axis] : shape[axis];
        }
    }
    return toInt(volume(shape) * static_cast<int64_t>(sizeOf(output.tensor.type)));
}

void Execution::stage(Slot& input) {
    Checked checked;
    if (!input.staging) {
        size_t bytes = 1;
        for (size_t profile = 0; profile < mEngine->profileCount(); ++profile) {
            bytes = std::max(bytes, bytesOf(linearShape(input.tensor.type,
                                                        mEngine->core().binding(input.tensor.binding, profile)->max)));
        }
        // At its largest, so that its address never changes under a graph that the program has captured.
        auto const buffer = std::make_shared<DeviceBuffer>(*mEngine->core().device(), mEngine->memory());
        input.staging = {buffer, buffer->reserve(bytes, *core().queue())};
    }
    if (input.address == nullptr || !input.lengths) {
        fail("input '", input.tensor.name, "' has no address or no shape yet");
    }
    size_t const bytes = bytesOf(linearShape(input.tensor.type, core().shape(input.tensor.binding)));
    checked(core().queue()->copy(input.staging.get(), input.address, bytes, Direction::kToDevice, checked));
    checked(core().setAddress(input.tensor.binding, input.staging.get(), checked));
}

void Execution::enqueue(void* stream, void* inputConsumed, bool waits) {
    if (!mEngine->notes().missing.empty()) {
        fail("the engine comes from a stripped plan, so it needs a refit before it runs");
    }
    if (mMemory != nullptr && mEngine->core().memoryBytes() > mMemoryBytes) {
        fail("since its refit the engine needs ", mEngine->core().memoryBytes(), " bytes instead of ", mMemoryBytes,
             "; call setDeviceMemory again");
    }
    Checked checked;
    VQueue& queue = *core().queue();
    mTimes.clear();
    for (Slot& each : mSlots) {
        each.stream = static_cast<cudaStream_t>(stream);
        if (each.tensor.isStaged) {
            checked(queue.useStream(stream, checked));
            stage(each);
        } else if (!each.tensor.isBound && each.address != nullptr) {
            inferShapes();
        }
    }
    VLateTimes* const late = mTiming == Timing::kLate ? lateTimes() : nullptr;
    if (late != nullptr) {
        late->begin();
    }
    bool const isEnqueued = mCore->enqueue(stream, checked);
    if (late != nullptr) {
        late->end();
    }
    checked(isEnqueued);
    mIsInferred = std::ranges::none_of(mSlots, [](Slot const& each) { return each.tensor.isShapeInput; });
    // A device without events has finished by now, or is waited for.
    auto* const events = inputConsumed != nullptr ? static_cast<VEvents*>(queue.queryInterface(kEventsId, 1)) : nullptr;
    if (events != nullptr) {
        checked(events->record(inputConsumed, checked));
    }
    if (waits || (inputConsumed != nullptr && events == nullptr)) {
        checked(queue.synchronize(checked));
    }
}

void Execution::setTiming(Timing timing) {
    mTiming = timing;
    core().setProfiler(timing != Timing::kNone ? this : nullptr);
}

VLateTimes* Execution::lateTimes() { return static_cast<VLateTimes*>(mCore->queue()->queryInterface(kLateTimesId, 1)); }

Execution::Times Execution::times() {
    Times times = mTimes;
    size_t index = 0;
    Checked checked;
    for (auto& [step, milliseconds] : times) {
        if (milliseconds < 0) {
            milliseconds = static_cast<float>(checked(lateTimes()->milliseconds(index++, checked)));
        }
    }
    return times;
}

void Execution::record(char const* step, double milliseconds) noexcept {
    mTimes.emplace_back(step, static_cast<float>(milliseconds));
}

} // namespace kiln::api
