#include "core/api/plugins/stock.h"
#include "core/api/plugins/v2_plugin.h"
#include "core/api/plugins/v2_schema.h"

#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

#include <numeric>

namespace kiln::api {
namespace {

template <typename Schema>
class PluginOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const schema = node.as<Schema>();
        for (size_t index = node.inputCount(); index < schema.size(); ++index) {
            result.output(schema.type(index), packedShape(schema.format(index), schema.shape(index)));
        }
    }
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override { fail("only the plugin itself can run it"); }
};

class ConfigurePlugins final : public Implements<VRewrite> {
public:
    explicit ConfigurePlugins(Session& session) : mSession(session) {}

    char const* name() const noexcept override { return "tensorrt.configurePlugins"; }
    char const* op() const noexcept override { return kPluginCallOp; }
    Phase phase() const noexcept override { return Phase::kSimplify; }
    bool apply(NodeInfo const& node, VGraph& graph, VEnvironment const& environment,
               VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            auto const call = Node(&node).as<PluginCall>();
            // Each profile configures a clone of its own.
            PluginPtr const clone = cloneOf(mSession.pluginOfBuild(static_cast<size_t>(call.number)));
            storePlugin(&node, Graph(graph, node.name), Environment(environment), *clone, call, StoredPlugin::op());
            return true;
        });
    }

private:
    Session& mSession;
};

} // namespace

void PluginSignature::add(Shape const& shape, Type type, TensorFormat format) {
    types.push_back(static_cast<int64_t>(type));
    ranks.push_back(std::ssize(shape));
    lengths.insert(lengths.end(), shape.begin(), shape.end());
    formats += text(traitsOf(format).name, "\n");
}

Shape PluginSignature::shape(size_t index) const {
    int64_t const rank = ranks.at(index);
    int64_t const first = std::accumulate(ranks.begin(), ranks.begin() + static_cast<ptrdiff_t>(index), int64_t{0});
    Shape found;
    for (int64_t axis = 0; axis < rank; ++axis) {
        found.push_back(lengths.at(first + axis));
    }
    return found;
}

TensorFormat PluginSignature::format(size_t index) const {
    size_t start = 0;
    for (; index > 0; --index) {
        start = formats.find('\n', start) + 1;
    }
    return formatNamed(formats.substr(start, formats.find('\n', start) - start));
}

int32_t maxBatchOf(PluginSignature const& signature) {
    Shape const first = signature.shape(0);
    return first.empty() ? 1 : static_cast<int32_t>(std::min<int64_t>(rangeOf(first[0]).max, INT32_MAX));
}

PluginSignature signatureOf(IPluginV2& plugin, Values const& operands) {
    V2Plugin const adapter(plugin, operands.size());
    PluginSignature call;
    std::vector<Shape> shapes;
    std::vector<DataType> types;
    for (Value const operand : operands) {
        if (operand.type() == Type::kBool || operand.type() == Type::kUInt8) {
            fail("a plugin takes no ", operand.type(), " tensor; add a cast layer");
        }
        call.add(shapes.emplace_back(operand.shape()), operand.type());
        types.push_back(toDataType(operand.type()));
    }
    for (Shape const& shape : adapter.outputShapes(shapes)) {
        call.add(shape, toType(adapter.outputType(call.size() - operands.size(), types)));
    }
    return call;
}

void storePlugin(Node node, Graph const& graph, Environment environment, IPluginV2& instance,
                 PluginSignature const& call, std::string const& storedOp) {
    bool const prefersHalf = node.info()->hasPrecision ? node.info()->precision == Type::kFloat16
                                                       : environment.setting("precision") == "fp16";
    V2Plugin const plugin(instance, node.inputCount());
    PluginTensors tensors;
    for (size_t index = 0; index < call.size(); ++index) {
        tensors.push_back(plugin.describe(call.shape(index), call.type(index), TensorFormat::kLINEAR));
    }
    plugin.negotiate(tensors,
                     prefersHalf ? std::vector{DataType::kHALF, DataType::kFLOAT} : std::vector{DataType::kFLOAT});
    plugin.configure(tensors, maxBatchOf(call));
    StoredPlugin stored;
    stored.workspaceBytes = static_cast<int64_t>(plugin.workspaceBytes(tensors, maxBatchOf(call)));
    plugin.initialize();
    stored.plugin = serializePlugin(instance);
    instance.terminate();

    Values inputs = node.inputs();
    for (size_t index = 0; index < call.size(); ++index) {
        stored.add(call.shape(index), toType(tensors[index].desc.type), tensors[index].desc.format);
        if (index < inputs.size()) {
            inputs[index] = pack(graph, ops::cast(graph, inputs[index], stored.type(index)), stored.format(index));
        }
    }
    std::vector<OwnedAttribute> const owned = writeAttributes(stored);
    std::vector<Attribute> attributes(owned.size());
    std::ranges::transform(owned, attributes.begin(), &OwnedAttribute::view);
    Node const made = graph.addNode(storedOp, attributes, inputs);
    for (size_t output = 0, index = inputs.size(); index < call.size(); ++output, ++index) {
        TensorFormat const format = stored.format(index);
        Value const value = unpack(graph, made.output(output), format, channelsOf(format, call.shape(index)));
        graph.replace(node.output(output), ops::cast(graph, value, call.type(index)));
    }
}

void addStoredOp(Registry registry, std::string const& op, IPluginRegistry& creators) {
    registry.addOp<PluginOp<StoredPlugin>>(op);
    registry.addTactic<PluginTactic>(op, op, "*", creators);
}

Values addPluginCall(Graph const& graph, IPluginV2& plugin, size_t number, Values const& inputs) {
    if (auto const* const stock = dynamic_cast<StockPlugin const*>(&plugin)) {
        return stock->addTo(graph, inputs);
    }
    Values const operands = V2Plugin(plugin, inputs.size()).seesBatch() ? inputs : withOneBatch(graph, inputs);
    return graph.addNode(PluginCall{signatureOf(plugin, operands), static_cast<int64_t>(number)}, operands).outputs();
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
            registrar.addRewrite(new ConfigurePlugins(*installing));
            return true;
        });
    };
    Checked checked;
    checked(session.host().raw().install({sizeof(PluginDescriptor), kAbiMajor, kAbiMinor, "tensorrt", registerAll},
                                         checked));
}

} // namespace kiln::api
