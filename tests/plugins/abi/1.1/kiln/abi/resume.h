// An output that may carry on in the memory of an input. Unlike a state, it may also outgrow that input.
#pragma once

namespace kiln {

/// (start, input) -> start, with the promise that `input` would do as well wherever it has the same shape. Steps then
/// make an output of `start` in place. Where the program gives that output the address of `input`, and the shapes
/// agree, they work on `input`, and `start` is never computed.
constexpr char const* kResumeOp = "resume";

} // namespace kiln
