// A norm and the product after it, so that the normalised rows need not pass through memory.
#pragma once

#include <kiln/ops/embedding.h>

namespace kiln {
namespace ops {

/// (the norm's inputs..., w, operands...) -> (the norm's outputs..., the product).
/// The product is a MatMul of the norm's output 0, with its normalised axes as one, by weights [K, N]. Output 0 is
/// always there, so that it keeps its name, but a tactic need not write it if nothing reads it.
struct NormedMatMul : GatherNormalize {
    Program productEpilogue;
    /// The product's axes before its last, among which the rows are shared out. Empty for the norm's own.
    Shape rowAxes;
    KILN_SCHEMA("normedMatmul", GatherNormalize::fields(visit), KILN_FIELD(productEpilogue), KILN_FIELD(rowAxes))

    size_t weightsInput() const { return firstEpilogueOperand() + std::max<size_t>(inputCount(epilogue), 1) - 1; }
};

} // namespace ops
} // namespace kiln
