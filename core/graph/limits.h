// Bounds far above real use. They turn a hostile or damaged model into a quick refusal.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::core {

constexpr size_t kMaxNodes = 1'000'000;
constexpr int kMaxSubgraphDepth = 64;
constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;

/// A result that is this much larger than four times the node's inputs is left to the run.
constexpr size_t kMaxFoldedGrowth = size_t{16} << 20;
/// All the results of folding that are alive may take up this much, and so many times the given constants.
constexpr size_t kMaxFoldedBytes = size_t{256} << 20;
constexpr size_t kFoldedBytesPerGivenByte = 16;

} // namespace kiln::core
