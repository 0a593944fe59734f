// Pointwise work that some data must not reach.
#pragma once

#include <kiln/ops/pointwise.h>

namespace kiln {
namespace ops {

/// (inputs...) -> as Pointwise. With `checked`, the run fails with `fault` unless `condition`, a program of the same
/// inputs that gives bool, holds at every element of the output. It is fused with nothing, so the error names its node.
struct CheckedPointwise {
    Program program;
    Program condition;
    std::string fault;
    bool checked = false;
    KILN_SCHEMA("checkedPointwise", KILN_FIELD(program), KILN_FIELD(condition), KILN_FIELD(fault), KILN_FIELD(checked))
};

} // namespace ops
} // namespace kiln
