// The parser, the network, the configuration and the builder.
#include "tools/python/nvinfer/bindings.h"

#include <NvOnnxParser.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

namespace kiln::python {
namespace {

using nvonnxparser::IParser;
using nvonnxparser::IParserError;
using enum OptProfileSelector;

constexpr auto kOwnedByParent = nb::rv_policy::reference_internal;

void bindNetwork(nb::module_& module) {
    using Range = std::optional<std::pair<float, float>>;
    nb::class_<ITensor>(module, "ITensor")
        .def_prop_rw("name", &ITensor::getName, &ITensor::setName)
        .def_prop_rw("shape", &ITensor::getDimensions, &ITensor::setDimensions)
        .def_prop_rw("dtype", &ITensor::getType, &ITensor::setType)
        .def_prop_ro("is_network_input", &ITensor::isNetworkInput)
        .def_prop_ro("is_network_output", &ITensor::isNetworkOutput)
        .def_prop_ro("is_shape_tensor", &ITensor::isShapeTensor)
        .def("set_dynamic_range", &ITensor::setDynamicRange, "min"_a, "max"_a)
        .def_prop_rw(
            "dynamic_range",
            [](ITensor const& self) {
                return self.dynamicRangeIsSet() ? Range({self.getDynamicRangeMin(), self.getDynamicRangeMax()})
                                                : Range();
            },
            [](ITensor& self, std::pair<float, float> range) { self.setDynamicRange(range.first, range.second); });
    nb::class_<ILayer>(module, "ILayer")
        .def_prop_rw("name", &ILayer::getName, &ILayer::setName)
        .def_prop_rw("precision", &ILayer::getPrecision, &ILayer::setPrecision)
        .def_prop_ro("type", &ILayer::getType)
        .def_prop_ro("num_inputs", &ILayer::getNbInputs)
        .def_prop_ro("num_outputs", &ILayer::getNbOutputs)
        .def("get_input", &ILayer::getInput, "index"_a, kOwnedByParent)
        .def("get_output", &ILayer::getOutput, "index"_a, kOwnedByParent)
        .def("get_output_type", &ILayer::getOutputType, "index"_a)
        .def("set_output_type", &ILayer::setOutputType, "index"_a, "dtype"_a);
    using Network = INetworkDefinition;
    nb::class_<Network>(module, "INetworkDefinition")
        .def_prop_rw("name", &Network::getName, &Network::setName)
        .def_prop_ro("has_implicit_batch_dimension", &Network::hasImplicitBatchDimension)
        .def_prop_ro("num_inputs", &Network::getNbInputs)
        .def_prop_ro("num_outputs", &Network::getNbOutputs)
        .def_prop_ro("num_layers", &Network::getNbLayers)
        .def("get_input", &Network::getInput, "index"_a, kOwnedByParent)
        .def("get_output", &Network::getOutput, "index"_a, kOwnedByParent)
        .def("get_layer", &Network::getLayer, "index"_a, kOwnedByParent)
        .def("mark_output", &Network::markOutput, "tensor"_a)
        .def("unmark_output", &Network::unmarkOutput, "tensor"_a);
}

/// A copy, which outlasts clear_errors().
struct ParserError {
    std::string desc;
    int node;
};

void bindParser(nb::module_& module) {
    auto const describe = [](ParserError const& self) { return self.desc.c_str(); };
    nb::class_<ParserError>(module, "ParserError")
        .def("desc", describe)
        .def("__str__", describe)
        .def("__repr__", describe)
        .def("node", [](ParserError const& self) { return self.node; });
    nb::class_<IParser>(module, "OnnxParser")
        .def(nb::new_([](INetworkDefinition& network, ILogger& logger) {
                 return nvonnxparser::createParser(network, logger);
             }),
             "network"_a, "logger"_a, nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>())
        .def(
            "parse",
            [](IParser& self, nb::handle model, std::optional<std::filesystem::path> const& path) {
                Bytes const bytes(model);
                nb::gil_scoped_release const unlocked;
                return self.parse(bytes.view().data(), bytes.view().size(), path ? path->c_str() : nullptr);
            },
            "model"_a, "path"_a = nb::none())
        .def(
            "parse_from_file",
            [](IParser& self, std::filesystem::path const& path) { return self.parseFromFile(path.c_str(), 0); },
            "model"_a, WithoutGil())
        .def("supports_operator", &IParser::supportsOperator, "op_name"_a)
        .def_prop_ro("num_errors", &IParser::getNbErrors)
        .def("clear_errors", &IParser::clearErrors)
        .def(
            "get_error",
            [](IParser const& self, int index) {
                IParserError const* const error = self.getError(index);
                return error != nullptr ? ParserError{error->desc(), error->node()} : throw nb::index_error();
            },
            "index"_a);
}

void bindProfile(nb::module_& module) {
    using Profile = IOptimizationProfile;
    using Values = std::vector<int32_t> const&;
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
                return std::vector{self.getDimensions(input, kMIN), self.getDimensions(input, kOPT),
                                   self.getDimensions(input, kMAX)};
            },
            "input"_a)
        .def(
            "set_shape_input",
            [=](Profile& self, char const* input, Values min, Values opt, Values max) {
                for (auto const& [select, values] : {std::pair{kMIN, min}, {kOPT, opt}, {kMAX, max}}) {
                    require(self.setShapeValues(input, select, values.data(), static_cast<int32_t>(values.size())),
                            input);
                }
            },
            "input"_a, "min"_a, "opt"_a, "max"_a);
}

