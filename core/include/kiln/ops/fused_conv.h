// A convolution with the work around it, so that a large tensor need not pass through memory.
#pragma once

#include <kiln/ops/window.h>

namespace kiln {
namespace ops {

/// (x, w, epilogue operands..., prologue operands...) -> as Conv, or as the Pool after it.
struct FusedConv : Conv {
    /// Its result, which has the shape of x, is padded and convolved instead of x. Input 0 is x, and the operands are
    /// the same for all pixels of an image.
    Program prologue;
    /// Unless it is empty, a max pool comes last, each of whose windows holds a pixel. The epilogue must then keep the
    /// order of its input 0 and be the same for all pixels of an image, so that a tactic may pool first.
    Ints poolWindow;
    Ints poolStrides;
    Shape poolPadsBefore;
    Shape poolPadsAfter;
    bool poolRoundsUp = false;
    KILN_SCHEMA("fusedConv", Conv::fields(visit), KILN_FIELD(prologue), KILN_FIELD(poolWindow), KILN_FIELD(poolStrides),
                KILN_FIELD(poolPadsBefore), KILN_FIELD(poolPadsAfter), KILN_FIELD(poolRoundsUp))

    size_t firstPrologueOperand() const { return 1 + std::max<size_t>(inputCount(epilogue), 1); }
    Pool pool() const {
        return {Pooling::kMax,  poolWindow,    poolStrides, Ints(poolWindow.size(), 1),
                poolPadsBefore, poolPadsAfter, poolRoundsUp};
    }
};

} // namespace ops
} // namespace kiln
