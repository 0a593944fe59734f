// trtexec's flags, and the small languages of their values.
#pragma once

#include "tools/lib/console/arguments.h"

namespace kiln::trtexec {

using command::Arguments;
using command::UsageError;
using driver::Strings;

/// When a flag has an effect. An idle one never has, and its help says why.
enum FlagGroup : unsigned {
    kBuildFlags = 1U << 0U,
    kInferenceFlags = 1U << 1U,
    kCommonFlags = 1U << 2U,
    kIdleFlags = 1U << 3U
};

command::Flags const& allFlags();

/// NAME:VALUE,NAME:VALUE. A name may hold colons; in single quotes, commas too.
std::map<std::string, std::string> namedValues(Arguments const& arguments, std::string const& flag,
                                               size_t occurrence = 0);
/// NAME:1x3x224x224,...
std::map<std::string, Ints> namedShapes(Arguments const& arguments, std::string const& flag, size_t occurrence = 0);
/// 90,95,99.9
std::vector<double> parsePercentiles(std::string const& list);
/// command::choiceOf, with the flag in its error.
int32_t choiceOf(std::string const& word, char const* choices, std::string const& flag);

} // namespace kiln::trtexec
