// V2 plugin libraries in Kiln's plugin folders. Each creator's type becomes an op that ONNX nodes resolve to, and a
// rewrite that turns such a node into a stored plugin, so any host can build and run it without this API.
#include "core/loader/adoption.h"

#include "core/api/plugins/v2_plugin.h"
#include "core/api/plugins/v2_schema.h"

#include <dlfcn.h>

#include <set>

namespace kiln::api {
namespace {

PluginPtr pluginFor(std::string const& type, Node node) {
    IPluginCreator* const creator = creatorFor(*::getPluginRegistry(), type.c_str(), node.info()->attributes, "");
    if (creator == nullptr) {
        fail("the TensorRT plugin '", type, "' has no creator of the node's plugin_version and plugin_namespace");
    }
    return createPlugin(*creator, node.info()->name, node.info()->attributes);
}

std::string storedOpOf(std::string const& type) { return text(StoredPlugin::op(), ".", type); }

class AdoptedOp final : public Op {
public:
    explicit AdoptedOp(std::string type) : mType(std::move(type)) {}

    void infer(Node node, Inference result) const override {
        PluginPtr const plugin = pluginFor(mType, node);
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
    bool hasReference() const override { return false; }
    void reference(Node /*node*/, Run /*run*/) const override { fail("only the plugin itself can run it"); }

private:
    std::string mType;
};

constexpr std::string_view kAnyDomain = "*.";

bool storeAdopted(Node node, Graph const& graph, Environment environment) {
    std::string const type = node.op().substr(kAnyDomain.size());
    PluginPtr const plugin = pluginFor(type, node);
    storePlugin(node, graph, environment, *plugin, signatureOf(*plugin, node.inputs()), storedOpOf(type));
    return true;
}

/// A creator belongs to the library that holds its vtable. That also tells for a library that was opened before.
std::set<std::string> typesOf(void const* library) {
    int32_t count = 0;
    IPluginCreator* const* const creators = ::getPluginRegistry()->getPluginCreatorList(&count);
    std::set<std::string> types;
    for (IPluginCreator const* creator : Span<IPluginCreator*>(creators, static_cast<size_t>(count))) {
        Dl_info symbol{};
        if (dladdr(vtableOf(*creator), &symbol) != 0 && dlopen(symbol.dli_fname, RTLD_NOW | RTLD_NOLOAD) == library) {
            types.insert(creator->getPluginName());
        }
    }
    return types;
}

void adopt(char const* path, Registry registry) {
    static std::mutex listing;
    std::scoped_lock const lock(listing);
    void* const library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (typesOf(library).empty() && dlsym(library, "getPluginCreators") != nullptr) {
        ::getPluginRegistry()->loadLibrary(path);
    }
    std::set<std::string> const types = typesOf(library);
    if (types.empty()) {
        fail("it links nvinfer, but has no plugin creator, or only ones whose names are taken");
    }
    for (std::string const& type : types) {
        std::string const op = std::string(kAnyDomain) + type;
        registry.addOp<AdoptedOp>(op, type);
        registry.addRewrite("tensorrt.configure." + type, op, Phase::kSimplify, storeAdopted);
        addStoredOp(registry, storedOpOf(type), *::getPluginRegistry());
    }
}

} // namespace
} // namespace kiln::api

bool kilnAdoptLibrary(char const* path, kiln::VRegistrar& registrar, kiln::VErrorSink& error) noexcept {
    return kiln::guard(error, [&] { return kiln::api::adopt(path, kiln::Registry(registrar)), true; });
}
