// Ops that change an image x [N, C, spatial...] by statistics over all of its pixels. C is a constant.
#pragma once

#include <kiln/ops/schema.h>

#include <kiln/sdk/program.h>

namespace kiln {
namespace ops {

/// (x, epilogue operands...) -> as Normalize, over each of `groups` runs of channels with all their pixels.
struct GroupNormalize {
    int64_t groups = 1;
    double epsilon = 0;
    Program epilogue;
    KILN_SCHEMA("groupNormalize", KILN_FIELD(groups), KILN_FIELD(epsilon), KILN_FIELD(epilogue))
};

/// (x, v [H, C, 1...], w [C, H, 1...], operands of `squeeze`..., of `gate`..., of `epilogue`...) -> x's shape.
/// Squeeze and excitation: the means of x over its pixels go through a Conv by v with the epilogue `squeeze`, and then
/// one by w with the epilogue `gate`. Input 0 of `epilogue` is x, and input 1 that gate.
struct Excite {
    Program squeeze;
    Program gate;
    Program epilogue;
    KILN_SCHEMA("excite", KILN_FIELD(squeeze), KILN_FIELD(gate), KILN_FIELD(epilogue))

    static size_t firstSqueezeOperand() { return 3; }
    size_t firstGateOperand() const { return firstSqueezeOperand() + operandsOf(squeeze); }
    size_t firstEpilogueOperand() const { return firstGateOperand() + operandsOf(gate); }

private:
    static size_t operandsOf(Program const& program) { return std::max<size_t>(inputCount(program), 1) - 1; }
};

} // namespace ops
} // namespace kiln
