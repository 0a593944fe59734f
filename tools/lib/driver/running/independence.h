// Finds out whether requests may share a batch: whether a model computes each row from that row alone.
#pragma once

#include <kiln/abi/host.h>

namespace kiln::driver {

/// 1 unless the first axis of every tensor is a batch whose rows proved independent. It is a test, and no proof.
/// It tries a batch of as many rows as it returns: at most `wanted`, or for 0 the plan's limit, or 64 if it has none.
int64_t largestSharedBatch(VEngine const& engine, int64_t wanted);

} // namespace kiln::driver
