// The conformance suite, applied to what one plugin file registers.
#pragma once

#include <kiln/sdk/host.h>

#include <functional>

namespace kiln::test {

struct Finding {
    enum class Outcome { kPassed, kSkipped, kFailed };

    Outcome outcome;
    std::string subject;
    /// Why it was skipped, or what is wrong.
    std::string detail;
};

/// Fails when the plugin does not load. `settings` are those of the host that it is loaded into.
void checkPlugin(std::string const& path, Settings settings, std::function<void(Finding const&)> const& report);

} // namespace kiln::test
