// The runtime, the engine and its inspector.
#include "tools/python/nvinfer/bindings.h"

#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>

namespace kiln::python {
namespace {

using Engine = ICudaEngine;

/// The older methods take a binding's number or its name.
template <auto kMethod>
void defineByBinding(nb::class_<Engine>& engine, char const* name) {
    engine.def(name, kMethod, "index"_a);
    engine.def(
        name, [](Engine const& self, char const* binding) { return (self.*kMethod)(self.getBindingIndex(binding)); },
        "name"_a);
}

/// The newer ones take a tensor's name, with or without a profile.
template <typename Result>
void defineByProfile(nb::class_<Engine>& engine, char const* name, Result (Engine::*inAll)(char const*) const noexcept,
                     Result (Engine::*inOne)(char const*, int32_t) const noexcept) {
    engine.def(name, inAll, "name"_a).def(name, inOne, "name"_a, "profile_index"_a);
}

std::vector<std::vector<int32_t>> valueRange(Engine const& engine, int32_t profile, int32_t binding) {
    size_t const count = shapeValueCount(engine, binding);
    return wholeRange([&](auto select) {
        int32_t const* const values = engine.getProfileShapeValues(profile, binding, select);
        if (values == nullptr && count > 0) {
            nb::raise("binding %d has no values in profile %d; the log says why", binding, profile);
        }
        return std::vector<int32_t>(values, values + count);
    });
}

std::vector<Dims> tensorRange(Engine const& engine, char const* name, int32_t profile) {
    return wholeRange([&](auto select) { return engine.getProfileShape(name, profile, select); });
}

void bindWhole(nb::class_<Engine>& engine) {
    engine.def("serialize", [](Engine const& self) { return takeBytes(self.serialize()); })
        .def("create_execution_context", &Engine::createExecutionContext, HoldsMaker())
        .def("create_execution_context_without_device_memory", &Engine::createExecutionContextWithoutDeviceMemory,
             HoldsMaker())
        .def("create_engine_inspector", &Engine::createEngineInspector, HoldsMaker())
        .def_prop_ro("name", &Engine::getName)
        .def_prop_ro("device_memory_size", &Engine::getDeviceMemorySize)
        .def_prop_ro("num_layers", &Engine::getNbLayers)
        .def_prop_ro("num_optimization_profiles", &Engine::getNbOptimizationProfiles)
        .def_prop_ro("has_implicit_batch_dimension", &Engine::hasImplicitBatchDimension)
        .def_prop_ro("max_batch_size", &Engine::getMaxBatchSize)
        .def_prop_ro("refittable", &Engine::isRefittable)
        .def_prop_ro("engine_capability", &Engine::getEngineCapability)
        .def_prop_ro("tactic_sources", &Engine::getTacticSources)
        .def_prop_ro("profiling_verbosity", &Engine::getProfilingVerbosity)
        .def_prop_ro("hardware_compatibility_level", &Engine::getHardwareCompatibilityLevel)
        .def_prop_ro("num_aux_streams", &Engine::getNbAuxStreams);
}

void bindTensors(nb::class_<Engine>& engine) {
    engine.def_prop_ro("num_io_tensors", &Engine::getNbIOTensors)
        .def("get_tensor_name", &Engine::getIOTensorName, "index"_a)
        .def("get_tensor_mode", &Engine::getTensorIOMode, "name"_a)
        .def("get_tensor_shape", &Engine::getTensorShape, "name"_a)
        .def("get_tensor_dtype", &Engine::getTensorDataType, "name"_a)
        .def("get_tensor_location", &Engine::getTensorLocation, "name"_a)
        .def("is_shape_inference_io", &Engine::isShapeInferenceIO, "name"_a)
        .def("get_tensor_profile_shape", tensorRange, "name"_a, "profile_index"_a);
    defineByProfile(engine, "get_tensor_format", &Engine::getTensorFormat, &Engine::getTensorFormat);
    defineByProfile(engine, "get_tensor_format_desc", &Engine::getTensorFormatDesc, &Engine::getTensorFormatDesc);
    defineByProfile(engine, "get_tensor_vectorized_dim", &Engine::getTensorVectorizedDim,
                    &Engine::getTensorVectorizedDim);
    defineByProfile(engine, "get_tensor_bytes_per_component", &Engine::getTensorBytesPerComponent,
                    &Engine::getTensorBytesPerComponent);
    defineByProfile(engine, "get_tensor_components_per_element", &Engine::getTensorComponentsPerElement,
                    &Engine::getTensorComponentsPerElement);
}

void bindBindings(nb::class_<Engine>& engine) {
    engine.def_prop_ro("num_bindings", &Engine::getNbBindings)
        .def("get_binding_index", &Engine::getBindingIndex, "name"_a)
        .def("get_binding_name", &Engine::getBindingName, "index"_a)
        .def(
            "get_profile_shape",
            [](Engine const& self, int32_t profile, int32_t binding) {
                return wholeRange([&](auto select) { return self.getProfileDimensions(binding, profile, select); });
            },
            "profile_index"_a, "binding"_a)
        .def(
            "get_profile_shape",
            [](Engine const& self, int32_t profile, char const* name) { return tensorRange(self, name, profile); },
            "profile_index"_a, "binding"_a)
        .def("get_profile_shape_input", valueRange, "profile_index"_a, "binding"_a)
        .def(
            "get_profile_shape_input",
            [](Engine const& self, int32_t profile, char const* name) {
                return valueRange(self, profile, self.getBindingIndex(name));
            },
            "profile_index"_a, "binding"_a);
    defineByBinding<&Engine::bindingIsInput>(engine, "binding_is_input");
    defineByBinding<&Engine::getBindingDimensions>(engine, "get_binding_shape");
    defineByBinding<&Engine::getBindingDataType>(engine, "get_binding_dtype");
    defineByBinding<&Engine::getBindingFormat>(engine, "get_binding_format");
    defineByBinding<&Engine::isShapeBinding>(engine, "is_shape_binding");
    defineByBinding<&Engine::isExecutionBinding>(engine, "is_execution_binding");
    defineByBinding<&Engine::getLocation>(engine, "get_location");
    defineByBinding<&Engine::getBindingFormatDesc>(engine, "get_binding_format_desc");
    defineByBinding<&Engine::getBindingVectorizedDim>(engine, "get_binding_vectorized_dim");
    defineByBinding<&Engine::getBindingBytesPerComponent>(engine, "get_binding_bytes_per_component");
    defineByBinding<&Engine::getBindingComponentsPerElement>(engine, "get_binding_components_per_element");
}

} // namespace

size_t shapeValueCount(ICudaEngine const& engine, int32_t binding) {
    Dims const dims = engine.getBindingDimensions(binding);
    if (dims.nbDims < 0 || !engine.isShapeBinding(binding)) {
        nb::raise("binding %d is no shape tensor", binding);
    }
    return std::accumulate(dims.d, dims.d + dims.nbDims, size_t{1}, std::multiplies());
}

void bindEngine(nb::module_& module) {
    nb::class_<IEngineInspector>(module, "EngineInspector")
        .def_prop_rw(
            "execution_context", &IEngineInspector::getExecutionContext,
            [](IEngineInspector& self, IExecutionContext const* context) {
                if (!self.setExecutionContext(context)) {
                    throw nb::value_error("the context belongs to another engine");
                }
            },
            nb::for_getter(nb::rv_policy::reference), nb::for_setter(nb::arg("context").none()),
            nb::for_setter(nb::keep_alive<1, 2>()))
        .def("get_layer_information", &IEngineInspector::getLayerInformation, "layer_index"_a, "format"_a)
        .def("get_engine_information", &IEngineInspector::getEngineInformation, "format"_a);
    nb::class_<Engine> engine(module, "ICudaEngine");
    bindWhole(engine);
    bindTensors(engine);
    bindBindings(engine);
    nb::class_<IRuntime>(module, "Runtime")
        .def(nb::new_([](ILogger& logger) {
                 IRuntime* const runtime = createInferRuntime(logger);
                 return runtime != nullptr ? runtime : throw std::runtime_error("no runtime; the log says why");
             }),
             "logger"_a, nb::keep_alive<0, 2>())
        .def(
            "deserialize_cuda_engine",
            [](IRuntime& self, nb::handle plan) {
                Bytes const bytes(plan);
                return runWithoutGil([&] {
                           return std::unique_ptr<ICudaEngine>(
                               self.deserializeCudaEngine(bytes.view().data(), bytes.view().size()));
                       })
                    .release();
            },
            "serialized_engine"_a, HoldsMaker())
        .def_prop_ro("logger", &IRuntime::getLogger, nb::rv_policy::reference)
        .def_prop_rw("max_threads", &IRuntime::getMaxThreads, &IRuntime::setMaxThreads)
        .def_prop_ro("num_DLA_cores", &IRuntime::getNbDLACores)
        .def_prop_rw("DLA_core", &IRuntime::getDLACore, &IRuntime::setDLACore)
        .def_prop_rw("engine_host_code_allowed", &IRuntime::getEngineHostCodeAllowed,
                     &IRuntime::setEngineHostCodeAllowed)
        .def_prop_rw("temporary_directory", &IRuntime::getTemporaryDirectory, &IRuntime::setTemporaryDirectory)
        .def_prop_rw("tempfile_control_flags", &IRuntime::getTempfileControlFlags, &IRuntime::setTempfileControlFlags);
}

} // namespace kiln::python
