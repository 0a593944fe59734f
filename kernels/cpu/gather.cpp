#include "kernels/cpu/gather.h"

#include "kernels/cpu/parallel.h"

#include <kiln/sdk/half.h>

namespace kiln::cpu {

std::optional<int64_t> strayIndex(GatherShape const& shape, void const* indices) {
    for (int64_t at = 0; at < shape.indexCount; ++at) {
        auto const index = loadElement<int64_t>(indices, shape.indexType, at);
        if (index < -shape.length || index >= shape.length) {
            return index;
        }
    }
    return std::nullopt;
}

void gatherSlices(GatherShape const& shape, void const* input, void const* indices, void* output, int threads) {
    parallelRanges(
        threads, shape.outer * shape.indexCount, divideUp(shape.sliceBytes, sizeof(float)), [&](Range slices) {
            for (int64_t slice = slices.first; slice < slices.last; ++slice) {
                auto const given = loadElement<int64_t>(indices, shape.indexType, slice % shape.indexCount);
                int64_t const index = given < 0 ? given + shape.length : given;
                char* const to = static_cast<char*>(output) + slice * shape.sliceBytes;
                if (index < 0 || index >= shape.length) {
                    std::memset(to, 0, shape.sliceBytes);
                } else {
                    int64_t const source = slice / shape.indexCount * shape.length + index;
                    std::memcpy(to, static_cast<char const*>(input) + source * shape.sliceBytes, shape.sliceBytes);
                }
            }
        });
}

} // namespace kiln::cpu
