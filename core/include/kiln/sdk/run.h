// Handles for kernels and references. See abi/run.h and abi/device.h for the contracts.
#pragma once

#include <kiln/abi/device.h>
#include <kiln/sdk/dim.h>
#include <kiln/sdk/type.h>

namespace kiln {

inline Ints dimsOf(TensorShape const& shape) { return {shape.dims, shape.dims + shape.rank}; }
inline Ints stridesOf(TensorShape const& shape) { return {shape.strides, shape.strides + shape.rank}; }

/// The product of the axes from `first` up to `last`.
inline int64_t volume(TensorShape const& shape, int64_t first = 0, int64_t last = kMaxRank) {
    int64_t product = 1;
    for (int64_t axis = first; axis < last && axis < shape.rank; ++axis) {
        product *= shape.dims[axis];
    }
    return product;
}

inline size_t bytesOf(TensorShape const& shape) { return static_cast<size_t>(volume(shape)) * sizeOf(shape.type); }

inline TensorShape linearShape(Type type, Span<int64_t> dims) {
    if (dims.size() > kMaxRank) {
        fail("a tensor has ", dims.size(), " axes; the limit is ", kMaxRank);
    }
    TensorShape shape{type, Layout::kLinear, static_cast<int32_t>(dims.size()), {}, {}};
    int64_t step = 1;
    for (size_t axis = dims.size(); axis-- > 0;) {
        shape.dims[axis] = dims[axis];
        shape.strides[axis] = dims[axis] == 1 ? 0 : step;
        step *= dims[axis];
    }
    return shape;
}

/// The strides that read `shape` as if it were broadcast to `rank` axes.
inline Ints broadcastStrides(TensorShape const& shape, int64_t rank) {
    Ints strides(static_cast<size_t>(rank - shape.rank), 0);
    strides.insert(strides.end(), shape.strides, shape.strides + shape.rank);
    return strides;
}

class Shapes {
public:
    explicit Shapes(VShapes const& shapes) : mShapes(&shapes) {}

    VShapes const& rawShapes() const { return *mShapes; }
    TensorShape const& input(size_t index = 0) const { return *mShapes->input(index); }
    TensorShape const& output(size_t index = 0) const { return *mShapes->output(index); }
    int64_t evaluate(Dim dim) const { return dim.isConstant() ? dim.value : mShapes->evaluate(dim); }
    Ints evaluate(Shape const& dims) const {
        Ints values;
        for (Dim const dim : dims) {
            values.push_back(evaluate(dim));
        }
        return values;
    }

private:
    VShapes const* mShapes;
};

struct BlockFreer {
    VMemory* memory;
    void operator()(void* block) const noexcept { memory->free(block); }
};

using DeviceBlock = std::unique_ptr<void, BlockFreer>;

inline DeviceBlock allocateBlock(VMemory& memory, size_t bytes) {
    Checked checked;
    return {checked(memory.allocate(bytes == 0 ? 1 : bytes, checked)), BlockFreer{&memory}};
}

class Site {
public:
    explicit Site(VSite& site) : mSite(&site) {}

    VSite& raw() const { return *mSite; }
    VQueue& queue() const { return *mSite->queue(); }
    DeviceBlock allocate(size_t bytes) const { return allocateBlock(*mSite->memory(), bytes); }
    void copy(void* to, void const* from, size_t bytes, Direction direction) const {
        Checked checked;
        checked(bytes == 0 || queue().copy(to, from, bytes, direction, checked));
    }
    DeviceBlock upload(void const* data, size_t bytes) const {
        DeviceBlock block = allocate(bytes);
        copy(block.get(), data, bytes, Direction::kToDevice);
        return block;
    }
    /// This context's own State for `key`, constructed on first use.
    template <typename State, typename... Arguments>
    State& state(char const* key, Arguments&&... arguments) const {
        if (mSite->attachment(key) == nullptr) {
            mSite->attach(key, new Holder<State>(std::forward<Arguments>(arguments)...));
        }
        return static_cast<Holder<State>*>(mSite->attachment(key))->held;
    }

private:
    VSite* mSite;
};

class Run : public Shapes {
public:
    explicit Run(VRun& run) : Shapes(run), mRun(&run) {}

    VRun& raw() const { return *mRun; }
    template <typename Element = void>
    Element const* in(size_t index = 0) const {
        return static_cast<Element const*>(mRun->inputData(index));
    }
    template <typename Element = void>
    Element* out(size_t index = 0) const {
        return static_cast<Element*>(mRun->outputData(index));
    }
    void* stream() const { return mRun->stream(); }
    Site site() const { return Site(*mRun->site()); }
    void* workspace(size_t bytes) const {
        Checked checked;
        return checked(mRun->workspace(bytes, checked));
    }
    void resolve(Dim symbol, int64_t value) const {
        Checked checked;
        checked(mRun->resolve(symbol, value, checked));
    }

private:
    VRun* mRun;
};

} // namespace kiln
