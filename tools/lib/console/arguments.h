// Reading a command line, for the kiln command and trtexec.
#pragma once

#include "tools/lib/driver/text.h"

#include <kiln/sdk/host.h>

#include <cmath>

namespace kiln::command {

using driver::Strings;

/// Ends the program with status 2.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

struct Flag {
    /// One bit, whose meaning is the program's own.
    unsigned group;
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

/// A program's flags, in the order of its help text.
using Flags = std::vector<Flag>;

/// The position of `word` among `choices`, which are joined by "|". Fails for any other word.
int32_t choiceOf(std::string const& word, char const* choices);

/// The placeholder lists the choices.
inline void checkChoice(Flag const& flag, std::string const& value) { choiceOf(value, flag.placeholder); }

template <typename Number, int kLeast>
void checkAtLeast(Flag const& /*flag*/, std::string const& value) {
    auto const number = static_cast<double>(driver::parseNumber<Number>(value));
    if (!std::isfinite(number) || number < kLeast) {
        fail("'", value, "' is not a number from ", kLeast, " up");
    }
}

class Arguments {
public:
    /// `words` follow the command's name. Throws UsageError.
    Arguments(Strings const& words, Flags const& flags, unsigned groups);

    /// The words that belong to no flag.
    Strings const& operands() const { return mOperands; }
    bool has(std::string const& flag) const { return mGiven.contains(flag); }
    Strings values(std::string const& flag) const { return has(flag) ? mGiven.at(flag) : Strings(); }
    /// Empty when the flag is not given.
    std::string value(std::string const& flag) const { return has(flag) ? mGiven.at(flag).back() : ""; }
    template <typename Number>
    Number number(std::string const& flag, Number otherwise) const {
        return has(flag) ? driver::parseNumber<Number>(value(flag)) : otherwise;
    }
    /// Those of `groups` that are given, with their dashes.
    Strings givenFlags(unsigned groups) const;

    /// What the flags that stand for a key of kiln.toml set, over --set.
    Settings settings() const;

private:
    /// Those that the command takes.
    Flags mFlags;
    Strings mOperands;
    std::map<std::string, Strings> mGiven;
};

std::string describeFlags(Flags const& flags, unsigned groups);

/// Takes the paths that a program writes, by flag. Throws UsageError for one that is also a source, a file behind one,
/// or another target. Empty paths are passed over.
void checkTargets(std::map<std::string, std::string> const& targets, Strings sources);

} // namespace kiln::command
