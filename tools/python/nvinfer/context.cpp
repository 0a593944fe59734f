// The execution context.
#include "tools/python/nvinfer/bindings.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

namespace kiln::python {
namespace {

using Context = IExecutionContext;
using Addresses = std::vector<Address>;
using MaybeEvent = std::optional<Address>;

cudaEvent_t eventOf(MaybeEvent const& event) { return event ? static_cast<cudaEvent_t>(event->pointer) : nullptr; }

/// The library cannot tell how long the list is.
std::vector<void*> pointersFor(Context const& context, Addresses const& bindings) {
    ICudaEngine const& engine = context.getEngine();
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
            [](Context& self, Addresses const& bindings, Address stream, MaybeEvent consumed) {
                cudaEvent_t event = eventOf(consumed);
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.enqueueV2(pointers.data(), stream, &event); });
            },
            "bindings"_a, "stream_handle"_a, "input_consumed"_a = nb::none())
        .def(
            "execute",
            [](Context& self, int32_t batch, Addresses const& bindings) {
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.execute(batch, pointers.data()); });
            },
            "batch_size"_a = 1, "bindings"_a = nb::list())
        .def(
            "execute_async",
            [](Context& self, int32_t batch, Addresses const& bindings, Address stream, MaybeEvent consumed) {
                cudaEvent_t event = eventOf(consumed);
                std::vector<void*> const pointers = pointersFor(self, bindings);
                return runWithoutGil([&] { return self.enqueue(batch, pointers.data(), stream, &event); });
            },
            "batch_size"_a = 1, "bindings"_a = nb::list(), "stream_handle"_a = 0, "input_consumed"_a = nb::none())
        .def(
            "execute_async_v3",
            [](Context& self, Address stream) { return runWithoutGil([&] { return self.enqueueV3(stream); }); },
            "stream_handle"_a)
        .def(
            "set_input_consumed_event",
            [](Context& self, MaybeEvent event) { return self.setInputConsumedEvent(eventOf(event)); },
            "event"_a.none())
        .def("get_input_consumed_event", [](Context const& self) { return Address{self.getInputConsumedEvent()}; })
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

/// The library cannot tell how many values there are.
bool setShapeValues(Context& context, int32_t binding, std::vector<int32_t> const& values) {
    if (size_t const count = shapeValueCount(context.getEngine(), binding); values.size() != count) {
        nb::raise("binding %d needs %zu values, but was given %zu", binding, count, values.size());
    }
    return context.setInputShapeBinding(binding, values.data());
}

std::vector<int32_t> shapeValuesOf(Context const& context, int32_t binding) {
    std::vector<int32_t> values(shapeValueCount(context.getEngine(), binding));
    if (!values.empty() && !context.getShapeBinding(binding, values.data())) {
        nb::raise("the values of binding %d are not known; the log says why", binding);
    }
    return values;
}

void bindSettings(nb::class_<Context>& context) {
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
        .def_prop_rw("name", &Context::getName, &Context::setName)
        .def_prop_rw("debug_sync", &Context::getDebugSync, &Context::setDebugSync)
        .def_prop_rw("enqueue_emits_profile", &Context::getEnqueueEmitsProfile, &Context::setEnqueueEmitsProfile)
        .def_prop_rw("nvtx_verbosity", &Context::getNvtxVerbosity, &Context::setNvtxVerbosity)
        .def_prop_rw("persistent_cache_limit", &Context::getPersistentCacheLimit, &Context::setPersistentCacheLimit);
}

void bindTensors(nb::class_<Context>& context) {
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
            [](Context const& self, char const* name) {
                return Address{const_cast<void*>(self.getTensorAddress(name))};
            },
            "name"_a)
        .def("get_strides", &Context::getStrides, "binding"_a)
        .def("set_shape_input", setShapeValues, "binding"_a, "shape"_a)
        .def("get_shape", shapeValuesOf, "binding"_a)
        .def("set_binding_shape", &Context::setBindingDimensions, "binding"_a, "shape"_a)
        .def("get_binding_shape", &Context::getBindingDimensions, "binding"_a)
        .def_prop_ro("all_binding_shapes_specified", &Context::allInputDimensionsSpecified)
        .def_prop_ro("all_shape_inputs_specified", &Context::allInputShapesSpecified);
}

} // namespace

void bindContext(nb::module_& module) {
    nb::class_<Context> context(module, "IExecutionContext");
    bindSettings(context);
    bindTensors(context);
    bindExecution(context);
}

} // namespace kiln::python
