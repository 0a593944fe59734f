#include "core/api/common/reporter.h"

#include <NvUtils.h>
#include <kiln/sdk/run.h>

#include <algorithm>
#include <cstring>

using namespace kiln;
using namespace kiln::api;

namespace {

Ints permutationOf(int32_t const* order, int32_t count) {
    if (order == nullptr || count < 0) {
        fail("the order is null, or its count is negative");
    }
    Ints const axes(order, order + count);
    if (!std::ranges::is_permutation(axes, axisOrder(Layout::kLinear, axes.size()))) {
        fail(axes, " is no permutation");
    }
    return axes;
}

/// Writes `from` transposed, which it may overlap. `lengths` are those of `from`.
void transpose(void const* from, void* to, Type type, Ints const& lengths, Ints const& order) {
    if (from == nullptr || to == nullptr || std::ranges::any_of(lengths, [](int64_t length) { return length < 0; })) {
        fail("a buffer is null, or a length of ", lengths, " is negative");
    }
    TensorShape const source = linearShape(type, lengths);
    std::string const copy(static_cast<char const*>(from), bytesOf(source));
    size_t const size = sizeOf(type);
    for (int64_t index = 0, count = volume(source); index < count; ++index) {
        int64_t offset = 0;
        int64_t rest = index;
        for (size_t axis = lengths.size(); axis-- > 0; rest /= lengths[order[axis]]) {
            offset += rest % lengths[order[axis]] * source.strides[order[axis]];
        }
        std::memcpy(static_cast<char*>(to) + index * size, copy.data() + offset * size, size);
    }
}

} // namespace

bool nvinfer1::utils::reshapeWeights(Weights const& input, int32_t const* shape, int32_t const* order, void* output,
                                     int32_t nbDims) noexcept {
    return Reporter().succeeds([&] {
        Ints const axes = permutationOf(order, nbDims);
        if (shape == nullptr || volume(toShape(Ints(shape, shape + nbDims))) != input.count) {
            fail("the shape is null, or does not have the weights' ", input.count, " elements");
        }
        transpose(input.values, output, toType(input.type), {shape, shape + nbDims}, axes);
    });
}

bool nvinfer1::utils::reorderSubBuffers(void* data, int32_t const* order, int32_t count, int32_t bytes) noexcept {
    return Reporter().succeeds([&] {
        Ints const places = permutationOf(order, count);
        if (data == nullptr || bytes < 0) {
            fail("the buffer is null, or the size is negative");
        }
        auto const size = static_cast<size_t>(bytes);
        std::string const copy(static_cast<char const*>(data), places.size() * size);
        for (size_t chunk = 0; chunk < places.size(); ++chunk) {
            std::memcpy(static_cast<char*>(data) + places[chunk] * size, copy.data() + chunk * size, size);
        }
    });
}

bool nvinfer1::utils::transposeSubBuffers(void* data, DataType type, int32_t count, int32_t height,
                                          int32_t width) noexcept {
    return Reporter().succeeds([&] { transpose(data, data, toType(type), {count, height, width}, {0, 2, 1}); });
}
