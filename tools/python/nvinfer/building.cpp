// The builder and its configuration.
#include "tools/python/nvinfer/bindings.h"

namespace kiln::python {
namespace {

using enum OptProfileSelector;

void bindProfile(nb::module_& module) {
    using Profile = IOptimizationProfile;
    using Values = std::vector<KILN_LENGTH>;
    constexpr auto kSetValues = &Profile::KILN_BY_VERSION(setShapeValues, setShapeValuesV2);
    constexpr auto kGetValues = &Profile::KILN_BY_VERSION(getShapeValues, getShapeValuesV2);
    auto const require = [](bool succeeded, char const* input) {
        if (!succeeded) {
            nb::raise("the range of '%s' is not valid; the log says why", input);
        }
    };
    nb::class_<Profile>(module, "IOptimizationProfile")
        .def("__bool__", &Profile::isValid)
        .def(
            "set_shape",
            [=](Profile& self, char const* input, Dims min, Dims opt, Dims max) {
                require(self.setDimensions(input, kMIN, min) && self.setDimensions(input, kOPT, opt) &&
                            self.setDimensions(input, kMAX, max),
                        input);
            },
            "input"_a, "min"_a, "opt"_a, "max"_a)
        .def(
            "get_shape",
            [](Profile const& self, char const* input) {
                return wholeRange([&](auto select) { return self.getDimensions(input, select); });
            },
            "input"_a)
        .def(
            "set_shape_input",
            [=](Profile& self, char const* input, Values const& min, Values const& opt, Values const& max) {
                for (auto const& [select, values] : {std::pair{kMIN, min}, {kOPT, opt}, {kMAX, max}}) {
                    require((self.*kSetValues)(input, select, values.data(), static_cast<int32_t>(values.size())),
                            input);
                }
            },
            "input"_a, "min"_a, "opt"_a, "max"_a)
        .def(
            "get_shape_input",
            [](Profile const& self, char const* input) {
                int32_t const count = self.getNbShapeValues(input);
                return wholeRange([&](auto select) {
                    auto const* const values = (self.*kGetValues)(input, select);
                    if (count < 0 || (count > 0 && values == nullptr)) {
                        nb::raise("the profile has no values for '%s'", input);
                    }
                    return Values(values, values + count);
                });
            },
            "input"_a)
        .def_prop_rw("extra_memory_target", &Profile::getExtraMemoryTarget, &Profile::setExtraMemoryTarget);
}

nb::list pluginsToSerialize(IBuilderConfig const& config) {
    nb::list paths;
    for (int32_t index = 0; index < config.getNbPluginsToSerialize(); ++index) {
        paths.append(config.getPluginToSerialize(index));
    }
    return paths;
}

void bindConfig(nb::module_& module) {
    using Config = IBuilderConfig;
    nb::class_<ITimingCache>(module, "ITimingCache")
        .def("serialize", [](ITimingCache const& self) { return takeBytes(self.serialize()); })
        .def("combine", &ITimingCache::combine, "input_cache"_a, "ignore_mismatch"_a)
        .def("reset", &ITimingCache::reset);
    nb::class_<Config> config(module, "IBuilderConfig");
    defineCallback(config, "int8_calibrator", &Config::getInt8Calibrator, &Config::setInt8Calibrator);
    defineCallback(config, "algorithm_selector", &Config::getAlgorithmSelector, &Config::setAlgorithmSelector);
    config.def("reset", &Config::reset)
        .def_prop_rw("flags", &Config::getFlags, &Config::setFlags)
        .def("set_flag", &Config::setFlag, "flag"_a)
        .def("clear_flag", &Config::clearFlag, "flag"_a)
        .def("get_flag", &Config::getFlag, "flag"_a)
        .def("set_memory_pool_limit", &Config::setMemoryPoolLimit, "pool"_a, "pool_size"_a)
        .def("get_memory_pool_limit", &Config::getMemoryPoolLimit, "pool"_a)
        .def_prop_rw("builder_optimization_level", &Config::getBuilderOptimizationLevel,
                     &Config::setBuilderOptimizationLevel)
        .def_prop_rw("profiling_verbosity", &Config::getProfilingVerbosity, &Config::setProfilingVerbosity)
        .def("set_preview_feature", &Config::setPreviewFeature, "feature"_a, "enable"_a)
        .def("get_preview_feature", &Config::getPreviewFeature, "feature"_a)
        .def_prop_rw("hardware_compatibility_level", &Config::getHardwareCompatibilityLevel,
                     &Config::setHardwareCompatibilityLevel)
        .def_prop_rw("avg_timing_iterations", &Config::getAvgTimingIterations, &Config::setAvgTimingIterations)
        .def_prop_rw("max_aux_streams", &Config::getMaxAuxStreams, &Config::setMaxAuxStreams)
        .def_prop_rw("default_device_type", &Config::getDefaultDeviceType, &Config::setDefaultDeviceType)
        .def_prop_rw("DLA_core", &Config::getDLACore, &Config::setDLACore)
        .def("set_device_type", &Config::setDeviceType, "layer"_a, "device_type"_a)
        .def("get_device_type", &Config::getDeviceType, "layer"_a)
        .def("is_device_type_set", &Config::isDeviceTypeSet, "layer"_a)
        .def("reset_device_type", &Config::resetDeviceType, "layer"_a)
        .def("can_run_on_DLA", &Config::canRunOnDLA, "layer"_a)
        .def_prop_rw("engine_capability", &Config::getEngineCapability, &Config::setEngineCapability)
        .def_prop_rw(
            "profile_stream", [](Config const& self) { return Address{self.getProfileStream()}; },
            [](Config& self, Address stream) { self.setProfileStream(stream); })
        .def_prop_rw("quantization_flags", &Config::getQuantizationFlags, &Config::setQuantizationFlags)
        .def("set_quantization_flag", &Config::setQuantizationFlag, "flag"_a)
        .def("clear_quantization_flag", &Config::clearQuantizationFlag, "flag"_a)
        .def("get_quantization_flag", &Config::getQuantizationFlag, "flag"_a)
        .def("set_tactic_sources", &Config::setTacticSources, "tactic_sources"_a)
        .def("get_tactic_sources", &Config::getTacticSources)
        .def("add_optimization_profile", &Config::addOptimizationProfile, "profile"_a)
        .def_prop_ro("num_optimization_profiles", &Config::getNbOptimizationProfiles)
        .def("set_calibration_profile", &Config::setCalibrationProfile, "profile"_a, HoldsArgument())
        .def("get_calibration_profile", &Config::getCalibrationProfile, nb::rv_policy::reference)
        .def_prop_rw("plugins_to_serialize", pluginsToSerialize,
                     [](Config& self, std::vector<char const*> const& paths) {
                         self.setPluginsToSerialize(paths.data(), static_cast<int32_t>(paths.size()));
                     })
        .def(
            "create_timing_cache",
            [](Config const& self, nb::handle serialized) {
                Bytes const bytes(serialized);
                return self.createTimingCache(bytes.view().data(), bytes.view().size());
            },
            "serialized_timing_cache"_a)
        .def("set_timing_cache", &Config::setTimingCache, "cache"_a, "ignore_mismatch"_a, HoldsArgument())
        .def("get_timing_cache", &Config::getTimingCache, nb::rv_policy::reference);
}

/// As the package's subclass, which has the add methods and holds the weights.
nb::object createNetwork(IBuilder& builder, NetworkDefinitionCreationFlags flags) {
    nb::object const type = inPackage(KILN_BY_VERSION("_version8", "_version10"), "INetworkDefinition");
    INetworkDefinition* const network = builder.createNetworkV2(flags);
    return network != nullptr ? nb::inst_take_ownership(type, network) : nb::none();
}

void bindBuilder(nb::module_& module) {
    classWithRecorder<IBuilder>(module, "Builder")
        .def(nb::new_([](ILogger& logger) {
                 IBuilder* const builder = createInferBuilder(logger);
                 return builder != nullptr ? builder : throw std::runtime_error("no builder; the log says why");
             }),
             "logger"_a, nb::keep_alive<0, 2>())
        .def("create_network", createNetwork, "flags"_a = 0, HoldsMaker(),
             nb::sig("def create_network(self, flags: int = 0) -> " KILN_PACKAGE ".INetworkDefinition"))
        .def("create_builder_config", &IBuilder::createBuilderConfig, HoldsMaker())
        .def("create_optimization_profile", &IBuilder::createOptimizationProfile, kOwnedByParent)
        .def(
            "build_serialized_network",
            [](IBuilder& self, INetworkDefinition& network, IBuilderConfig& config) {
                return takeBytes(buildWith<IHostMemory>(&IBuilder::buildSerializedNetwork, self, network, config));
            },
            "network"_a, "config"_a)
        .def(
            KILN_BY_VERSION("build_engine", "build_engine_with_config"),
            [](IBuilder& self, INetworkDefinition& network, IBuilderConfig& config) {
                return buildWith(&IBuilder::buildEngineWithConfig, self, network, config);
            },
            "network"_a, "config"_a, HoldsMaker())
        .def("get_plugin_registry",
             [](IBuilder& self) { return registryObject(self.getPluginRegistry(), nb::find(self)); })
        .def_prop_rw("gpu_allocator", nullptr, &IBuilder::setGpuAllocator, nb::for_setter("value"_a.none()),
                     nb::for_setter(HoldsArgument()))
        .def("is_network_supported", &IBuilder::isNetworkSupported, "network"_a, "config"_a)
        .def_prop_rw("max_threads", &IBuilder::getMaxThreads, &IBuilder::setMaxThreads)
        .def_prop_ro("platform_has_fast_fp16", &IBuilder::platformHasFastFp16)
        .def_prop_ro("platform_has_fast_int8", &IBuilder::platformHasFastInt8)
        .def_prop_ro("platform_has_tf32", &IBuilder::platformHasTf32)
        .def("reset", &IBuilder::reset)
        .def_prop_ro("logger", &IBuilder::getLogger, nb::rv_policy::reference)
        .def_prop_ro("max_DLA_batch_size", &IBuilder::getMaxDLABatchSize)
        .def_prop_ro("num_DLA_cores", &IBuilder::getNbDLACores);
}

} // namespace

void bindBuilding(nb::module_& module) {
    bindProfile(module);
    bindConfig(module);
    bindBuilder(module);
}

} // namespace kiln::python
