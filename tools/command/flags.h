#pragma once

#include "tools/command/arguments.h"

namespace kiln::command {

struct Flag {
    FlagGroup group;
    char const* name;
    /// Null for a flag without a value.
    char const* placeholder;
    char const* help;
    /// The setting that it stands for, if any.
    char const* key = nullptr;
    /// Fails for a value that can never be right.
    void (*check)(Flag const& flag, std::string const& value) = nullptr;
    bool isList = false;
    char letter = 0;
};

/// In the order of the help text.
std::vector<Flag> const& allFlags();

} // namespace kiln::command
