// kiln.toml.
#pragma once

#include <kiln/sdk/host.h>

namespace kiln::core {

/// Paths in it count from the file's folder. Tables belong to plugins, which judge their own keys.
Settings readConfig(std::string const& path);

} // namespace kiln::core
