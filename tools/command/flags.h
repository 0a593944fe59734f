#pragma once

#include "tools/command/arguments.h"

#include <algorithm>
#include <cmath>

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

/// The placeholder lists the choices.
inline void checkChoice(Flag const& flag, std::string const& value) {
    Strings const choices = driver::split(flag.placeholder, "|");
    if (std::ranges::count(choices, value) == 0) {
        fail("'", value, "' is not one of ", driver::join(choices, ", "));
    }
}

template <typename Number, int kLeast>
void checkAtLeast(Flag const& /*flag*/, std::string const& value) {
    auto const number = static_cast<double>(driver::parseNumber<Number>(value));
    if (!std::isfinite(number) || number < kLeast) {
        fail("'", value, "' is not a number from ", kLeast, " up");
    }
}

/// Those of the kiln command.
std::vector<Flag> const& allFlags();

} // namespace kiln::command
