// The op by which an output carries on in the memory of an input.
#pragma once

#include <kiln/abi/resume.h>
#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (start, input) -> start; see kResumeOp.
struct Resume {
    KILN_EMPTY_SCHEMA(kResumeOp)
};

} // namespace ops
} // namespace kiln
