// Finding plugin files and loading them.
#pragma once

#include "core/loader/catalog.h"
#include "core/loader/environment.h"

namespace kiln::core {

/// Absolute paths, in the order of search. A folder that the settings name must exist.
std::vector<std::string> pluginFolders(EnvironmentImpl const& environment);

/// Adds every shared object of the folder to the catalog, or notes there why it was skipped.
void loadPluginsIn(std::string const& folder, Catalog& catalog, EnvironmentImpl const& environment);

/// Opens a plugin without registering it.
Options optionsInFile(std::string const& path);

} // namespace kiln::core
