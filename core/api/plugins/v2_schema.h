// What the nodes of V2 plugins hold, and how a plugin's state gets there.
#pragma once

#include "core/api/common/formats.h"
#include "core/api/plugins/v2_ops.h"

#include <kiln/abi/calibration.h>
#include <kiln/ops/schema.h>
#include <kiln/sdk/plugin.h>

namespace kiln::api {

/// Each list has the inputs, then the outputs.
struct PluginSignature {
    Ints types;
    Ints ranks;
    /// All shapes, one after the other, before any packing.
    Shape lengths;
    /// Their names, one a line.
    std::string formats;

    void add(Shape const& shape, Type type, TensorFormat format = TensorFormat::kLINEAR);
    size_t size() const { return types.size(); }
    Type type(size_t index) const { return static_cast<Type>(types.at(index)); }
    Shape shape(size_t index) const;
    TensorFormat format(size_t index) const;
};

struct PluginCall : PluginSignature {
    int64_t number = 0;
    KILN_SCHEMA(kPluginCallOp, KILN_FIELD(types), KILN_FIELD(ranks), KILN_FIELD(lengths), KILN_FIELD(formats),
                KILN_FIELD(number))
};

/// Its inputs and outputs are packed in their formats.
struct StoredPlugin : PluginSignature {
    PluginNote plugin;
    int64_t workspaceBytes = 0;
    /// As in its call; of use only during the build.
    int64_t number = 0;
    /// Empty unless INT8 tensors stand for floating ones.
    Reals scales;
    /// As V2Plugin::aliasedInputs.
    Ints aliases;
    KILN_SCHEMA("tensorrt.pluginV2", KILN_FIELD(types), KILN_FIELD(ranks), KILN_FIELD(lengths), KILN_FIELD(formats),
                visit("type", plugin.type), visit("version", plugin.version), visit("namespace", plugin.space),
                visit("state", plugin.state), KILN_FIELD(workspaceBytes), KILN_FIELD(number), KILN_FIELD(scales),
                KILN_FIELD(aliases))
};

/// The largest first length of the first tensor.
int32_t maxBatchOf(PluginSignature const& signature);

/// What the plugin gives for these inputs.
PluginSignature signatureOf(IPluginV2& plugin, Values const& operands);
/// Configures `instance`, and replaces `node` by one of `storedOp` that holds its state.
/// With `ranges` it does so only if the plugin then takes INT8, and else gives false.
bool storePlugin(Node node, Graph const& graph, Environment environment, IPluginV2& instance,
                 PluginSignature const& call, std::string const& storedOp, int64_t number = 0,
                 VRanges* ranges = nullptr);
/// An op with StoredPlugin's attributes, and its tactic.
void addStoredOp(Registry registry, std::string const& op, IPluginRegistry& creators);

/// Runs a StoredPlugin on any device.
class PluginTactic final : public Tactic {
public:
    explicit PluginTactic(IPluginRegistry& registry) : mRegistry(registry) {}

    Proposals offer(Task const& task) const override;
    KernelPtr create(Task const& task, std::string const& variant) const override;

private:
    IPluginRegistry& mRegistry;
};

} // namespace kiln::api
