// State: an output that may take the memory of an input, which a run then updates in place.
#pragma once

namespace kiln {

/// (next, input) -> next. `input` is an input of the graph, and the result must be an output. The build fails unless
/// the program may give both one address: one step makes `next` from `input` in place, and no later one reads `input`.
constexpr char const* kStateOp = "state";

} // namespace kiln
