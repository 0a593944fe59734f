// One face for the ops that end in an epilogue: conv, deconv, matmul, their 8-bit forms and normalize.
#pragma once

#include "layers/rewrites/support/formula.h"

namespace kiln::rewrites {

/// The producer of `value`, when the one node that uses `value` could become part of its epilogue. Else null.
Node epilogueHost(Value value);

/// The inputs before the epilogue's operands.
Values ownInputs(Node host);

/// The identity, for an empty one.
Formula epilogueOf(Node host);

/// Adds a node like `host`, with other inputs and another epilogue.
Node withEpilogue(Graph const& graph, Node host, Values inputs, Formula const& epilogue);

/// The epilogue that adds `bias`, or the identity for a null one.
Formula biasEpilogue(Value bias, Type type);

/// True for a pointwise node that joins two computed tensors and feeds a norm. A norm's prologue does that for
/// nothing, while the epilogues of the vendor libraries would take another launch or another pass over memory.
bool isResidualOfNorm(Node pointwise);

} // namespace kiln::rewrites
