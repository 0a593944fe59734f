#include "kernels/cpu/resize.h"

#include "kernels/cpu/parallel.h"

namespace kiln::cpu {
namespace {

/// A weight of 0 must not turn an infinity into NaN.
float mix(float first, float second, float weight) {
    return weight == 0 ? first : first * (1 - weight) + second * weight;
}

void resizeLine(ResizeShape const& shape, float const* upper, float const* lower, float down, float* output) {
    int64_t const inner = shape.inner;
    for (Sample const sample : shape.width.samples) {
        int64_t const left = sample.first * inner;
        int64_t const right = sample.second * inner;
        if (down == 0 && sample.weight == 0) {
#pragma omp simd
            for (int64_t index = 0; index < inner; ++index) {
                output[index] = upper[left + index];
            }
        } else {
#pragma omp simd
            for (int64_t index = 0; index < inner; ++index) {
                output[index] = mix(mix(upper[left + index], upper[right + index], sample.weight),
                                    mix(lower[left + index], lower[right + index], sample.weight), down);
            }
        }
        output += inner;
    }
}

} // namespace

void resize(ResizeShape const& shape, float const* input, float* output, int threads) {
    int64_t const height = std::ssize(shape.height.samples);
    int64_t const inputLine = shape.width.input * shape.inner;
    int64_t const outputLine = std::ssize(shape.width.samples) * shape.inner;
    parallelRanges(threads, shape.outer * height, outputLine, [&](Range lines) {
        for (int64_t line = lines.first; line < lines.last; ++line) {
            Sample const sample = shape.height.samples[line % height];
            float const* const image = input + line / height * shape.height.input * inputLine;
            resizeLine(shape, image + sample.first * inputLine, image + sample.second * inputLine, sample.weight,
                       output + line * outputLine);
        }
    });
}

} // namespace kiln::cpu
