// kiln.toml.
#pragma once

#include "core/loader/keys.h"

#include <kiln/sdk/host.h>

namespace kiln::core {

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
