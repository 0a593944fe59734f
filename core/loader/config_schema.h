#pragma once

#include "core/loader/catalog.h"

namespace kiln::core {

/// The built-in keys, and those of the plugins in the catalog and in the back ends' subfolders of `folders`.
ConfigSchema schemaFor(ConfigFile const& file, Catalog const& catalog, std::vector<std::string> const& folders);

} // namespace kiln::core
