// The runtime, the engine and its inspector.
#include "tools/python/nvinfer/bindings.h"

#include <functional>
#include <numeric>
#include <stdexcept>

namespace kiln::python {
namespace {

using Engine = ICudaEngine;

/// These take a tensor's name, with or without a profile.
template <typename Result>
void defineByProfile(nb::class_<Engine>& engine, char const* name, Result (Engine::*inAll)(char const*) const noexcept,
                     Result (Engine::*inOne)(char const*, int32_t) const noexcept) {
    engine.def(name, inAll, "name"_a).def(name, inOne, "name"_a, "profile_index"_a);
}

std::vector<Dims> tensorRange(Engine const& engine, char const* name, int32_t profile) {
    return wholeRange([&](auto select) { return engine.getProfileShape(name, profile, select); });
}

void bindWhole(nb::class_<Engine>& engine) {
    engine.def("serialize", [](Engine const& self) { return takeBytes(self.serialize()); })
        .def("create_execution_context", nb::overload_cast<>(&Engine::createExecutionContext), HoldsMaker())
        .def("create_execution_context_without_device_memory", &Engine::createExecutionContextWithoutDeviceMemory,
             HoldsMaker())
        .def("create_engine_inspector", &Engine::createEngineInspector, HoldsMaker())
        .def_prop_ro("name", &Engine::getName)
        .def_prop_ro("device_memory_size", &Engine::getDeviceMemorySize)
        .def_prop_ro("num_layers", &Engine::getNbLayers)
        .def_prop_ro("num_optimization_profiles", &Engine::getNbOptimizationProfiles)
        .def_prop_ro("has_implicit_batch_dimension", &Engine::hasImplicitBatchDimension)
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

} // namespace

size_t shapeValueCount(ICudaEngine const& engine, int32_t binding) {
    Dims const dims = engine.getBindingDimensions(binding);
    if (dims.nbDims < 0 || !engine.isShapeBinding(binding)) {
        nb::raise("binding %d is no shape tensor", binding);
    }
    return std::accumulate(dims.d, dims.d + dims.nbDims, size_t{1}, std::multiplies());
}

void bindEngine(nb::module_& module) {
    classWithRecorder<IEngineInspector>(module, "EngineInspector")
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
    auto engine = classWithRecorder<Engine>(module, "ICudaEngine");
    bindWhole(engine);
    bindTensors(engine);
    classWithRecorder<IRuntime>(module, "Runtime")
        .def(nb::new_([](ILogger& logger) {
                 IRuntime* const runtime = createInferRuntime(logger);
                 return runtime != nullptr ? runtime : throw std::runtime_error("no runtime; the log says why");
             }),
             "logger"_a, nb::keep_alive<0, 2>())
        .def(
            "deserialize_cuda_engine",
            [](IRuntime& self, nb::handle plan) {
                Bytes const bytes(inPackage("_streams", "read_plan")(plan));
                return runWithoutGil([&] {
                           return std::unique_ptr<ICudaEngine>(
                               self.deserializeCudaEngine(bytes.view().data(), bytes.view().size()));
                       })
                    .release();
            },
            "serialized_engine"_a, HoldsMaker())
        .def("get_plugin_registry",
             [](IRuntime& self) { return registryObject(self.getPluginRegistry(), nb::find(self)); })
        .def_prop_rw("gpu_allocator", nullptr, &IRuntime::setGpuAllocator, nb::for_setter("value"_a.none()),
                     nb::for_setter(HoldsArgument()))
        .def("load_runtime", &IRuntime::loadRuntime, "path"_a, HoldsMaker())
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
