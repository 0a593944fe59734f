// What the tactics of linear and fusedLinear nodes share. All their kernels read the weights as they lie in the plan.
#pragma once

#include "backends/cuda/tactic.h"

#include <kiln/ops/fused_linear.h>

#include <optional>

namespace kiln::cuda {

struct LinearNode {
    /// What a kernel gets as a.x(), where the node has a norm: the input, or what normDispatch() leaves in the
    /// workspace.
    enum class Reads { kInput, kNormalized };

    explicit LinearNode(Task const& task);

    /// Of `tileRows` rows each, as kernels/cuda/linear_tile.cuh has them.
    int64_t tiles(int64_t tileRows) const;
    double flops() const;
    /// At the memory's peak, with one launch.
    double memoryMicroseconds(Task const& task) const;

    /// The formats, and the workspace. Empty for types, sizes and weights that tensor cores cannot take as they lie.
    std::optional<Proposal> proposeForTensorCores(Task const& task) const;
    /// In create(), the constants and tensors of every kernel.
    Generator describe(Task const& task, Reads reads) const;
    Dispatch normDispatch(Task const& task) const;
    /// Gives `kernel` an output that starts as the cache, where a run does not update that in place.
    KernelPtr afterCopyOfCache(Task const& task, KernelPtr kernel) const;

    ops::FusedLinear schema;
    WeightRows rows;
    Dim tokens;
    /// The rows of one matrix of weights.
    int64_t columns;
    /// The distance between the features that the rotary embedding turns together; without one, 0.
    int64_t halfHead;
    Dim normalizedBytes;
};

} // namespace kiln::cuda
