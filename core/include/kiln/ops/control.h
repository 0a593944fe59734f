// Control flow. A subgraph sees nothing of its parent but symbols: what it captures is passed in.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (bool condition, captures...) -> the outputs of one branch. Both take all the captures, and agree in
/// their outputs' types and ranks. A length in which they differ is a symbol of the node.
struct If {
    VGraph* thenBranch = nullptr;
    VGraph* elseBranch = nullptr;
    KILN_SCHEMA("if", KILN_FIELD(thenBranch), KILN_FIELD(elseBranch))
};

/// (int64 limit, bool condition, carried..., captures...) -> (carried..., stacked...), the first two scalars.
/// The body is (int64 iteration, carried..., captures...) -> (bool condition, carried..., stacked...).
/// Stacked outputs get the iterations as a new first axis. Give the body a new symbol for each carried
/// length that changes; such lengths, and the iteration count unless it is known, are symbols of the node.
struct Loop {
    VGraph* body = nullptr;
    int64_t carried = 0;
    KILN_SCHEMA("loop", KILN_FIELD(body), KILN_FIELD(carried))
};

/// (x) -> x, with a symbol for each element. See VGraph::readElements.
struct Read {
    KILN_EMPTY_SCHEMA(kReadOp)
};

} // namespace ops
} // namespace kiln
