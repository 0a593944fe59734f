#include "tools/driver/runner.h"

#include "tools/driver/inputs.h"

#include <algorithm>

namespace kiln::driver {
namespace {

bool isWithin(Ints const& numbers, BindingInfo const& input) {
    return std::ranges::equal(input.min, numbers, std::less_equal()) &&
           std::ranges::equal(numbers, input.max, std::less_equal());
}

/// Why `array` is outside the input's range; empty when it is inside.
std::string misfit(BindingInfo const& input, Array const& array) {
    Ints const numbers = input.isShapeInput ? forInput(input.name, array, input.type).integers() : array.shape;
    if (isWithin(numbers, input)) {
        return "";
    }
    return text("input '", input.name, "' has the ", input.isShapeInput ? "values " : "shape ", numbers,
                ", but the engine takes ", input.min,
                std::ranges::equal(input.min, input.max) ? "" : text(" to ", input.max));
}

} // namespace

/// The memory of one binding. It grows, and never shrinks.
class Runner::Buffer final : public VOutputAllocator {
public:
    explicit Buffer(VDevice& device) : mDevice(device) {}
    Buffer(Buffer const&) = delete;
    Buffer& operator=(Buffer const&) = delete;
    ~Buffer() { release(); }

    void* block() const { return mBlock; }
    void* reserve(size_t bytes) {
        if (mBlock == nullptr || bytes > mCapacity) {
            release();
            mCapacity = std::max<size_t>(bytes, 1);
            Checked checked;
            mBlock = checked(mDevice.allocate(mCapacity, checked));
        }
        return mBlock;
    }
    void* allocate(size_t /*binding*/, Span<int64_t> /*shape*/, size_t bytes) noexcept override {
        Checked reportedByContext;
        return guard(reportedByContext, [&] { return reserve(bytes); });
    }

    /// A shape input stays here, on the host.
    Array hostCopy;

private:
    void release() {
        if (mBlock != nullptr) {
            mDevice.free(std::exchange(mBlock, nullptr));
        }
    }

    VDevice& mDevice;
    void* mBlock = nullptr;
    size_t mCapacity = 0;
};

Runner::Runner(VEngine const& engine) : mEngine(engine) {
    Checked checked;
    mContext.reset(checked(engine.createContext(true, checked)));
    for (size_t index = 0; index < engine.bindingCount(); ++index) {
        mBuffers.push_back(std::make_unique<Buffer>(*engine.device()));
    }
}

Runner::~Runner() = default;

size_t Runner::findProfile(Arrays const& inputs) const {
    size_t const inputCount = inputsOf(mEngine).size();
    Strings reasons;
    for (size_t profile = 0; profile < mEngine.profileCount(); ++profile) {
        std::string reason;
        for (size_t index = 0; index < inputCount && reason.empty(); ++index) {
            BindingInfo const& input = *mEngine.binding(index, profile);
            reason = misfit(input, inputs.at(input.name));
        }
        if (reason.empty()) {
            return profile;
        }
        reasons.push_back(std::move(reason));
    }
    fail(join(reasons, "; in the next profile, "));
}

void Runner::setInputs(Arrays const& inputs) {
    InputSpecs const specs = inputsOf(mEngine);
    requireInputs(specs, inputs);
    mProfile = findProfile(inputs);
    Checked checked;
    checked(mContext->setProfile(mProfile, checked));
    for (size_t index = 0; index < specs.size(); ++index) {
        Buffer& buffer = *mBuffers[index];
        Array array = forInput(specs[index].name, inputs.at(specs[index].name), specs[index].type);
        checked(mContext->setInputShape(index, array.shape, checked));
        void* address = nullptr;
        if (mEngine.binding(index, mProfile)->isShapeInput) {
            buffer.hostCopy = std::move(array);
            address = buffer.hostCopy.bytes.data();
        } else {
            address = buffer.reserve(array.bytes.size());
            copy(address, array.bytes.data(), array.bytes.size(), Direction::kToDevice);
        }
        checked(mContext->setAddress(index, address, checked));
    }
    checked(mContext->inferShapes(checked));
    for (size_t index = specs.size(); index < mBuffers.size(); ++index) {
        BindingInfo const& output = *mEngine.binding(index, mProfile);
        mContext->setOutputAllocator(index, output.dependsOnData ? mBuffers[index].get() : nullptr);
        if (!output.dependsOnData) {
            void* const address = mBuffers[index]->reserve(byteCount(shapeOf(index), sizeOf(output.type)));
            checked(mContext->setAddress(index, address, checked));
        }
    }
}

void Runner::enqueue() {
    Checked checked;
    checked(mContext->enqueue(mContext->queue()->stream(), checked));
}

void Runner::synchronize() {
    Checked checked;
    checked(mContext->queue()->synchronize(checked));
}

Arrays Runner::outputs() {
    Arrays arrays;
    for (size_t index = 0; index < mBuffers.size(); ++index) {
        BindingInfo const& output = *mEngine.binding(index, 0);
        if (!output.isInput) {
            Array& array = arrays[output.name] = Array::zeros(output.type, shapeOf(index));
            copy(array.bytes.data(), mBuffers[index]->block(), array.bytes.size(), Direction::kToHost);
        }
    }
    synchronize();
    return arrays;
}

Ints Runner::shapeOf(size_t binding) const {
    Span<int64_t> const shape = mContext->shape(binding);
    return {shape.begin(), shape.end()};
}

void Runner::copy(void* to, void const* from, size_t bytes, Direction direction) {
    Checked checked;
    checked(bytes == 0 || mContext->queue()->copy(to, from, bytes, direction, checked));
}

Arrays infer(VEngine const& engine, Arrays const& inputs) {
    Runner runner(engine);
    runner.setInputs(inputs);
    runner.enqueue();
    return runner.outputs();
}

} // namespace kiln::driver
