// The registry, and the plugins that were written in C++.
#include "tools/python/nvinfer/plugins.h"

#include <NvInferPlugin.h>

namespace kiln::python {
namespace {

using Tensors = std::vector<ITensor*>;
using Shapes = std::vector<Dims>;

template <typename Item>
int32_t countOf(std::vector<Item> const& items) {
    return static_cast<int32_t>(items.size());
}

/// The plugin may point into the fields that it was made from.
std::optional<CompiledV2> owning(IPluginV2* plugin, std::shared_ptr<void const> const& source) {
    if (plugin == nullptr) {
        return std::nullopt;
    }
    return CompiledV2{{plugin, [source](IPluginV2* own) { own->destroy(); }}};
}

template <typename Result, typename... Arguments>
auto forwarded(Result (IPluginV2::*method)(Arguments...) const noexcept) {
    return [method](CompiledV2 const& self, Arguments... arguments) { return (*self.plugin.*method)(arguments...); };
}

IPluginV2Ext& extended(CompiledV2 const& self) {
    if (self.plugin->getTensorRTVersion() >> 24 == static_cast<int32_t>(PluginVersion::kV2)) {
        throw nb::type_error("the plugin is no IPluginV2Ext");
    }
    return static_cast<IPluginV2Ext&>(*self.plugin);
}

std::vector<void*> pointersOf(std::vector<Address> const& addresses) {
    std::vector<void*> pointers(addresses.size());
    std::ranges::transform(addresses, pointers.begin(), &Address::pointer);
    return pointers;
}

void configureExtended(CompiledV2 const& self, Shapes const& inputs, Shapes const& outputs,
                       std::vector<DataType> const& inputTypes, std::vector<DataType> const& outputTypes,
                       nb::handle inputsBroadcast, nb::handle outputsBroadcast, TensorFormat format, int32_t maxBatch) {
    size_t const count = inputs.size() + outputs.size();
    if (inputTypes.size() != inputs.size() || nb::len(inputsBroadcast) != inputs.size() ||
        outputTypes.size() != outputs.size() || nb::len(outputsBroadcast) != outputs.size()) {
        throw nb::value_error("each input and output needs a shape, a type and whether it is broadcast");
    }
    auto const isBroadcast = std::make_unique<bool[]>(count);
    for (size_t index = 0; index < count; ++index) {
        isBroadcast[index] =
            nb::cast<bool>(index < inputs.size() ? inputsBroadcast[index] : outputsBroadcast[index - inputs.size()]);
    }
    extended(self).configurePlugin(inputs.data(), countOf(inputs), outputs.data(), countOf(outputs), inputTypes.data(),
                                   outputTypes.data(), isBroadcast.get(), isBroadcast.get() + inputs.size(), format,
                                   maxBatch);
}

/// One class serves all four interfaces.
void bindCompiledV2(nb::module_& module) {
    using Self = CompiledV2 const&;
    using Addresses = std::vector<Address> const&;
    nb::class_<CompiledV2>(module, "IPluginV2")
        .def_prop_ro("num_outputs", forwarded(&IPluginV2::getNbOutputs))
        .def_prop_ro("tensorrt_version", forwarded(&IPluginV2::getTensorRTVersion))
        .def_prop_ro("plugin_type", forwarded(&IPluginV2::getPluginType))
        .def_prop_ro("plugin_version", forwarded(&IPluginV2::getPluginVersion))
        .def_prop_rw("plugin_namespace", forwarded(&IPluginV2::getPluginNamespace),
                     [](Self self, char const* space) { self.plugin->setPluginNamespace(space); })
        .def_prop_ro("serialization_size", forwarded(&IPluginV2::getSerializationSize))
        .def("supports_format", forwarded(&IPluginV2::supportsFormat), "dtype"_a, "format"_a)
        .def("get_workspace_size", forwarded(&IPluginV2::getWorkspaceSize), "max_batch_size"_a)
        .def(
            "get_output_shape",
            [](Self self, int32_t index, Shapes const& inputs) {
                return self.plugin->getOutputDimensions(index, inputs.data(), countOf(inputs));
            },
            "index"_a, "input_shapes"_a)
        .def(
            "configure_with_format",
            [](Self self, Shapes const& inputs, Shapes const& outputs, DataType type, TensorFormat format,
               int32_t maxBatch) {
                self.plugin->configureWithFormat(inputs.data(), countOf(inputs), outputs.data(), countOf(outputs), type,
                                                 format, maxBatch);
            },
            "input_shapes"_a, "output_shapes"_a, "dtype"_a, "format"_a, "max_batch_size"_a)
        .def("initialize", [](Self self) { return self.plugin->initialize(); })
        .def("terminate", [](Self self) { self.plugin->terminate(); })
        .def(
            "execute_async",
            [](Self self, int32_t batch, Addresses inputs, Addresses outputs, Address workspace, Address stream) {
                return self.plugin->enqueue(batch, pointersOf(inputs).data(), pointersOf(outputs).data(),
                                            workspace.pointer, stream);
            },
            "batch_size"_a, "inputs"_a, "outputs"_a, "workspace"_a, "stream_handle"_a)
        .def("serialize",
             [](Self self) {
                 std::string state(self.plugin->getSerializationSize(), '\0');
                 self.plugin->serialize(state.data());
                 return nb::bytes(state.data(), state.size());
             })
        .def("clone", [](Self self) { return owning(self.plugin->clone(), self.plugin); })
        .def(
            "destroy", [](Self /*self*/) {}, "The plugin goes with its last reference.")
        .def(
            "get_output_data_type",
            [](Self self, int32_t index, std::vector<DataType> const& types) {
                return extended(self).getOutputDataType(index, types.data(), countOf(types));
            },
            "index"_a, "input_types"_a)
        .def("configure_plugin", configureExtended, "input_shapes"_a, "output_shapes"_a, "input_types"_a,
             "output_types"_a, "input_is_broadcasted"_a, "output_is_broacasted"_a, "format"_a, "max_batch_size"_a)
        .def(
            "attach_to_context",
            [](Self self, Address cudnn, Address cublas, IGpuAllocator* allocator) {
                extended(self).attachToContext(static_cast<cudnnContext*>(cudnn.pointer),
                                               static_cast<cublasContext*>(cublas.pointer), allocator);
            },
            "cudnn"_a, "cublas"_a, "allocator"_a.none(), nb::keep_alive<1, 4>())
        .def("detach_from_context", [](Self self) { extended(self).detachFromContext(); });
}

/// Python's side wraps it in the class of its kind. A creator lasts as long as the process.
struct CreatorHandle {
    Creator* creator;

