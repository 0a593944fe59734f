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
    /// It ends with the last tensor that is not plain. For such a one, `types` has the type that holds its values.
    Ints codings;

    void add(Shape const& shape, DataType type, TensorFormat format = TensorFormat::kLINEAR);
    size_t size() const { return types.size(); }
    Type type(size_t index) const { return static_cast<Type>(types.at(index)); }
    Coding coding(size_t index) const {
        return index < codings.size() ? static_cast<Coding>(codings[index]) : Coding::kPlain;
    }
    /// As the plugin sees it.
    DataType dataType(size_t index) const { return toDataType(type(index), coding(index)); }
    Shape shape(size_t index) const;
    /// Of a coded tensor in its format.
    Shape bytesShape(size_t index) const;
    TensorFormat format(size_t index) const;
};

struct PluginCall : PluginSignature {
    int64_t number = 0;
    KILN_SCHEMA(kPluginCallOp, KILN_FIELD(types), KILN_FIELD(ranks), KILN_FIELD(lengths), KILN_FIELD(formats),
                KILN_FIELD(number), KILN_FIELD(codings))
};

/// Its inputs and outputs are packed in their formats, and the coded ones are bytes.
struct StoredPlugin : PluginSignature {
    PluginNote plugin;
    int64_t workspaceBytes = 0;
    /// As in its call; of use only during the build.
    int64_t number = 0;
    /// Empty unless INT8 tensors stand for floating ones.
    Reals scales;
    /// As V2Plugin::aliasedInputs.
    Ints aliases;
    /// An IPluginV3's own, each of which is a variant of Kiln's tactic.
    Ints tactics;
    /// Ends each variant, unless the types and formats are the first that the plugin supports. A refit goes by it.
    std::string combination;
    /// An IPluginV3's own. Like every attribute, it is part of the keys in a timing cache.
    std::string timingCacheId;
    KILN_SCHEMA("tensorrt.pluginV2", KILN_FIELD(types), KILN_FIELD(ranks), KILN_FIELD(lengths), KILN_FIELD(formats),
                visit("type", plugin.type), visit("version", plugin.version), visit("namespace", plugin.space),
                visit("state", plugin.state), KILN_FIELD(workspaceBytes), KILN_FIELD(number), KILN_FIELD(scales),
                KILN_FIELD(aliases), KILN_FIELD(codings), KILN_FIELD(tactics), KILN_FIELD(combination),
                KILN_FIELD(timingCacheId))
};

/// The largest first length of the first tensor.
int32_t maxBatchOf(PluginSignature const& signature);

/// What the plugin gives for these inputs.
PluginSignature signatureOf(IPluginV2& plugin, Values const& operands, std::vector<Coding> const& codings = {});

struct StoreRequest {
    std::string storedOp;
    /// Where the stored plugin's creator will be looked up.
    IPluginRegistry& creators;
    int64_t number = 0;
    /// With these, the plugin is stored only if it then takes INT8.
    VRanges* ranges = nullptr;
    /// Without one, an IPluginV3 gets the first types and formats that it supports.
    CombinationTuner const* tuner = nullptr;
};

/// Adds the node of `stored`, with the conversions from and to the tensors of `call`.
Values addStoredPlugin(Graph const& graph, std::string const& op, StoredPlugin const& stored,
                       PluginSignature const& call, Values inputs);

/// Configures `instance`, and replaces `node` by one that holds its state. False when it is not stored.
bool storePlugin(Node node, Graph const& graph, Environment environment, IPluginV2& instance,
                 PluginSignature const& call, StoreRequest const& request);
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
