#include "backends/cuda/weight_packing.h"

#include <kiln/sdk/shared_weights.h>

#include <algorithm>

namespace kiln::cuda {
namespace {

constexpr int kChunkBytes = 16;
constexpr size_t kFewBytes = size_t{256} * 1024;
/// A kernel's last tile may reach this many columns past the end. It never stores what comes of them.
constexpr int64_t kOverhang = 256;
/// So many are packed side by side.
constexpr int64_t kBandColumns = 128;

/// The column that the tensor cores are to see at `place`.
int64_t columnAt(int64_t place, int run) {
    int64_t const withinBand = place % (4 * run);
    return place - withinBand + withinBand % 8 / 2 * run + withinBand / 8 * 2 + withinBand % 2;
}

/// As in tensor_core.cuh.
int64_t swizzled(int64_t row, int chunk, int rowBytes) {
    return row * rowBytes + ((chunk ^ row / (128 / rowBytes)) & (rowBytes / kChunkBytes - 1)) * kChunkBytes;
}

/// `fetch(index, panel)` gives a packed element. Writing a chunk of each column in turn keeps both sides in the cache.
template <typename Fetch>
std::vector<char> pack(PackedWeights const& weights, Fetch const& fetch) {
    using Element = decltype(fetch(0, 0));
    constexpr int kChunk = kChunkBytes / sizeof(Element);
    WeightMatrix const& matrix = weights.matrix;
    Packing const& packing = weights.packing;
    int const stepChunks = packing.stepBytes / kChunkBytes;
    int64_t const chunks = std::ssize(packing.depth) / kChunk * weights.panels;
    int64_t const width = weights.tileColumns();
    int64_t const padded = weights.groupColumns();
    int64_t const real = matrix.columns / matrix.groups;
    Ints columns(ceilDiv(matrix.groups * padded, width).value * width);
    std::vector<char> packed(columns.size() * chunks * kChunkBytes + kOverhang * packing.stepBytes);
    for (int64_t place = 0; place < std::ssize(columns); ++place) {
        int64_t const withinGroup = columnAt(place % padded, weights.run);
        columns[place] = withinGroup < real ? place / padded * real + withinGroup : matrix.columns;
    }
    int64_t const bands = ceilDiv(std::ssize(columns), kBandColumns).value;
    // Packing is most of the time that a plan takes to load.
#pragma omp parallel for collapse(2) if (packed.size() > kFewBytes)
    for (int64_t band = 0; band < bands; ++band) {
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
            auto const withinStep = static_cast<int>(chunk % stepChunks);
            auto const panel = static_cast<int>(chunk / stepChunks % weights.panels);
            int64_t const first = (chunk / stepChunks / weights.panels * stepChunks + withinStep) * kChunk;
            int64_t const end = std::min((band + 1) * kBandColumns, std::ssize(columns));
            int64_t tile = band * kBandColumns / width;
            for (int64_t place = band * kBandColumns; place < end; ++place) {
                tile += place == (tile + 1) * width ? 1 : 0;
                int64_t const column = columns[place];
                Element elements[kChunk] = {};
                for (int index = 0; index < kChunk && column < matrix.columns; ++index) {
                    if (int64_t const depth = packing.depth[first + index]; depth >= 0) {
                        elements[index] = fetch(column * matrix.columnStride + depth * matrix.depthStride, panel);
                    }
                }
                char* const step = &packed[(tile * chunks + chunk - withinStep) * width * kChunkBytes];
                std::memcpy(step + swizzled(place - tile * width, withinStep, packing.stepBytes), elements,
                            kChunkBytes);
            }
        }
    }
    return packed;
}

template <typename Element>
auto copyOf(Value weights) {
    return [data = weights.data<Element>()](int64_t index, int /*panel*/) { return data[index]; };
}

constexpr float kLargestBFloat16 = 0x1.fep127F;

/// Like any FP32 value that is kept in 16 bits, a finite weight stays finite.
template <typename Narrow>
Narrow narrow(float weight, float largest) {
    return Narrow(std::abs(weight) > largest && !std::isinf(weight) ? std::copysign(largest, weight) : weight);
}

template <typename Narrow>
auto narrowed(Value weights, float largest) {
    return [data = weights.data<float>(), largest](int64_t index, int /*panel*/) {
        return narrow<Narrow>(data[index], largest);
    };
}

/// The weights' side of splitOperand() in corrected.cuh.
uint32_t splitWeight(float weight, int panel) {
    auto const bits = bitCast<uint32_t>(std::isnan(weight) ? NAN : weight);
    uint32_t const rounded = (std::abs(weight) < 0x1.ffep127F ? bits + 0x1000 : bits) & 0xffffe000U;
    if (panel == 0 || !std::isfinite(weight)) {
        return panel == 0 ? rounded : 0;
    }
    uint32_t const rest = BFloat16(weight - bitCast<float>(rounded)).bits;
    return rest << 16U | narrow<BFloat16>(weight, kLargestBFloat16).bits;
}

std::vector<char> bytesOf(PackedWeights const& weights) {
    Value const value = weights.matrix.value;
    if (weights.type == Type::kFloat32) {
        return pack(weights,
                    [data = value.data<float>()](int64_t index, int panel) { return splitWeight(data[index], panel); });
    }
    if (weights.type == value.type()) {
        return sizeOf(weights.type) == 1 ? pack(weights, copyOf<uint8_t>(value))
                                         : pack(weights, copyOf<uint16_t>(value));
    }
    return weights.type == Type::kFloat16 ? pack(weights, narrowed<Float16>(value, 65504))
                                          : pack(weights, narrowed<BFloat16>(value, kLargestBFloat16));
}

} // namespace

Packing packingForHeldRows(int64_t depth, int elementBytes, int stepBytes) {
    Packing packing{"pair", 0, stepBytes};
    for (int64_t place = 0; place < ceilDiv(depth * elementBytes, stepBytes).value * stepBytes; place += elementBytes) {
        int64_t const byte = place / 64 * 64 + place % 16 / 4 * 16 + place % 64 / 16 * 4 + place % 4;
        packing.depth.push_back(byte < depth * elementBytes ? byte / elementBytes : -1);
    }
    return packing;
}

std::string PackedWeights::form() const {
    return text("cuda.", packing.name, " ", type, Ints{matrix.columnStride, tileColumns(), packing.stepBytes, run},
                panels > 1 ? " corrected" : "", matrix.groups > 1 ? text(" groups", matrix.groups) : "");
}

int64_t PackedWeights::groupColumns() const {
    int64_t const band = 4 * int64_t{run};
    return ceilDiv(matrix.columns / matrix.groups, band).value * band;
}

int64_t PackedWeights::tileColumns() const {
    return packing.tileColumns > 0 ? packing.tileColumns : matrix.groups * groupColumns();
}

std::shared_ptr<void> PackedWeights::operator()(Site site) const {
    return shareWeights(site, matrix.value, form(), [&] {
        std::vector<char> const bytes = bytesOf(*this);
        return site.upload(bytes.data(), bytes.size());
    });
}

} // namespace kiln::cuda
