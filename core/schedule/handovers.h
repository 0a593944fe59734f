// Finds the work that a run can spare where the program gives an input and an output the same memory.
#pragma once

#include "core/schedule/step_list.h"

namespace kiln::core {

/// There is one for each copy of an input to the start of an output, as in a concat, and one for each kResumeOp that is
/// followed by steps in place. The buffers of those steps become parts of their output, so call this before planArenas.
void findHandovers(Schedule& schedule, StepList const& steps, Span<NodeImpl*> nodes);

} // namespace kiln::core
