#pragma once

#include <kiln/sdk/environment.h>

namespace kiln::cpu {

/// The setting `threads`; without it, the cores that this process may use.
int threadCount(Environment const& settings);

} // namespace kiln::cpu
