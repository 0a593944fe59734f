// The runtime, the engine and its contexts.
#include "tools/python/nvinfer/bindings.h"

#include <nanobind/stl/vector.h>

#include <stdexcept>

namespace kiln::python {
namespace {

using Engine = ICudaEngine;
using Context = IExecutionContext;
using Addresses = std::vector<Address>;

/// The older methods take a binding's number or its name.
template <auto kMethod>
void defineByBinding(nb::class_<Engine>& engine, char const* name) {
    engine.def(name, kMethod, "index"_a);
    engine.def(
        name, [](Engine const& self, char const* binding) { return (self.*kMethod)(self.getBindingIndex(binding)); },
        "name"_a);
}

template <typename Get>
std::vector<Dims> wholeRange(Get const& get) {
    return {get(OptProfileSelector::kMIN), get(OptProfileSelector::kOPT), get(OptProfileSelector::kMAX)};
}

std::vector<Dims> tensorRange(Engine const& engine, char const* name, int32_t profile) {
    return wholeRange([&](auto select) { return engine.getProfileShape(name, profile, select); });
}

void bindEngine(nb::class_<Engine>& engine) {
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
        .def_prop_ro("num_io_tensors", &Engine::getNbIOTensors)
        .def("get_tensor_name", &Engine::getIOTensorName, "index"_a)
        .def("get_tensor_mode", &Engine::getTensorIOMode, "name"_a)
        .def("get_tensor_shape", &Engine::getTensorShape, "name"_a)
        .def("get_tensor_dtype", &Engine::getTensorDataType, "name"_a)
        .def("get_tensor_location", &Engine::getTensorLocation, "name"_a)
        .def("get_tensor_format", nb::overload_cast<char const*>(&Engine::getTensorFormat, nb::const_), "name"_a)
        .def("get_tensor_vectorized_dim", nb::overload_cast<char const*>(&Engine::getTensorVectorizedDim, nb::const_),
             "name"_a)
        .def("get_tensor_components_per_element",
             nb::overload_cast<char const*>(&Engine::getTensorComponentsPerElement, nb::const_), "name"_a)
        .def("is_shape_inference_io", &Engine::isShapeInferenceIO, "name"_a)
        .def("get_tensor_profile_shape", tensorRange, "name"_a, "profile_index"_a)
        .def_prop_ro("num_bindings", &Engine::getNbBindings)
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
            "profile_index"_a, "binding"_a);
    defineByBinding<&Engine::bindingIsInput>(engine, "binding_is_input");
    defineByBinding<&Engine::getBindingDimensions>(engine, "get_binding_shape");
    defineByBinding<&Engine::getBindingDataType>(engine, "get_binding_dtype");
    defineByBinding<&Engine::getBindingFormat>(engine, "get_binding_format");
    defineByBinding<&Engine::isShapeBinding>(engine, "is_shape_binding");
}

template <typename Run>
bool runWithoutGil(Run const& run) {
    bool succeeded = false;
    {
        nb::gil_scoped_release const unlocked;
        succeeded = run();
    }
    raisePending();
    return succeeded;
}

/// The library cannot tell how long the list is.
std::vector<void*> pointersFor(Context const& context, Addresses const& bindings) {
    Engine const& engine = context.getEngine();
    size_t const needed = static_cast<size_t>(context.getOptimizationProfile() + 1) * engine.getNbIOTensors();
    if (bindings.size() < needed) {
        nb::raise("the engine needs %zu bindings, but was given %zu", needed, bindings.size());
    }
    std::vector<void*> pointers;
    for (Address const address : bindings) {
        pointers.push_back(address.pointer);
    }
    return pointers;
}

void bindExecution(nb::class_<Context>& context) {
    context
        .def(
            "execute_v2",
            [](Context& self, Addresses const& bindings) {
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.executeV2(pointers.data()); });
            },
            "bindings"_a)
        .def(
            "execute_async_v2",
            [](Context& self, Addresses const& bindings, Address stream) {
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.enqueueV2(pointers.data(), stream, nullptr); });
            },
            "bindings"_a, "stream_handle"_a)
        .def(
            "execute",
            [](Context& self, int32_t batch, Addresses const& bindings) {
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.execute(batch, pointers.data()); });
            },
            "batch_size"_a = 1, "bindings"_a = nb::list())
        .def(
            "execute_async",
            [](Context& self, int32_t batch, Addresses const& bindings, Address stream) {
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.enqueue(batch, pointers.data(), stream, nullptr); });
            },
            "batch_size"_a = 1, "bindings"_a = nb::list(), "stream_handle"_a = 0)
        .def(
            "execute_async_v3",
            [](Context& self, Address stream) { return runWithoutGil([&] { return self.enqueueV3(stream); }); },
            "stream_handle"_a);
}

