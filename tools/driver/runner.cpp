#include "tools/driver/runner.h"

#include "tools/driver/inputs.h"

#include <algorithm>

namespace kiln::driver {
namespace {

bool isWithin(Ints const& numbers, BindingInfo const& input) {
    return std::ranges::equal(input.min, numbers, std::less_equal()) &&
           std::ranges::equal(numbers, input.max, std::less_equal());
}

Ints ownedCopy(Span<int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

/// Why `tensor` is outside the input's range; empty when it is inside.
std::string misfit(BindingInfo const& input, TensorView const& tensor) {
    Ints const shape = ownedCopy(tensor.shape);
    Ints const numbers = input.isShapeInput ? Array::copyOf(input.type, shape, tensor.data).integers() : shape;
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

size_t Runner::findProfile(Span<TensorView> inputs) const {
    Strings reasons;
    for (size_t profile = 0; profile < mEngine.profileCount(); ++profile) {
        std::string reason;
        for (size_t index = 0; index < inputs.size() && reason.empty(); ++index) {
            reason = misfit(*mEngine.binding(index, profile), inputs[index]);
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
    Arrays converted;
    std::vector<TensorView> views;
    for (InputSpec const& spec : specs) {
        Array& array = converted[spec.name] = forInput(spec.name, inputs.at(spec.name), spec.type);
        views.push_back({array.shape, array.bytes.data()});
    }
    bindInputs(views);
    for (size_t index = specs.size(); index < mBuffers.size(); ++index) {
        bindOutput(index, nullptr);
    }
}

void Runner::bindInputs(Span<TensorView> inputs) {
    mProfile = findProfile(inputs);
    Checked checked;
    checked(mContext->setProfile(mProfile, checked));
    for (size_t index = 0; index < inputs.size(); ++index) {
        TensorView const& input = inputs[index];
        checked(mContext->setInputShape(index, input.shape, checked));
        if (input.isOnDevice && isAligned(input) && !mEngine.binding(index, mProfile)->isShapeInput) {
            checked(mContext->setAddress(index, input.data, checked));
        } else {
            writeInput(index, input);
        }
    }
    checked(mContext->inferShapes(checked));
}

void Runner::writeInput(size_t binding, TensorView const& source) {
    Buffer& buffer = *mBuffers[binding];
    void* address = nullptr;
    if (BindingInfo const& input = *mEngine.binding(binding, mProfile); input.isShapeInput) {
        buffer.hostCopy = Array::copyOf(input.type, ownedCopy(source.shape), source.data);
        address = buffer.hostCopy.bytes.data();
    } else {
        size_t const bytes = bytesOf(binding, source.shape);
        address = buffer.reserve(bytes);
        copy(address, source.data, bytes, source.isOnDevice ? Direction::kWithinDevice : Direction::kToDevice);
    }
    Checked checked;
    checked(mContext->setAddress(binding, address, checked));
}

void Runner::bindOutput(size_t binding, void* address) {
    Buffer& buffer = *mBuffers[binding];
    bool const dependsOnData = mEngine.binding(binding, mProfile)->dependsOnData;
    mContext->setOutputAllocator(binding, dependsOnData ? &buffer : nullptr);
    if (!dependsOnData) {
        address = address != nullptr ? address : buffer.reserve(bytesOf(binding, mContext->shape(binding)));
        Checked checked;
        checked(mContext->setAddress(binding, address, checked));
    }
}

void Runner::readOutput(size_t binding, TensorView const& target) {
    copy(target.data, mBuffers[binding]->block(), bytesOf(binding, target.shape),
         target.isOnDevice ? Direction::kWithinDevice : Direction::kToHost);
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
            readOutput(index, {array.shape, array.bytes.data()});
        }
    }
    synchronize();
    return arrays;
}

Ints Runner::shapeOf(size_t binding) const { return ownedCopy(mContext->shape(binding)); }

bool Runner::isAligned(TensorView const& tensor) const {
    size_t const alignment = std::max<size_t>(mEngine.device()->traits().alignment, sizeof(int64_t));
    return reinterpret_cast<uintptr_t>(tensor.data) % alignment == 0;
}

size_t Runner::bytesOf(size_t binding, Span<int64_t> shape) const {
    return byteCount(ownedCopy(shape), sizeOf(mEngine.binding(binding, 0)->type));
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
