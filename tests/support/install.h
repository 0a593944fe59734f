#pragma once

#include <kiln/abi/plugin.h>
#include <kiln/sdk/host.h>

namespace kiln::test {

/// Adds a plugin that is part of the test program.
inline void install(Host const& host, char const* name, bool (*registerAll)(VRegistrar&, VErrorSink&)) {
    Checked checked;
    checked(host.raw().install({sizeof(PluginDescriptor), kAbiMajor, kAbiMinor, name, registerAll}, checked));
}

} // namespace kiln::test
