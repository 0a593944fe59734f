// Runs an engine on tensors that Python lends through DLPack.
#pragma once

#include "tools/driver/runner.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

namespace kiln::python {

namespace nb = nanobind;

using Borrowed = nb::ndarray<nb::ro>;

/// A copy of the input `name`, which is dense and in host memory.
driver::Array copyOf(Borrowed const& tensor, char const* name);

/// One context. It serves one call at a time.
class Session {
public:
    explicit Session(VEngine const& engine);

    /// `inputs` are dense and in binding order. `allocate(binding, shape)` gives the memory of an output.
    /// With a stream it only enqueues; without one it waits.
    void run(std::vector<Borrowed> const& inputs, nb::callable const& allocate, std::optional<uintptr_t> stream);

private:
    driver::TensorView viewOf(Borrowed const& tensor, size_t binding) const;
    void bindInputs(std::vector<Borrowed> const& inputs);
    Borrowed makeOutput(nb::callable const& allocate, size_t binding) const;

    VEngine const& mEngine;
    driver::Runner mRunner;
    bool mIsHost;
    /// -1 unless the engine is on a CUDA device.
    int32_t mGpu = -1;
};

} // namespace kiln::python
