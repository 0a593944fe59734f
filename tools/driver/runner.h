// Runs an engine on arrays in host memory.
#pragma once

#include "tools/driver/array.h"

#include <kiln/sdk/host.h>

namespace kiln::driver {

/// A context with memory for every binding. The engine must outlive it.
class Runner {
public:
    explicit Runner(VEngine const& engine);
    Runner(Runner const&) = delete;
    Runner& operator=(Runner const&) = delete;
    ~Runner();

    /// Copies them to the device, under the first profile that takes their shapes.
    void setInputs(Arrays const& inputs);
    /// One inference, on the runner's own stream. It does not wait.
    void enqueue();
    void synchronize();
    /// Those of the last inference.
    Arrays outputs();

    VEngine const& engine() const { return mEngine; }
    VContext& context() const { return *mContext; }
    size_t profile() const { return mProfile; }

private:
    class Buffer;

    size_t findProfile(Arrays const& inputs) const;
    Ints shapeOf(size_t binding) const;
    void copy(void* to, void const* from, size_t bytes, Direction direction);

    VEngine const& mEngine;
    std::vector<std::unique_ptr<Buffer>> mBuffers;
    Owned<VContext> mContext;
    size_t mProfile = 0;
};

/// One inference, from inputs to outputs.
Arrays infer(VEngine const& engine, Arrays const& inputs);

} // namespace kiln::driver
