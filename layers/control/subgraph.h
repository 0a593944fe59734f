// What branches and loops share: checking a subgraph, and passing its results on.
#pragma once

#include <kiln/sdk/layer.h>
#include <kiln/sdk/subgraph.h>

namespace kiln::layers {

using Tensors = std::vector<Tensor>;

Values outputsOf(VGraph const& graph);
Values inputsFrom(Node node, size_t first);
/// In type and rank.
void expectAlike(Value value, Value model, char const* role);
/// Checks that `graph` takes `arguments` after its first `skipped` inputs. Symbolic lengths are checked by each call.
void checkArguments(VGraph const* graph, size_t skipped, Values const& arguments, char const* role);

/// Gives the node's symbols the lengths that the results have, and copies those to its outputs.
void deliver(Node node, Run run, Tensors const& results);

} // namespace kiln::layers
