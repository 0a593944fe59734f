#include "core/api/plugins/stock.h"
#include "core/api/plugins/v2_plugin.h"
#include "core/api/plugins/v2_schema.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/v3_plugin.h"
#endif

namespace kiln::api {
namespace {

template <typename Schema>
class PluginOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const schema = node.as<Schema>();
        for (size_t index = node.inputCount(); index < schema.size(); ++index) {
            bool const isCoded = std::is_same_v<Schema, StoredPlugin> && schema.coding(index) != Coding::kPlain;
            result.output(isCoded ? Type::kUInt8 : schema.type(index),
                          isCoded ? schema.bytesShape(index) : packedShape(schema.format(index), schema.shape(index)));
        }
    }
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override { fail("only the plugin itself can run it"); }
};

/// Stores a call. In Phase::kCalibrate, after calibration has run the plugin in float, stores it again for INT8.
class ConfigurePlugins final : public Implements<VRewrite> {
public:
    ConfigurePlugins(Session& session, bool quantizes) : mSession(session), mQuantizes(quantizes) {}

    char const* name() const noexcept override {
        return mQuantizes ? "tensorrt.quantizePlugins" : "tensorrt.configurePlugins";
    }
    char const* op() const noexcept override { return mQuantizes ? StoredPlugin::op() : kPluginCallOp; }
    Phase phase() const noexcept override { return mQuantizes ? Phase::kCalibrate : Phase::kSimplify; }
    bool apply(NodeInfo const& node, VGraph& graph, VEnvironment const& environment,
               VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            // Each profile configures a clone of its own.
            auto const store = [&](auto const& call, VRanges* ranges) {
                PluginPtr const clone = cloneOf(mSession.pluginOfBuild(static_cast<size_t>(call.number)));
                return storePlugin(
                    &node, Graph(graph, node.name), Environment(environment), *clone, call,
                    {StoredPlugin::op(), mSession.registry(), call.number, ranges, mSession.tunerOfBuild()});
            };
            if (!mQuantizes) {
                return store(Node(&node).as<PluginCall>(), nullptr);
            }
            auto* const ranges = static_cast<VRanges*>(graph.queryInterface(kRangesId, 1));
            auto const stored = Node(&node).as<StoredPlugin>();
            return ranges != nullptr && ranges->target() == Type::kInt8 && !node.hasPrecision && isPlain(stored) &&
                   store(stored, ranges);
        });
    }

private:
    static bool isPlain(StoredPlugin const& stored) {
        bool plain = stored.scales.empty();
        for (size_t index = 0; index < stored.size(); ++index) {
            plain = plain && stored.format(index) == TensorFormat::kLINEAR;
        }
        return plain;
    }

    Session& mSession;
    bool mQuantizes;
};

} // namespace

void addStoredOp(Registry registry, std::string const& op, IPluginRegistry& creators) {
    registry.addOp<PluginOp<StoredPlugin>>(op);
    registry.addTactic<PluginTactic>(op, op, "*", creators);
}

void setShapeInputs(IPluginV2& plugin [[maybe_unused]], std::vector<Shape> const& shapeValues) {
#ifdef KILN_TENSORRT_10
    if (V3Plugin* const newer = V3Plugin::from(plugin)) {
        return newer->setShapeValues(shapeValues);
    }
#endif
    if (!shapeValues.empty()) {
        fail("only an IPluginV3 takes shape inputs");
    }
}

Values addWithShapeInputs(Graph const& graph [[maybe_unused]], IPluginV2& plugin, std::vector<Shape> const& shapeValues,
                          std::function<Values()> const& call) {
    setShapeInputs(plugin, shapeValues);
#ifdef KILN_TENSORRT_10
    if (V3Plugin const* const newer = V3Plugin::from(plugin)) {
        return newer->cutToLengths(graph, call());
    }
#endif
    return call();
}

PluginResults addPluginCall(Graph const& graph, IPluginV2& plugin, size_t number, Values const& inputs,
                            std::vector<Shape> const& shapeValues, std::vector<Coding> const& inputCodings) {
    PluginResults results;
    results.values = addWithShapeInputs(graph, plugin, shapeValues, [&] {
        if (StockPlugin const* const stock = StockPlugin::from(plugin)) {
            return stock->addTo(graph, inputs);
        }
        Values const operands = V2Plugin(plugin, inputs.size()).seesBatch() ? inputs : withOneBatch(graph, inputs);
        PluginCall const call{signatureOf(plugin, operands, inputCodings), static_cast<int64_t>(number)};
        for (size_t index = operands.size(); index < call.codings.size(); ++index) {
            results.codings.push_back(call.coding(index));
        }
        return graph.addNode(call, operands).outputs();
    });
    return results;
}

size_t pluginNumberOf(Node call) { return static_cast<size_t>(call.as<PluginCall>().number); }

void installPluginOps(Session& session) {
    // A descriptor's function has no argument for it.
    static thread_local Session* installing = nullptr;
    installing = &session;
    auto const registerAll = [](VRegistrar& registrar, VErrorSink& error) {
        return guard(error, [&] {
            Registry const registry(registrar);
            registry.addOp<PluginOp<PluginCall>>(PluginCall::op());
            addStoredOp(registry, StoredPlugin::op(), installing->registry());
            registrar.addRewrite(new ConfigurePlugins(*installing, false));
            registrar.addRewrite(new ConfigurePlugins(*installing, true));
            return true;
        });
    };
    Checked checked;
    checked(session.host().raw().install({sizeof(PluginDescriptor), kAbiMajor, kAbiMinor, "tensorrt", registerAll},
                                         checked));
}

} // namespace kiln::api
