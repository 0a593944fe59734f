// trtexec's flags, and the small languages of their values.
#pragma once

#include "tools/command/arguments.h"

namespace kiln::trtexec {

using command::Arguments;
using command::UsageError;
using driver::Strings;

/// kBuildFlags only concern a build, and kBenchFlags only inference.
command::Flags const& allFlags();

/// NAME:VALUE,NAME:VALUE. A name may hold colons; in single quotes, commas too.
std::map<std::string, std::string> namedValues(Arguments const& arguments, std::string const& flag);
/// NAME:1x3x224x224,...
std::map<std::string, Ints> namedShapes(Arguments const& arguments, std::string const& flag);
/// The position of `word` among `choices`, which are joined by "|".
int32_t choiceOf(std::string const& word, char const* choices, std::string const& flag);

} // namespace kiln::trtexec
