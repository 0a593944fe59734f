// The rounding of narrow types, put into FP32 graphs. It needs no device that has them.
#pragma once

#include "tools/conformance/runner.h"

namespace kiln::test {

/// Gives `host` the ops that the others need.
void installRounding(Host const& host);

/// Makes each use of a float32 tensor round it to FP16 or BF16 anew at every run, up or down by lot, and the nearer way
/// more often. What the type holds exactly stays, so decisions that rest on such numbers do too.
void roundByLot(Graph const& graph, Type type);

/// Whether an 8-bit build may round its operands.
bool isProduct(Node node);

/// Likewise rounds the factors and results of products to int8 or float8, with the largest magnitude of all runs so far
/// as the range and their means for the bias. A run fails where there is no such range.
void roundProductsByLot(Graph const& graph, Type type);

/// Adds a last rewrite, after which engines of `host` keep their tensors as a device with FP16 or BF16 would.
void emulateStorage(Host const& host, Type type);

} // namespace kiln::test
