// Rearranging weights in host memory. Each function gives false, and changes nothing, for bad arguments.
#pragma once

#include "NvInfer.h"

namespace nvinfer1 {
namespace utils {

/// Transposes `input`, whose dimensions are `shape`: axis i of `output` is axis order[i] of the input.
TENSORRTAPI bool reshapeWeights(Weights const& input, int32_t const* shape, int32_t const* order, void* output,
                                int32_t nbDims) noexcept;
/// Of `count` chunks of `bytes` each, chunk i moves to position order[i].
TENSORRTAPI bool reorderSubBuffers(void* data, int32_t const* order, int32_t count, int32_t bytes) noexcept;
/// Transposes each of `count` row-major matrices in place.
TENSORRTAPI bool transposeSubBuffers(void* data, DataType type, int32_t count, int32_t height, int32_t width) noexcept;

} // namespace utils
} // namespace nvinfer1
