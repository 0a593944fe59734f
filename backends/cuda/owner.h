// Ownership of an object of CUDA or of one of its libraries.
#pragma once

#include <memory>

namespace kiln::cuda {

template <auto kDestroy>
struct Destroyer {
    void operator()(auto* object) const noexcept { kDestroy(object); }
};

template <typename Handle, auto kDestroy>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

} // namespace kiln::cuda
