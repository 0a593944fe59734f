// kiln.toml.
#pragma once

#include <kiln/abi/manifest.h>
#include <kiln/sdk/host.h>

#include <set>

namespace kiln::core {

using Options = std::map<std::string, OptionKind>;

/// The keys that a file may have.
struct ConfigSchema {
    Options options;
    /// Tables that may be there even if they have no valid key: those of plugins and back ends.
    std::set<std::string> tables;
    /// Tables of plugins that could not be read. Whatever they hold is left out.
    std::set<std::string> unreadTables;
};

/// The keys that belong to no plugin.
Options builtInOptions();

/// The plugins decide which keys are valid, and the file decides which plugins load, so it is read twice.
class ConfigFile {
public:
    /// Fails for a file that is not TOML.
    explicit ConfigFile(std::string path);

    /// The built-in keys alone.
    Settings skim() const;
    /// All keys. One that is unknown or of the wrong type fails with its file and line.
    Settings read(ConfigSchema const& schema) const;
    std::vector<std::string> tableNames() const;

private:
    struct Document;

    std::string mPath;
    std::shared_ptr<Document const> mDocument;
};

} // namespace kiln::core
