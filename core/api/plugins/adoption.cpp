// TensorRT plugin libraries in Kiln's plugin folders. Each creator's type becomes an op that ONNX nodes resolve to, and
// a rewrite that turns such a node into a stored plugin, so any host can build and run it without this API.
#include "core/loader/adoption.h"

#include "core/api/plugins/v2_plugin.h"
#include "core/api/plugins/v2_schema.h"

#include <kiln/abi/macro.h>

#include <dlfcn.h>

namespace kiln::api {
namespace {

constexpr std::string_view kAnyDomain = "*.";
/// Beside the model's attributes, a node has one of this name for each of the plugin's shape inputs, with its elements.
constexpr char const* kShapeInput = "kiln shape input ";

PluginRegistry& globalRegistry() { return *static_cast<PluginRegistry*>(::getPluginRegistry()); }

PluginPtr pluginFor(std::string_view op, char const* name, Span<Attribute> attributes) {
    std::string const type(op.substr(kAnyDomain.size()));
    IPluginCreator* const creator = creatorFor(globalRegistry(), type.c_str(), attributes, "");
    if (creator == nullptr) {
        fail("the TensorRT plugin '", type, "' has no creator of the node's plugin_version and plugin_namespace");
    }
    return createPlugin(*creator, name, attributes);
}

PluginPtr pluginFor(Node node) {
    Span<Attribute> const attributes = node.info()->attributes;
    std::vector<Shape> shapeValues;
    while (true) {
        auto const* const found =
            std::ranges::find(attributes, text(kShapeInput, shapeValues.size()), &Attribute::name);
        if (found == attributes.end()) {
            break;
        }
        Span<Dim> const elements = itemsOf<Dim>(*found, AttributeKind::kDims);
        shapeValues.emplace_back(elements.begin(), elements.end());
    }
    PluginPtr plugin = pluginFor(node.op(), node.info()->name, attributes);
    setShapeInputs(*plugin, shapeValues);
    return plugin;
}

std::string storedOpOf(std::string const& op) { return text(StoredPlugin::op(), ".", op.substr(kAnyDomain.size())); }

/// Its node has the plugin's outputs at their bounds. As a macro it adds the reading of shape inputs before that node,
/// and the cutting of outputs after it.
class AdoptedOp final : public Implements<VOp>, private VMacro {
public:
    explicit AdoptedOp(std::string name) : mName(std::move(name)) {}

    char const* name() const noexcept override { return mName.c_str(); }
    uint32_t version() const noexcept override { return 1; }
    bool infer(NodeInfo const& node, VInference& result, VErrorSink& error) const noexcept override {
        return guard(error, [&] { return inferOutputs(&node, Inference(result)), true; });
    }
    bool hasReference() const noexcept override { return false; }
    bool reference(NodeInfo const& /*node*/, VRun& /*run*/, VErrorSink& error) const noexcept override {
        return error.fail("only the plugin itself can run it"), false;
    }
    bool view(NodeInfo const&, Span<Dim>, Window&) const noexcept override { return false; }
    bool place(NodeInfo const&, size_t, Dim*) const noexcept override { return false; }
    bool expand(NodeInfo const&, VGraph&, ValueInfo const**, VErrorSink&) const noexcept override { return false; }
    void* queryInterface(char const* id, uint32_t version) noexcept override {
        return std::strcmp(id, kMacroId) == 0 && version == 1 ? static_cast<VMacro*>(this) : nullptr;
    }

private:
    static void inferOutputs(Node node, Inference result) {
        PluginPtr const plugin = pluginFor(node);
        for (Value const input : node.inputs()) {
            if (!kIsVersion10 && input.type() == Type::kInt64) {
                fail("a TensorRT plugin takes no int64 tensor; cast '", input.name(), "' to int32");
            }
            if (!V2Plugin(*plugin, node.inputCount()).seesBatch()) {
                result.require(isEqual(input.dim(0), node.input().dim(0)), "its inputs differ in their batch");
            }
        }
        PluginSignature const signature = signatureOf(*plugin, node.inputs());
        for (size_t index = node.inputCount(); index < signature.size(); ++index) {
            result.output(signature.type(index), signature.shape(index));
        }
    }

    bool addNodes(CustomNode const& node, VGraph& target, ValueInfo const** outputs,
                  VErrorSink& error) const noexcept override {
        return guard(error, [&] {
            Graph const graph(target, node.name);
            Values inputs(node.inputs.begin(), node.inputs.end());
            std::vector<Shape> const shapeValues = takeShapeInputs(graph, inputs, shapeInputsOf(node.attributes));
            std::vector<Attribute> attributes(node.attributes.begin(), node.attributes.end());
            std::deque<std::string> names;
            for (Shape const& elements : shapeValues) {
                attributes.push_back({names.emplace_back(text(kShapeInput, names.size())).c_str(), AttributeKind::kDims,
                                      elements.data(), elements.size()});
            }
            PluginPtr const plugin = pluginFor(mName, node.name, node.attributes);
            Values const results = addWithShapeInputs(graph, *plugin, shapeValues, [&] {
                Node const call = graph.addNode(mName, attributes, inputs);
                // The node has asked a plugin of its own, and this one too must know which lengths depend on data.
                signatureOf(*plugin, inputs);
                return call.outputs();
            });
            std::ranges::transform(Span<Value>(results.data(), std::min(results.size(), node.outputCount)), outputs,
                                   &Value::info);
            return true;
        });
    }

    std::string mName;
};

bool storeAdopted(Node node, Graph const& graph, Environment environment) {
    PluginPtr const plugin = pluginFor(node);
    return storePlugin(node, graph, environment, *plugin, signatureOf(*plugin, node.inputs()),
                       {storedOpOf(node.op()), globalRegistry()});
}

void adopt(char const* path, Registry registry) {
    static std::mutex listing;
    std::scoped_lock const lock(listing);
    void* const library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    bool const listsCreators =
        dlsym(library, "getPluginCreators") != nullptr || (kIsVersion10 && dlsym(library, "getCreators") != nullptr);
    if (listsCreators && globalRegistry().pluginNamesIn(library).empty()) {
        globalRegistry().loadLibrary(path);
    }
    std::set<std::string> const types = globalRegistry().pluginNamesIn(library);
    if (types.empty()) {
        fail("it links nvinfer, but has no plugin creator, or only ones whose names are taken");
    }
    for (std::string const& type : types) {
        std::string const op = std::string(kAnyDomain) + type;
        registry.raw().addOp(new AdoptedOp(op));
        registry.addRewrite("tensorrt.configure." + type, op, Phase::kSimplify, storeAdopted);
        addStoredOp(registry, storedOpOf(op), globalRegistry());
    }
}

} // namespace
} // namespace kiln::api

bool kilnAdoptLibrary(char const* path, kiln::VRegistrar& registrar, kiln::VErrorSink& error) noexcept {
    return kiln::guard(error, [&] { return kiln::api::adopt(path, kiln::Registry(registrar)), true; });
}
