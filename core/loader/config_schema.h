// Which keys are valid, given the plugins at hand.
#pragma once

#include "core/loader/catalog.h"
#include "core/loader/environment.h"

namespace kiln::core {

/// The built-in keys, those of the catalog's plugins, and those of the plugins in the back ends' subfolders of
/// `folders` that are named like one of `tables`. `calibrator` is empty when none is named.
ConfigSchema schemaFor(std::vector<std::string> const& tables, std::string const& calibrator, Catalog const& catalog,
                       std::vector<std::string> const& folders);

/// For settings that come from a flag or a program, and so have passed no file's check.
void warnOfUnknownKeys(Settings const& given, Catalog const& catalog, std::vector<std::string> const& folders,
                       EnvironmentImpl const& environment);

} // namespace kiln::core
