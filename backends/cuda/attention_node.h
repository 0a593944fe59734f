// What the tactics for attention share: which nodes they take, and what kernels/cuda/attention_rows.cuh reads.
#pragma once

#include "backends/cuda/tactic.h"

#include <optional>

namespace kiln::cuda {

constexpr size_t kAttentionMask = 3;

/// A node's sizes in shared memory, where a row is whole panels of 128 bytes.
struct HeadSizes {
    /// The values' columns are padded to a multiple of `columnMultiple`.
    HeadSizes(Task const& task, Type type, int columnMultiple);

    int64_t headColumns;
    int64_t valueColumns;
    int64_t headRowBytes;
    /// Also of the results, which pass through in at least 16 bits.
    int64_t valueRowBytes;
};

/// Empty for a node that no kernel takes.
std::optional<Proposal> proposeAttention(Task const& task);

/// Whether rows of input 0, 1 or 2 can be fetched 16 bytes at a time.
bool hasAlignedRows(Operand const& operand);
/// The mask's coordinates: batch, head, query and key.
Space scoreSpace(Task const& task);
/// a.mask(), kMaskRows, kCausal and the sizes of scoreSpace().
void addMask(Generator& generator);
/// That and everything else but the tiling.
void addAttention(Generator& generator, HeadSizes const& sizes);

} // namespace kiln::cuda
