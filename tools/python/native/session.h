// Runs an engine on tensors that Python lends through DLPack.
#pragma once

#include <kiln/sdk/runner.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>

namespace kiln::python {

namespace nb = nanobind;

using Borrowed = nb::ndarray<nb::ro>;

/// A copy of the input `name`, which is dense and in host memory.
Array copyOf(Borrowed const& tensor, char const* name);

/// A tensor that was lent once for many calls. It does not keep the memory alive, so that a weight can be freed.
struct Held {
    explicit Held(Borrowed const& lent)
        : tensor(lent.data(), lent.ndim(), std::vector<size_t>(lent.shape_ptr(), lent.shape_ptr() + lent.ndim()).data(),
                 nb::handle(), nullptr, lent.dtype(), lent.device_type(), lent.device_id()) {}

    Borrowed tensor;
};

/// One context. It serves one call at a time.
class Session {
public:
    explicit Session(VEngine const& engine);

    /// `inputs` are dense or Held, and in binding order. `allocate(binding, shape)` gives the memory of an output.
    /// With a stream it only enqueues, unless an output is on the host; without one it waits.
    void run(nb::list const& inputs, nb::callable const& allocate, std::optional<uintptr_t> stream);

private:
    TensorView viewOf(Borrowed const& tensor, size_t binding) const;
    void setInput(size_t binding, Borrowed const& tensor);

    Runner mRunner;
    /// -1 unless the engine is on a CUDA device.
    int32_t mGpu = -1;
};

} // namespace kiln::python
