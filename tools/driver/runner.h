// Runs an engine on arrays in host memory, or on the caller's own tensors.
#pragma once

#include "tools/driver/array.h"

#include <kiln/sdk/host.h>

namespace kiln::driver {

/// A dense, row-major tensor of its binding's type, in the caller's memory.
struct TensorView {
    Span<int64_t> shape;
    void* data = nullptr;
    /// In the memory that the engine computes in. It is then used where it lies, if it is aligned.
    bool isOnDevice = false;
};

/// A context with memory for every binding. The engine must outlive it.
class Runner {
public:
    explicit Runner(VEngine const& engine);
    Runner(Runner const&) = delete;
    Runner& operator=(Runner const&) = delete;
    ~Runner();

    /// Copies them to the device, under the first profile that takes their shapes. Outputs get the runner's memory.
    void setInputs(Arrays const& inputs);
    /// One inference, on the runner's own stream unless the context's queue was given another. It does not wait.
    void enqueue();
    void synchronize();
    /// Those of the last inference.
    Arrays outputs();

    /// One for each input, in binding order; a shape input must be in host memory. Bind the outputs next.
    void bindInputs(Span<TensorView> inputs);
    /// `address` is device memory of the output's shape, or null for the runner's own.
    void bindOutput(size_t binding, void* address);
    /// Copies an output out of the runner's own memory.
    void readOutput(size_t binding, TensorView const& target);
    /// Copies an input of the shape that is bound into the runner's own memory.
    void writeInput(size_t binding, TensorView const& source);
    Ints shapeOf(size_t binding) const;
    bool isAligned(TensorView const& tensor) const;

    VEngine const& engine() const { return mEngine; }
    VContext& context() const { return *mContext; }
    size_t profile() const { return mProfile; }

private:
    class Buffer;

    size_t findProfile(Span<TensorView> inputs) const;
    size_t bytesOf(size_t binding, Span<int64_t> shape) const;
    void copy(void* to, void const* from, size_t bytes, Direction direction);

    VEngine const& mEngine;
    std::vector<std::unique_ptr<Buffer>> mBuffers;
    Owned<VContext> mContext;
    size_t mProfile = 0;
};

/// One inference, from inputs to outputs.
Arrays infer(VEngine const& engine, Arrays const& inputs);

} // namespace kiln::driver
