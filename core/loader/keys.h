// The names of settings.
#pragma once

#include <kiln/abi/manifest.h>

#include <map>
#include <set>
#include <string>

namespace kiln::core {

using Options = std::map<std::string, OptionKind>;

/// The keys that a file, a flag or a program may give.
struct ConfigSchema {
    Options options;
    /// Tables that may be there even if they have no valid key: those of plugins and back ends.
    std::set<std::string> tables;
    /// Tables of plugins that could not be read. Whatever they hold is left out.
    std::set<std::string> unreadTables;
};

/// The keys that belong to no plugin.
Options builtInOptions();

/// What a misspelt `word` most likely meant. `valid` is not empty.
std::string nearestOf(std::set<std::string> const& valid, std::string const& word);

} // namespace kiln::core
