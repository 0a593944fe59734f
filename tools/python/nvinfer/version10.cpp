// What version 10 adds to the classes that both versions have.
#include "tools/python/nvinfer/plugins.h"

namespace kiln::python {
namespace {

class ProgressMonitor final : public IProgressMonitor {
public:
    void phaseStart(char const* phase, char const* parent, int32_t steps) noexcept override {
        tell<IProgressMonitor>(this, "phase_start", phase, parent, steps);
    }
    bool stepComplete(char const* phase, int32_t step) noexcept override {
        return ask<bool, IProgressMonitor>(this, "step_complete", phase, step);
    }
    void phaseFinish(char const* phase) noexcept override { tell<IProgressMonitor>(this, "phase_finish", phase); }
};

class DebugListener final : public IDebugListener {
public:
    bool processDebugTensor(void const* address, TensorLocation location, DataType type, Dims const& shape,
                            char const* name, cudaStream_t stream) override {
        return callPython<IDebugListener>(this, [&](nb::handle self) {
            return !self.attr("process_debug_tensor")(addressOf(address), location, type, shape, name, Address{stream})
                        .is(Py_False);
        });
    }
};

void bindNewerBuilding() {
    using Config = IBuilderConfig;
    auto config = boundClass<Config>();
    defineCallback(config, "progress_monitor", &Config::getProgressMonitor, &Config::setProgressMonitor);
    config.def_prop_rw("runtime_platform", &Config::getRuntimePlatform, &Config::setRuntimePlatform)
        .def_prop_rw("max_num_tactics", &Config::getMaxNbTactics, &Config::setMaxNbTactics)
        .def_prop_rw("tiling_optimization_level", &Config::getTilingOptimizationLevel,
                     &Config::setTilingOptimizationLevel)
        .def_prop_rw("l2_limit_for_tiling", &Config::getL2LimitForTiling, &Config::setL2LimitForTiling)
        .def_prop_rw("build_route", &Config::getBuildRoute,
                     [](Config& self, char const* route) {
                         if (!self.setBuildRoute(route)) {
                             throw nb::value_error("Kiln has no such build route; the log says why");
                         }
                     })
        .def_prop_ro("all_build_routes", &Config::getAllBuildRoutes)
        .def_prop_rw("remote_auto_tuning_config", &Config::getRemoteAutoTuningConfig,
                     &Config::setRemoteAutoTuningConfig);
    boundClass<IBuilder>().def(
        "build_serialized_network_to_stream",
        [](nb::handle self, nb::handle network, nb::handle settings, nb::handle writer) {
            return inPackage("_streams", "write_plan")(self.attr("build_serialized_network")(network, settings),
                                                       writer);
        },
        "network"_a, "config"_a, "writer"_a);
    using Network = INetworkDefinition;
    boundClass<Network>()
        .def_prop_ro("flags", &Network::getFlags)
        .def("mark_debug", &Network::markDebug, "tensor"_a)
        .def("unmark_debug", &Network::unmarkDebug, "tensor"_a)
        .def("is_debug_tensor", &Network::isDebugTensor, "tensor"_a)
        .def("mark_unfused_tensors_as_debug_tensors", &Network::markUnfusedTensorsAsDebugTensors)
        .def("unmark_unfused_tensors_as_debug_tensors", &Network::unmarkUnfusedTensorsAsDebugTensors)
        .def("mark_weights_refittable", &Network::markWeightsRefittable, "name"_a)
        .def("unmark_weights_refittable", &Network::unmarkWeightsRefittable, "name"_a)
        .def("are_weights_marked_refittable", &Network::areWeightsMarkedRefittable, "name"_a);
    boundClass<ILayer>().def_prop_rw("num_ranks", &ILayer::getNbRanks, &ILayer::setNbRanks);
}

TimingCacheKey keyOf(nb::handle key) {
    TimingCacheKey own{};
    Bytes(key.attr("data")).view().copy(reinterpret_cast<char*>(own.data), sizeof own.data);
    return own;
}

void bindCacheEditing() {
    boundClass<ITimingCache>()
        .def("queryKeys",
             [](ITimingCache const& self) {
                 std::vector<TimingCacheKey> keys(
                     static_cast<size_t>(std::max<int64_t>(self.queryKeys(nullptr, 0), 0)));
                 if (!keys.empty()) {
                     self.queryKeys(keys.data(), std::ssize(keys));
                 }
                 nb::list copies;
                 for (TimingCacheKey const& key : keys) {
                     copies.append(inPackage("_version10", "TimingCacheKey")(nb::bytes(key.data, sizeof key.data)));
                 }
                 return copies;
             })
        .def(
            "query",
            [](ITimingCache const& self, nb::handle key) {
                TimingCacheValue const value = self.query(keyOf(key));
                return inPackage("_version10", "TimingCacheValue")(value.tacticHash, value.timingMSec);
            },
            "key"_a)
        .def(
            "update",
            [](ITimingCache& self, nb::handle key, nb::handle value) {
                return self.update(keyOf(key), {nb::cast<uint64_t>(value.attr("tacticHash")),
                                                nb::cast<float>(value.attr("timingMSec"))});
            },
            "key"_a, "value"_a);
}

std::vector<std::vector<int64_t>> profileValues(ICudaEngine const& engine, char const* name, int32_t profile) {
    size_t const count = shapeValueCount(engine, engine.getBindingIndex(name));
    return wholeRange([&](auto select) {
        int64_t const* const values = engine.getProfileTensorValuesV2(name, profile, select);
        if (values == nullptr && count > 0) {
            nb::raise("'%s' has no values in profile %d; the log says why", name, profile);
        }
        return std::vector(values, values + count);
    });
}

void bindNewerEngine(nb::module_& module) {
    using Strategy = ExecutionContextAllocationStrategy;
    nb::class_<IRuntimeConfig>(module, "IRuntimeConfig")
        .def("set_execution_context_allocation_strategy", &IRuntimeConfig::setExecutionContextAllocationStrategy,
             "strategy"_a)
        .def("get_execution_context_allocation_strategy", &IRuntimeConfig::getExecutionContextAllocationStrategy);
    nb::class_<ISerializationConfig>(module, "ISerializationConfig")
        .def_prop_rw("flags", &ISerializationConfig::getFlags, &ISerializationConfig::setFlags)
        .def("set_flag", &ISerializationConfig::setFlag, "flag"_a)
        .def("clear_flag", &ISerializationConfig::clearFlag, "flag"_a)
        .def("get_flag", &ISerializationConfig::getFlag, "flag"_a);
    using Engine = ICudaEngine;
    boundClass<Engine>()
        .def("create_execution_context", nb::overload_cast<Strategy>(&Engine::createExecutionContext), "strategy"_a,
             HoldsMaker())
        .def("create_execution_context", nb::overload_cast<IRuntimeConfig*>(&Engine::createExecutionContext),
             "runtime_config"_a, HoldsMaker())
        .def("create_runtime_config", &Engine::createRuntimeConfig)
        .def("create_serialization_config", &Engine::createSerializationConfig)
        .def(
            "serialize_with_config",
            [](Engine const& self, ISerializationConfig& config) {
                return takeBytes(self.serializeWithConfig(config));
            },
            "config"_a)
        .def_prop_ro("device_memory_size_v2", &Engine::getDeviceMemorySizeV2)
        .def("get_device_memory_size_for_profile", &Engine::getDeviceMemorySizeForProfileV2, "profile_index"_a)
        .def("get_device_memory_size_for_profile_v2", &Engine::getDeviceMemorySizeForProfileV2, "profile_index"_a)
        .def("get_tensor_profile_values", profileValues, "name"_a, "profile_index"_a)
        // Scripts also give them in this order.
        .def("get_tensor_profile_values",
             [](Engine const& self, int32_t profile, char const* name) { return profileValues(self, name, profile); })
        .def("get_aliased_input_tensor", &Engine::getAliasedInputTensor, "name"_a)
        .def("is_debug_tensor", &Engine::isDebugTensor, "name"_a)
        .def("get_engine_stat", &Engine::getEngineStat, "stat"_a)
        .def_prop_rw("weight_streaming_budget", &Engine::getWeightStreamingBudget, &Engine::setWeightStreamingBudget)
        .def_prop_rw("weight_streaming_budget_v2", &Engine::getWeightStreamingBudgetV2,
                     &Engine::setWeightStreamingBudgetV2)
        .def_prop_ro("minimum_weight_streaming_budget", &Engine::getMinimumWeightStreamingBudget)
        .def_prop_ro("streamable_weights_size", &Engine::getStreamableWeightsSize)
        .def_prop_ro("weight_streaming_scratch_memory_size", &Engine::getWeightStreamingScratchMemorySize)
        .def("get_weight_streaming_automatic_budget", &Engine::getWeightStreamingAutomaticBudget);
}

void bindNewerContext() {
    using Context = IExecutionContext;
    boundClass<Context>()
        .def(
            "set_device_memory",
            [](Context& self, Address memory, int64_t size) { self.setDeviceMemoryV2(memory.pointer, size); },
            "memory"_a, "size"_a)
        .def("update_device_memory_size_for_shapes", &Context::updateDeviceMemorySizeForShapes)
        .def("get_runtime_config", &Context::getRuntimeConfig, kOwnedByParent)
        .def("set_debug_listener", &Context::setDebugListener, "listener"_a.none(), HoldsArgument())
        .def("get_debug_listener", &Context::getDebugListener, nb::rv_policy::reference)
        .def("set_tensor_debug_state", &Context::setTensorDebugState, "name"_a, "flag"_a)
        .def("get_debug_state", &Context::getDebugState, "name"_a)
        .def("set_all_tensors_debug_state", &Context::setAllTensorsDebugState, "flag"_a)
        .def_prop_rw("unfused_tensors_debug_state", &Context::getUnfusedTensorsDebugState,
                     &Context::setUnfusedTensorsDebugState)
        .def(
            "set_communicator",
            [](Context& self, nb::handle communicator) { return self.setCommunicator(communicator.ptr()); },
            "communicator"_a);
}

bool addPluginV3(INetworkDefinition& network, std::vector<ITensor*> const& inputs,
                 std::vector<ITensor*> const& shapeInputs, nb::handle given) {
    std::shared_ptr<IPluginV3> const plugin =
        nb::isinstance<CompiledV3>(given) ? nb::cast<CompiledV3>(given).plugin : adaptPluginV3(given);
    return interruptibly([&] {
        return network.addPluginV3(inputs.data(), static_cast<int32_t>(inputs.size()), shapeInputs.data(),
                                   static_cast<int32_t>(shapeInputs.size()), *plugin) != nullptr;
    });
}

nb::object pluginV3Of(ILayer& layer) {
    IPluginV3* const plugin =
        layer.getType() == LayerType::kPLUGIN_V3 ? &static_cast<IPluginV3Layer&>(layer).getPlugin() : nullptr;
    if (plugin == nullptr) {
        return nb::none();
    }
    nb::handle const scripted = scriptedObject(*plugin);
    return scripted ? nb::borrow(scripted) : nb::cast(CompiledV3{{plugin, [owner = nb::find(layer)](IPluginV3*) {}}});
}

void bindNewerPlugins(nb::module_& module) {
    nb::class_<CompiledV3>(module, "CompiledV3")
        .def("names",
             [](CompiledV3 const& self) {
                 auto const* const core =
                     static_cast<IPluginV3OneCore*>(self.plugin->getCapabilityInterface(PluginCapabilityType::kCORE));
                 return core != nullptr ? nb::make_tuple(core->getPluginName(), core->getPluginVersion(),
                                                         core->getPluginNamespace())
                                        : throw nb::type_error("the plugin has no core capability");
             })
        .def("has", [](CompiledV3 const& self,
                       PluginCapabilityType type) { return self.plugin->getCapabilityInterface(type) != nullptr; })
        .def("build_facts",
             [](CompiledV3 const& self) {
                 auto* const build =
                     static_cast<IPluginV3OneBuild*>(self.plugin->getCapabilityInterface(PluginCapabilityType::kBUILD));
                 auto const orEmpty = [](char const* given) { return given != nullptr ? given : ""; };
                 return build != nullptr
                            ? nb::make_tuple(build->getNbOutputs(), build->getFormatCombinationLimit(),
                                             orEmpty(build->getMetadataString()), orEmpty(build->getTimingCacheID()))
                            : throw nb::type_error("the plugin has no build capability");
             })
        .def("clone", [](CompiledV3 const& self) {
            IPluginV3* const clone = self.plugin->clone();
            return clone != nullptr ? CompiledV3{{clone, [source = self.plugin](IPluginV3* own) { delete own; }}}
                                    : throw std::runtime_error("the plugin's clone is null");
        });
    nb::class_<LentAllocator>(module, "LentAllocator")
        .def("allocate", [](LentAllocator const& self, uint64_t size, uint64_t alignment,
                            AllocatorFlags flags) { return Address{self.allocator->allocate(size, alignment, flags)}; })
        .def("deallocate",
             [](LentAllocator const& self, Address memory) { return self.allocator->deallocate(memory.pointer); });
    boundClass<INetworkDefinition>().def("_add_plugin_v3", addPluginV3);
    boundClass<ILayer>().def("_plugin_v3", pluginV3Of);
}

} // namespace

void bindVersion(nb::module_& module) {
    nb::class_<IProgressMonitor, ProgressMonitor>(module, "ProgressMonitor").def(nb::init<>());
    nb::class_<IDebugListener, DebugListener>(module, "DebugListener").def(nb::init<>());
    bindNewerBuilding();
    bindCacheEditing();
    bindNewerEngine(module);
    bindNewerContext();
    bindNewerPlugins(module);
}

} // namespace kiln::python
