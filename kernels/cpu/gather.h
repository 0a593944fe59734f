// Gathers whole slices of a row-major tensor [outer, length, slice], one copy each. Memory bandwidth bounds it.
#pragma once

#include <kiln/abi/base.h>

#include <optional>

namespace kiln::cpu {

struct GatherShape {
    int64_t outer;
    int64_t length;
    int64_t sliceBytes;
    int64_t indexCount;
    Type indexType;
};

/// The first index that is out of range.
std::optional<int64_t> strayIndex(GatherShape const& shape, void const* indices);

/// A negative index counts from the end; one that is still out of range gives zeros.
void gatherSlices(GatherShape const& shape, void const* input, void const* indices, void* output, int threads);

} // namespace kiln::cpu
