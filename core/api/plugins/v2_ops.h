// V2 plugins as ops. A network holds calls, which know their shapes and name a live plugin by number. During the
// build, where the precision and the profile are known, a rewrite configures the plugin and replaces the call by
// a node that holds its serialized state. Only those nodes reach a plan.
#pragma once

#include "core/api/common/session.h"

namespace kiln::api {

constexpr char const* kPluginCallOp = "tensorrt.pluginCall";

/// Registers the two ops, the rewrites and the tactic with the session's host.
void installPluginOps(Session& session);

struct PluginResults {
    Values values;
    /// It may be shorter, where the rest are plain.
    std::vector<Coding> codings;
};

/// A stock plugin adds built-in ops instead. `shapeValues` are the elements of an IPluginV3's shape inputs.
PluginResults addPluginCall(Graph const& graph, IPluginV2& plugin, size_t number, Values const& inputs,
                            std::vector<Shape> const& shapeValues, std::vector<Coding> const& inputCodings = {});
/// `call` adds the plugin's node. The outputs of an IPluginV3 are then cut to the lengths that it gives in each run.
Values addWithShapeInputs(Graph const& graph, IPluginV2& plugin, std::vector<Shape> const& shapeValues,
                          std::function<Values()> const& call);
/// Before the plugin is asked for its outputs' shapes.
void setShapeInputs(IPluginV2& plugin, std::vector<Shape> const& shapeValues);
size_t pluginNumberOf(Node call);

} // namespace kiln::api
