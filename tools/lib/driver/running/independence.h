// Finds out whether requests may share a batch: whether a model computes each row from that row alone.
#pragma once

#include <kiln/abi/host.h>

namespace kiln::driver {

/// The most rows that the first profile takes, or 1 unless all tensors have rows.
int64_t mostRows(VEngine const& engine);

/// 1 unless the first axis of every tensor is a batch whose rows proved independent. It is a test, and no proof.
/// It tries a batch of as many rows as it returns, which are at most `wanted`.
int64_t largestSharedBatch(VEngine const& engine, int64_t wanted);

} // namespace kiln::driver