void bindConfig(nb::module_& module) {
    using Config = IBuilderConfig;
    using HoldsArgument = nb::keep_alive<1, 2>;
    nb::class_<ITimingCache>(module, "ITimingCache")
        .def("serialize", [](ITimingCache const& self) { return takeBytes(self.serialize()); })
        .def("combine", &ITimingCache::combine, "input_cache"_a, "ignore_mismatch"_a)
        .def("reset", &ITimingCache::reset);
    nb::class_<Config>(module, "IBuilderConfig")
        .def_prop_rw("flags", &Config::getFlags, &Config::setFlags)
        .def("set_flag", &Config::setFlag, "flag"_a)
        .def("clear_flag", &Config::clearFlag, "flag"_a)
        .def("get_flag", &Config::getFlag, "flag"_a)
        .def_prop_rw("max_workspace_size", &Config::getMaxWorkspaceSize, &Config::setMaxWorkspaceSize)
        .def("set_memory_pool_limit", &Config::setMemoryPoolLimit, "pool"_a, "pool_size"_a)
        .def("get_memory_pool_limit", &Config::getMemoryPoolLimit, "pool"_a)
        .def_prop_rw("builder_optimization_level", &Config::getBuilderOptimizationLevel,
                     &Config::setBuilderOptimizationLevel)
        .def_prop_rw("profiling_verbosity", &Config::getProfilingVerbosity, &Config::setProfilingVerbosity)
        .def("set_tactic_sources", &Config::setTacticSources, "tactic_sources"_a)
        .def("get_tactic_sources", &Config::getTacticSources)
        .def("add_optimization_profile", &Config::addOptimizationProfile, "profile"_a)
        .def_prop_ro("num_optimization_profiles", &Config::getNbOptimizationProfiles)
        .def("set_calibration_profile", &Config::setCalibrationProfile, "profile"_a)
        .def_prop_rw("int8_calibrator", &Config::getInt8Calibrator, &Config::setInt8Calibrator,
                     nb::for_getter(nb::rv_policy::reference), nb::for_setter(nb::arg("calibrator").none()),
                     nb::for_setter(HoldsArgument()))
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

/// An exception from the calibrator looks like the end of its data to the library, so the result must go.
template <auto kMethod>
auto* buildWith(IBuilder& builder, INetworkDefinition& network, IBuilderConfig& config) {
    std::unique_ptr<std::remove_pointer_t<decltype((builder.*kMethod)(network, config))>> result;
    {
        nb::gil_scoped_release const unlocked;
        result.reset((builder.*kMethod)(network, config));
    }
    raisePending();
    return result.release();
}

void bindBuilder(nb::module_& module) {
    nb::class_<IBuilder>(module, "Builder")
        .def(nb::new_([](ILogger& logger) {
                 IBuilder* const builder = createInferBuilder(logger);
                 return builder != nullptr ? builder : throw std::runtime_error("no builder; the log says why");
             }),
             "logger"_a, nb::keep_alive<0, 2>())
        .def("create_network", &IBuilder::createNetworkV2, "flags"_a = 0, HoldsMaker())
        .def("create_builder_config", &IBuilder::createBuilderConfig, HoldsMaker())
        .def("create_optimization_profile", &IBuilder::createOptimizationProfile, kOwnedByParent)
        .def(
            "build_serialized_network",
            [](IBuilder& self, INetworkDefinition& network, IBuilderConfig& config) {
                return takeBytes(buildWith<&IBuilder::buildSerializedNetwork>(self, network, config));
            },
            "network"_a, "config"_a)
        .def("build_engine", buildWith<&IBuilder::buildEngineWithConfig>, "network"_a, "config"_a, HoldsMaker())
        .def("is_network_supported", &IBuilder::isNetworkSupported, "network"_a, "config"_a)
        .def_prop_rw("max_batch_size", &IBuilder::getMaxBatchSize, &IBuilder::setMaxBatchSize)
        .def_prop_rw("max_threads", &IBuilder::getMaxThreads, &IBuilder::setMaxThreads)
        .def_prop_ro("platform_has_fast_fp16", &IBuilder::platformHasFastFp16)
        .def_prop_ro("platform_has_fast_int8", &IBuilder::platformHasFastInt8)
        .def_prop_ro("platform_has_tf32", &IBuilder::platformHasTf32)
        .def_prop_ro("num_DLA_cores", &IBuilder::getNbDLACores);
}

} // namespace

void bindBuilding(nb::module_& module) {
    bindNetwork(module);
    bindParser(module);
    bindProfile(module);
    bindConfig(module);
    bindBuilder(module);
}

} // namespace kiln::python
