#pragma once

#include <kiln/ops/recurrent.h>

namespace kiln::layers {

/// The outputs of a recurrent node, by a loop whose body is one step.
Values asLoop(Node node, Graph const& graph);

} // namespace kiln::layers
