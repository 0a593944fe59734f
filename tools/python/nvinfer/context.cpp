// The execution context.
#include "tools/python/nvinfer/bindings.h"

namespace kiln::python {
namespace {

using Context = IExecutionContext;
using Addresses = std::vector<Address>;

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
            "execute_async_v3",
            [](Context& self, Address stream) { return runWithoutGil([&] { return self.enqueueV3(stream); }); },
            "stream_handle"_a)
        .def(
            "set_input_consumed_event",
            [](Context& self, std::optional<Address> event) {
                return self.setInputConsumedEvent(static_cast<cudaEvent_t>(event.value_or(Address{}).pointer));
            },
            "event"_a.none())
        .def("get_input_consumed_event", [](Context const& self) { return Address{self.getInputConsumedEvent()}; })
        .def(
            "set_aux_streams",
            [](Context& self, Addresses const& given) {
                std::vector<cudaStream_t> streams(given.begin(), given.end());
                self.setAuxStreams(streams.data(), static_cast<int32_t>(streams.size()));
            },
            "aux_streams"_a)
        .def("report_to_profiler",
             [](Context const& self) { return runWithoutGil([&] { return self.reportToProfiler(); }); });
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

void bindSettings(nb::class_<Context>& context) {
    defineCallback(context, "profiler", &Context::getProfiler, &Context::setProfiler);
    defineCallback(context, "temporary_allocator", &Context::getTemporaryStorageAllocator,
                   &Context::setTemporaryStorageAllocator);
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
        .def_prop_rw("name", &Context::getName, &Context::setName)
        .def_prop_rw("debug_sync", &Context::getDebugSync, &Context::setDebugSync)
        .def_prop_rw("enqueue_emits_profile", &Context::getEnqueueEmitsProfile, &Context::setEnqueueEmitsProfile)
        .def_prop_rw("nvtx_verbosity", &Context::getNvtxVerbosity, &Context::setNvtxVerbosity)
        .def_prop_rw("persistent_cache_limit", &Context::getPersistentCacheLimit, &Context::setPersistentCacheLimit);
}

void bindContextTensors(nb::class_<Context>& context) {
    context.def("set_input_shape", &Context::setInputShape, "name"_a, "shape"_a)
        .def("get_tensor_shape", &Context::getTensorShape, "name"_a)
        .def("get_tensor_strides", &Context::getTensorStrides, "name"_a)
        .def("infer_shapes", inputsWithoutShapes)
        .def("get_max_output_size", &Context::getMaxOutputSize, "name"_a)
        .def(
            "set_tensor_address",
            [](Context& self, char const* name, Address memory) { return self.setTensorAddress(name, memory.pointer); },
            "name"_a, "memory"_a)
        .def(
            "get_tensor_address",
            [](Context const& self, char const* name) { return addressOf(self.getTensorAddress(name)); }, "name"_a)
        .def("set_output_allocator", &Context::setOutputAllocator, "name"_a, "output_allocator"_a.none(),
             nb::keep_alive<1, 3>())
        .def("get_output_allocator", &Context::getOutputAllocator, "name"_a, nb::rv_policy::reference)
        .def_prop_ro("all_binding_shapes_specified", &Context::allInputDimensionsSpecified)
        .def_prop_ro("all_shape_inputs_specified", &Context::allInputShapesSpecified);
}

} // namespace

std::vector<void*> pointersFor(Context const& context, Addresses const& bindings) {
    ICudaEngine const& engine = context.getEngine();
    size_t const needed =
        static_cast<size_t>(KILN_BY_VERSION(context.getOptimizationProfile(), 0) + 1) * engine.getNbIOTensors();
    if (bindings.size() < needed) {
        nb::raise("the engine needs %zu bindings, but was given %zu", needed, bindings.size());
    }
    std::vector<void*> pointers;
    for (Address const address : bindings) {
        pointers.push_back(address.pointer);
    }
    return pointers;
}

void bindContext(nb::module_& module) {
    auto context = classWithRecorder<Context>(module, "IExecutionContext");
    bindSettings(context);
    bindContextTensors(context);
    bindExecution(context);
}

} // namespace kiln::python
