#include "kernels/cpu/top_bits.h"

#include <cstring>

namespace kiln::cpu {
namespace {

/// Calls visit(index) for each byte with a top bit. Most words have none.
template <typename Visit>
void forTopBits(uint8_t const* bytes, int64_t count, Visit const& visit) {
    constexpr int64_t kWord = sizeof(uint64_t);
    for (int64_t first = 0; first < count; first += kWord) {
        uint64_t word = ~uint64_t{0};
        if (first + kWord <= count) {
            std::memcpy(&word, bytes + first, kWord);
        }
        if ((word & 0x8080808080808080U) == 0) {
            continue;
        }
        for (int64_t index = first; index < std::min(first + kWord, count); ++index) {
            if (bytes[index] >= kTopBit) {
                visit(index);
            }
        }
    }
}

template <typename Addend>
void addMultiple(Addend const* addends, int64_t count, int16_t factor, int32_t* sums) {
#pragma omp simd
    for (int64_t index = 0; index < count; ++index) {
        sums[index] += factor * addends[index];
    }
}

} // namespace

int64_t countTopBits(uint8_t const* bytes, int64_t count) {
    // Counts within a byte keep the vectors narrow.
    constexpr int64_t kChunk = 240;
    int64_t total = 0;
    for (int64_t first = 0; first < count; first += kChunk) {
        int64_t const last = std::min(first + kChunk, count);
        uint8_t found = 0;
#pragma omp simd reduction(+ : found)
        for (int64_t index = first; index < last; ++index) {
            found += bytes[index] / kTopBit;
        }
        total += found;
    }
    return total;
}

void splitTopBits(uint8_t const* bytes, int64_t count, uint8_t* low, uint8_t* top, int threads) {
    parallelRanges(threads, count, 1, [=](Range part) {
        auto const extract = [part, from = bytes](uint8_t* to, auto bitsOf) {
#pragma omp simd
            for (int64_t index = part.first; index < part.last; ++index) {
                to[index] = bitsOf(from[index]);
            }
        };
        extract(low, [](uint8_t byte) { return byte % kTopBit; });
        if (top != nullptr) {
            extract(top, [](uint8_t byte) { return byte / kTopBit; });
        }
    });
}

void addTopBits(WindowShape const& shape, uint8_t const* input, int8_t const* weights, int16_t factor, int32_t* sums,
                int threads) {
    WindowAxis const& width = shape.axes.back();
    int64_t const inputs = shape.inputChannels;
    int64_t const outputs = shape.outputChannels;
    parallelRanges(threads, shape.outputLines(), width.output * shape.taps() * inputs, [&](Range lines) {
        for (int64_t line = lines.first; line < lines.last; ++line) {
            int64_t firstTap = 0;
            shape.forInputLines(shape.lineAt(line), [&](int64_t start) {
                for (int64_t column = 0; start != kNowhere && column < width.output; ++column) {
                    int32_t* const pixel = sums + (line * width.output + column) * outputs;
                    for (int64_t tap = 0; tap < width.taps; ++tap) {
                        int8_t const* const rows = weights + (firstTap + tap) * inputs * outputs;
                        if (int64_t const source = shape.source(width, column, tap); source != kNowhere) {
                            forTopBits(input + (start + source) * inputs, inputs, [&](int64_t channel) {
                                addMultiple(rows + channel * outputs, outputs, factor, pixel);
                            });
                        }
                    }
                }
                firstTap += width.taps;
            });
        }
    });
}

void addTopSums(int32_t const* topSums, int64_t count, int16_t factor, int32_t* sums, int threads) {
    parallelRanges(threads, count, 1,
                   [&](Range part) { addMultiple(topSums + part.first, part.size(), factor, sums + part.first); });
}

} // namespace kiln::cpu