    bool isV3() const {
        return KILN_BY_VERSION(false, creator->getInterfaceInfo().kind == std::string_view("PLUGIN CREATOR_V3ONE"));
    }
    IPluginCreator& v2() const { return *static_cast<IPluginCreator*>(creator); }
    template <typename Visit>
    auto visit(Visit const& call) const {
#ifdef KILN_TENSORRT_10
        if (isV3()) {
            return call(*static_cast<IPluginCreatorV3One*>(creator));
        }
#endif
        return call(v2());
    }
};

void bindCreator(nb::module_& module) {
    using Self = CreatorHandle const&;
    nb::class_<CreatorHandle>(module, "Creator")
        .def_prop_ro("address", [](Self self) { return Address{self.creator}; })
        .def_prop_ro("is_v3", &CreatorHandle::isV3)
        .def_prop_ro("name", [](Self self) { return self.visit([](auto& own) { return own.getPluginName(); }); })
        .def_prop_ro("version", [](Self self) { return self.visit([](auto& own) { return own.getPluginVersion(); }); })
        .def_prop_ro("namespace",
                     [](Self self) { return self.visit([](auto& own) { return own.getPluginNamespace(); }); })
        .def_prop_ro("fields",
                     [](Self self) { return fieldsObject(self.visit([](auto& own) { return own.getFieldNames(); })); })
#ifdef KILN_TENSORRT_10
        .def_static("scripted",
                    [](nb::handle creator, bool isV3) {
                        return CreatorHandle{isV3 ? adaptCreatorV3(creator) : adaptCreatorV2(creator)};
                    })
        .def("create_v3",
             [](Self self, char const* name, nb::handle collection, TensorRTPhase phase) -> std::optional<CompiledV3> {
                 auto const fields = std::make_shared<Fields>(collection);
                 IPluginV3* const plugin =
                     static_cast<IPluginCreatorV3One*>(self.creator)->createPlugin(name, fields->get(), phase);
                 return plugin != nullptr
                            ? std::optional(CompiledV3{{plugin, [fields](IPluginV3* own) { delete own; }}})
                            : std::nullopt;
             })
#endif
        .def("create",
             [](Self self, char const* name, nb::handle collection) {
                 auto const fields = std::make_shared<Fields>(collection);
                 return owning(self.v2().createPlugin(name, fields->get()), fields);
             })
        .def("deserialize", [](Self self, char const* name, nb::handle state) {
            auto const copy = std::make_shared<std::string>(Bytes(state).view());
            return owning(self.v2().deserializePlugin(name, copy->data(), copy->size()), copy);
        });
}

std::vector<CreatorHandle> creatorsOf(IPluginRegistry& registry, [[maybe_unused]] bool withParent) {
    int32_t count = 0;
    Creator* const* const creators =
        KILN_BY_VERSION(registry.getPluginCreatorList(&count),
                        withParent ? registry.getAllCreatorsRecursive(&count) : registry.getAllCreators(&count));
    std::vector<CreatorHandle> handles(static_cast<size_t>(count));
    std::transform(creators, creators + count, handles.begin(),
                   [](Creator* creator) { return CreatorHandle{creator}; });
    return handles;
}

void bindRegistry(nb::module_& module) {
    using Registry = IPluginRegistry;
    classWithRecorder<Registry>(module, "Registry")
        .def_prop_rw("parent_search_enabled", &Registry::isParentSearchEnabled, &Registry::setParentSearchEnabled)
        .def("_load_library", [](Registry& self, char const* path) { return Address{self.loadLibrary(path)}; })
        .def(
            "deregister_library", [](Registry& self, Address library) { self.deregisterLibrary(library.pointer); },
            "handle"_a)
        .def("_creators", creatorsOf)
        .def("_register", [](Registry& self, CreatorHandle const& handle,
                             char const* space) { return self.registerCreator(*handle.creator, space); })
        .def("_deregister",
             [](Registry& self, CreatorHandle const& handle) { return self.deregisterCreator(*handle.creator); })
        .def("_find", [](Registry& self, char const* name, char const* version, char const* space) {
            Creator* const creator = self.KILN_BY_VERSION(getPluginCreator, getCreator)(name, version, space);
            return creator != nullptr ? std::optional(CreatorHandle{creator}) : std::nullopt;
        });
    module.def("global_registry", [] { return registryObject(*getPluginRegistry()); });
    module.def(
        "init_libnvinfer_plugins",
        [](ILogger* logger, char const* space) {
            nb::find(logger).inc_ref(); // The global registry keeps it for good.
            return initLibNvInferPlugins(logger, space);
        },
        "logger"_a.none(), "namespace"_a);
}

bool addPluginV2(INetworkDefinition& network, Tensors const& inputs, nb::handle given) {
    std::shared_ptr<IPluginV2> plugin;
    if (nb::isinstance<CompiledV2>(given)) {
        plugin = nb::cast<CompiledV2>(given).plugin;
    } else {
        plugin = KILN_BY_VERSION(nullptr, adaptPluginV2(given));
    }
    return plugin
               ? interruptibly([&] { return network.addPluginV2(inputs.data(), countOf(inputs), *plugin) != nullptr; })
               : throw nb::type_error("the plugin is no IPluginV2");
}

nb::object pluginV2Of(ILayer& layer) {
    IPluginV2* const plugin =
        layer.getType() == LayerType::kPLUGIN_V2 ? &static_cast<IPluginV2Layer&>(layer).getPlugin() : nullptr;
#ifdef KILN_TENSORRT_10
    if (plugin != nullptr && scriptedObject(*plugin)) {
        return nb::borrow(scriptedObject(*plugin));
    }
#endif
    return plugin != nullptr ? nb::cast(CompiledV2{{plugin, [owner = nb::find(layer)](IPluginV2*) {}}}) : nb::none();
}

} // namespace

Fields::Fields(nb::handle collection) : mHeld(inPackage("_plugin_fields", "rows_of")(collection)) {
    for (nb::handle const row : mHeld) {
        mFields.emplace_back(nb::cast<char const*>(row[0]), nb::cast<Address>(row[1]).pointer,
                             static_cast<PluginFieldType>(nb::cast<int32_t>(row[2])), nb::cast<int32_t>(row[3]));
    }
    mCollection = {countOf(mFields), mFields.data()};
}

nb::object fieldsObject(PluginFieldCollection const* fields) {
    nb::list rows;
    for (int32_t index = 0; fields != nullptr && index < fields->nbFields; ++index) {
        PluginField const& field = fields->fields[index];
        rows.append(nb::make_tuple(field.name, addressOf(field.data), static_cast<int32_t>(field.type), field.length));
    }
    return inPackage("_plugin_fields", "from_rows")(rows);
}

nb::object registryObject(IPluginRegistry& registry, nb::handle owner) {
    nb::object const known = nb::find(registry);
    return known.is_valid() ? known : nb::inst_reference(inPackage("_registry", "IPluginRegistry"), &registry, owner);
}

void bindPlugins(nb::module_& module) {
    bindCompiledV2(module);
    bindCreator(module);
    bindRegistry(module);
    boundClass<INetworkDefinition>().def("_add_plugin_v2", addPluginV2);
    boundClass<ILayer>().def("_plugin_v2", pluginV2Of);
}

} // namespace kiln::python
