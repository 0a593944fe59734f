// V2 plugins as ops. A network holds calls, which know their shapes and name a live plugin by number. During the
// build, where the precision and the profile are known, a rewrite configures the plugin and replaces the call by
// a node that holds its serialized state. Only those nodes reach a plan.
#pragma once

#include "core/api/common/session.h"

namespace kiln::api {

constexpr char const* kPluginCallOp = "tensorrt.pluginCall";

/// Registers the two ops, the rewrites and the tactic with the session's host.
void installPluginOps(Session& session);

/// A stock plugin adds built-in ops instead. `shapeValues` are the elements of an IPluginV3's shape inputs.
Values addPluginCall(Graph const& graph, IPluginV2& plugin, size_t number, Values const& inputs,
                     std::vector<Shape> const& shapeValues = {});
size_t pluginNumberOf(Node call);

} // namespace kiln::api
