#pragma once

namespace kiln::core {

/// Ends the work of this thread if its program asks for that. What it throws is no Error, so it passes the code that
/// recovers from a failed tactic. Where a plugin's boundary turns it into one, the next call throws again.
void throwIfCancelled();

} // namespace kiln::core
