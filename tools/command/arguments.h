// Reading a command line, for the kiln command and trtexec.
#pragma once

#include "tools/driver/text.h"

#include <kiln/sdk/host.h>

namespace kiln::command {

using driver::Strings;

/// Ends the program with status 2.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// A command takes whole groups of flags.
enum FlagGroup : unsigned {
    kSaveFlags = 1U << 0U,
    kOutputFlags = 1U << 1U,
    kBenchFlags = 1U << 2U,
    kVerifyFlags = 1U << 3U,
    kJsonFlags = 1U << 4U,
    kInputFlags = 1U << 5U,
    kShapeFlags = 1U << 6U,
    kBuildFlags = 1U << 7U,
    kDeviceFlags = 1U << 8U,
    kCommonFlags = 1U << 9U,
    kNewPluginFlags = 1U << 10U,
};

struct Flag;
/// A program's flags, in the order of its help text.
using Flags = std::vector<Flag>;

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
    Flags const& mFlags;
    Strings mOperands;
    std::map<std::string, Strings> mGiven;
};

std::string describeFlags(Flags const& flags, unsigned groups);

} // namespace kiln::command
