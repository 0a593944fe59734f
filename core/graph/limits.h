// Bounds far above real use. They turn a hostile or damaged model into a quick refusal.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::core {

constexpr size_t kMaxNodes = size_t{1} << 22;
constexpr int kMaxSubgraphDepth = 64;
constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
/// What evaluating one node at build time may add to the size of its inputs.
constexpr size_t kMaxFoldedGrowth = size_t{1} << 29;

} // namespace kiln::core
