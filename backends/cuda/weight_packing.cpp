#include "backends/cuda/weight_packing.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

constexpr int kChunkBytes = 16;
constexpr size_t kFewBytes = size_t{256} * 1024;

/// The column that the tensor cores are to see at `place`.
int64_t columnAt(int64_t place, int run) {
    int64_t const withinBand = place % (4 * run);
    return place - withinBand + withinBand % 8 / 2 * run + withinBand / 8 * 2 + withinBand % 2;
}

/// As in tensor_core.cuh.
int swizzled(int row, int chunk, int rowBytes) {
    return row * rowBytes + ((chunk ^ row / (128 / rowBytes)) & (rowBytes / kChunkBytes - 1)) * kChunkBytes;
}

/// `fetch(index)` gives a packed element. Writing a chunk of each column in turn keeps both sides in the cache.
template <typename Fetch>
std::vector<char> pack(WeightMatrix const& matrix, Packing const& packing, int run, Fetch const& fetch) {
    using Element = decltype(fetch(0));
    constexpr int kChunk = kChunkBytes / sizeof(Element);
    int const stepChunks = packing.stepBytes / kChunkBytes;
    int64_t const chunks = std::ssize(packing.depth) / kChunk;
    int64_t const tiles = ceilDiv(matrix.columns, packing.tileColumns).value;
    std::vector<char> packed(tiles * packing.tileColumns * chunks * kChunkBytes);
    Ints columns(tiles * packing.tileColumns);
    for (int64_t place = 0; place < std::ssize(columns); ++place) {
        columns[place] = columnAt(place, run);
    }
    // Packing is most of the time that a plan takes to load.
#pragma omp parallel for collapse(2) if (packed.size() > kFewBytes)
    for (int64_t tile = 0; tile < tiles; ++tile) {
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
            auto const withinStep = static_cast<int>(chunk % stepChunks);
            char* const step = &packed[(tile * chunks + chunk - withinStep) * packing.tileColumns * kChunkBytes];
            for (int place = 0; place < packing.tileColumns; ++place) {
                int64_t const column = columns[tile * packing.tileColumns + place];
                Element elements[kChunk] = {};
                for (int index = 0; index < kChunk && column < matrix.columns; ++index) {
                    if (int64_t const depth = packing.depth[chunk * kChunk + index]; depth >= 0) {
                        elements[index] = fetch(column * matrix.columnStride + depth * matrix.depthStride);
                    }
                }
                std::memcpy(step + swizzled(place, withinStep, packing.stepBytes), elements, kChunkBytes);
            }
        }
    }
    return packed;
}

template <typename Element>
auto copyOf(Value weights) {
    return [data = weights.data<Element>()](int64_t index) { return data[index]; };
}

/// Like any FP32 value that is kept in 16 bits, a finite weight stays finite.
template <typename Narrow>
auto narrowed(Value weights, float largest) {
    return [data = weights.data<float>(), largest](int64_t index) {
        float const weight = data[index];
        return Narrow(std::abs(weight) > largest && !std::isinf(weight) ? std::copysign(largest, weight) : weight);
    };
}

} // namespace

std::vector<char> packWeights(WeightMatrix const& matrix, Type type, Packing const& packing, int run) {
    if (type == matrix.value.type()) {
        return sizeOf(type) == 1 ? pack(matrix, packing, run, copyOf<uint8_t>(matrix.value))
                                 : pack(matrix, packing, run, copyOf<uint16_t>(matrix.value));
    }
    return type == Type::kFloat16 ? pack(matrix, packing, run, narrowed<Float16>(matrix.value, 65504))
                                  : pack(matrix, packing, run, narrowed<BFloat16>(matrix.value, 0x1.fep127F));
}

} // namespace kiln::cuda
