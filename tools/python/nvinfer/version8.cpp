// What only 8.6 has: bindings by number, the implicit batch and their settings.
#include "tools/python/nvinfer/bindings.h"

namespace kiln::python {
namespace {

using Context = IExecutionContext;
using Engine = ICudaEngine;
using Addresses = std::vector<Address>;
using MaybeEvent = std::optional<Address>;

cudaEvent_t eventOf(MaybeEvent const& event) { return event ? static_cast<cudaEvent_t>(event->pointer) : nullptr; }

/// These take a binding's number or its name.
template <auto kMethod>
void defineByBinding(nb::class_<Engine>& engine, char const* name) {
    engine.def(name, kMethod, "index"_a);
    engine.def(
        name, [](Engine const& self, char const* binding) { return (self.*kMethod)(self.getBindingIndex(binding)); },
        "name"_a);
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

void bindEngineByNumber() {
    auto engine = boundClass<Engine>();
    engine.def_prop_ro("max_batch_size", &Engine::getMaxBatchSize)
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
            [](Engine const& self, int32_t profile, char const* name) {
                return wholeRange([&](auto select) { return self.getProfileShape(name, profile, select); });
            },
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

void bindContextByNumber() {
    boundClass<Context>()
        .def("get_strides", &Context::getStrides, "binding"_a)
        .def("set_shape_input", setShapeValues, "binding"_a, "shape"_a)
        .def("get_shape", shapeValuesOf, "binding"_a)
        .def("set_binding_shape", &Context::setBindingDimensions, "binding"_a, "shape"_a)
        .def("get_binding_shape", &Context::getBindingDimensions, "binding"_a)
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
            "batch_size"_a = 1, "bindings"_a = nb::list(), "stream_handle"_a = 0, "input_consumed"_a = nb::none());
}

} // namespace

void bindVersion(nb::module_& module) {
    bindEngineByNumber();
    bindContextByNumber();
    bindOlderParsers(module);
    boundClass<IBuilder>().def_prop_rw("max_batch_size", &IBuilder::getMaxBatchSize, &IBuilder::setMaxBatchSize);
    boundClass<IBuilderConfig>()
        .def_prop_rw("max_workspace_size", &IBuilderConfig::getMaxWorkspaceSize, &IBuilderConfig::setMaxWorkspaceSize)
        .def_prop_rw("min_timing_iterations", &IBuilderConfig::getMinTimingIterations,
                     &IBuilderConfig::setMinTimingIterations);
    boundClass<INetworkDefinition>().def_prop_ro("has_explicit_precision", &INetworkDefinition::hasExplicitPrecision);
}

} // namespace kiln::python