std::vector<char const*> inputsWithoutShapes(Context& context) {
    std::vector<char const*> names(context.getEngine().getNbIOTensors());
    int32_t const count = context.inferShapes(static_cast<int32_t>(names.size()), names.data());
    if (count < 0) {
        nb::raise("the shapes cannot be inferred; the log says why");
    }
    names.resize(count);
    return names;
}

void bindContext(nb::class_<Context>& context) {
    context.def_prop_ro("engine", &Context::getEngine, nb::rv_policy::reference)
        .def_prop_rw("active_optimization_profile", &Context::getOptimizationProfile,
                     [](Context& self, int32_t profile) {
                         if (!self.setOptimizationProfile(profile)) {
                             throw nb::index_error("the engine has no such profile");
                         }
                     })
        .def(
            "set_optimization_profile_async",
            [](Context& self, int32_t profile, Address stream) {
                return self.setOptimizationProfileAsync(profile, stream);
            },
            "profile_index"_a, "stream_handle"_a)
        .def_prop_rw("device_memory", nullptr,
                     [](Context& self, Address block) { self.setDeviceMemory(block.pointer); })
        .def_prop_rw("profiler", &Context::getProfiler, &Context::setProfiler, nb::for_getter(nb::rv_policy::reference),
                     nb::for_setter(nb::arg("profiler").none()), nb::for_setter(nb::keep_alive<1, 2>()))
        .def("set_input_shape", &Context::setInputShape, "name"_a, "shape"_a)
        .def("get_tensor_shape", &Context::getTensorShape, "name"_a)
        .def("get_tensor_strides", &Context::getTensorStrides, "name"_a)
        .def("infer_shapes", inputsWithoutShapes)
        .def("get_max_output_size", &Context::getMaxOutputSize, "name"_a)
        .def(
            "set_tensor_address",
            [](Context& self, char const* name, Address memory) { return self.setTensorAddress(name, memory.pointer); },
            "name"_a, "memory"_a)
        .def("set_binding_shape", &Context::setBindingDimensions, "binding"_a, "shape"_a)
        .def("get_binding_shape", &Context::getBindingDimensions, "binding"_a)
        .def_prop_ro("all_binding_shapes_specified", &Context::allInputDimensionsSpecified)
        .def_prop_ro("all_shape_inputs_specified", &Context::allInputShapesSpecified);
}

} // namespace

void bindRunning(nb::module_& module) {
    nb::class_<IEngineInspector>(module, "EngineInspector")
        .def("get_layer_information", &IEngineInspector::getLayerInformation, "layer_index"_a, "format"_a)
        .def("get_engine_information", &IEngineInspector::getEngineInformation, "format"_a);
    nb::class_<Engine> engine(module, "ICudaEngine");
    nb::class_<Context> context(module, "IExecutionContext");
    bindEngine(engine);
    bindContext(context);
    bindExecution(context);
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
                nb::gil_scoped_release const unlocked;
                return self.deserializeCudaEngine(bytes.view().data(), bytes.view().size());
            },
            "serialized_engine"_a, HoldsMaker());
}

} // namespace kiln::python
