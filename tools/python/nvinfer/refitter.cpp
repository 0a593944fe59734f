// The refitter. The package's subclass takes arrays for weights, and holds them until the refit.
#include "tools/python/nvinfer/bindings.h"

#include <nanobind/stl/pair.h>

namespace kiln::python {
namespace {

using Names = std::vector<char const*>;

template <auto kList>
Names namesFrom(IRefitter& refitter) {
    Names names((refitter.*kList)(0, nullptr));
    (refitter.*kList)(static_cast<int32_t>(names.size()), names.data());
    return names;
}

template <auto kList>
std::pair<Names, std::vector<WeightsRole>> rolesFrom(IRefitter& refitter) {
    Names layers((refitter.*kList)(0, nullptr, nullptr));
    std::vector<WeightsRole> roles(layers.size());
    (refitter.*kList)(static_cast<int32_t>(layers.size()), layers.data(), roles.data());
    return {layers, roles};
}

} // namespace

void bindRefitter(nb::module_& module) {
    classWithRecorder<IRefitter>(module, "BaseRefitter")
        .def(nb::new_([](ICudaEngine& engine, ILogger& logger) {
                 IRefitter* const refitter = createInferRefitter(engine, logger);
                 return refitter != nullptr ? refitter : throw std::runtime_error("no refitter; the log says why");
             }),
             "engine"_a, "logger"_a, nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>())
        .def("get_all", rolesFrom<&IRefitter::getAll>)
        .def("get_missing", rolesFrom<&IRefitter::getMissing>)
        .def("get_all_weights", namesFrom<&IRefitter::getAllWeights>)
        .def("get_missing_weights", namesFrom<&IRefitter::getMissingWeights>)
        .def("get_tensors_with_dynamic_range", namesFrom<&IRefitter::getTensorsWithDynamicRange>)
        .def(
            "get_dynamic_range",
            [](IRefitter const& self, char const* name) {
                return std::pair(self.getDynamicRangeMin(name), self.getDynamicRangeMax(name));
            },
            "tensor_name"_a)
        .def(
            "set_dynamic_range",
            [](IRefitter& self, char const* name, std::pair<float, float> range) {
                return self.setDynamicRange(name, range.first, range.second);
            },
            "tensor_name"_a, "range"_a)
        .def_prop_ro("logger", &IRefitter::getLogger, nb::rv_policy::reference)
        .def_prop_rw("max_threads", &IRefitter::getMaxThreads, &IRefitter::setMaxThreads)
        .def("_set_weights", &IRefitter::setWeights)
        .def("_set_named_weights", nb::overload_cast<char const*, Weights>(&IRefitter::setNamedWeights))
#ifdef KILN_TENSORRT_10
        .def("_set_named_weights", nb::overload_cast<char const*, Weights, TensorLocation>(&IRefitter::setNamedWeights))
        .def("_get_named_weights", &IRefitter::getNamedWeights)
        .def("get_weights_location", &IRefitter::getWeightsLocation, "weights_name"_a)
        .def("get_weights_prototype", &IRefitter::getWeightsPrototype, "weights_name"_a)
        .def("unset_named_weights", &IRefitter::unsetNamedWeights, "weights_name"_a)
        .def_prop_rw("weights_validation", &IRefitter::getWeightsValidation, &IRefitter::setWeightsValidation)
        .def(
            "refit_cuda_engine_async",
            [](IRefitter& self, Address stream) {
                return runWithoutGil([&] { return self.refitCudaEngineAsync(stream); });
            },
            "stream_handle"_a)
#endif
        .def("refit_cuda_engine",
             [](IRefitter& self) { return runWithoutGil([&] { return self.refitCudaEngine(); }); });
}

} // namespace kiln::python
