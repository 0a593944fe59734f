// Nodes that the caller or a plugin supplies.
#pragma once

#include "parsers/common/rules.h"

namespace kiln::parsers {

/// The op that a plugin registers to supply `node`.
std::string pluginOpName(Dialect const& dialect, SourceNode const& node);
/// Unset when neither the caller nor a plugin knows the node.
std::optional<Values> lowerCustomNode(Call const& call);

} // namespace kiln::parsers
