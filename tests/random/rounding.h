// FP16's rounding, put into FP32 graphs. It needs no device that has FP16.
#pragma once

#include "tools/conformance/runner.h"

namespace kiln::test {

/// Gives `host` the op that the next two need.
void installRounding(Host const& host);

/// Makes each use of a float32 tensor round it to FP16 anew at every run, up or down by lot, and the nearer way more
/// often. What FP16 holds exactly stays, so decisions that rest on such numbers do too.
void roundByLot(Graph const& graph);

/// Adds a last rewrite, after which engines of `host` keep their tensors as a device with FP16 would.
void emulateFloat16(Host const& host);

} // namespace kiln::test
