// The text of a wgmma instruction, which depends on the number of its sums.
#pragma once

#include <kiln/sdk/tactic.h>

namespace kiln::cuda {

enum class LeftOperand { kInPanel, kInRegisters };

/// A product of 64 rows that is 32 bytes deep.
struct Wgmma {
    Type element;
    int columns;
    LeftOperand left = LeftOperand::kInPanel;
    /// The right panel's rows run along the depth, and not along the columns. For 16-bit floats alone.
    bool isRightTransposed = false;
    /// Else the sums are typed as int, whatever they hold.
    bool hasFloatSums = false;
    bool isLeftTransposed = false;

    /// The function name(sums, left, right, adds), which starts it.
    std::string source(char const* name) const;
};

} // namespace kiln::cuda
