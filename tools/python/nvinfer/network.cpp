// The network. Python's table of layers reads and writes their fields through one class.
#include "tools/python/nvinfer/bindings.h"

#include <nanobind/stl/pair.h>

namespace kiln::python {
namespace {

using Network = INetworkDefinition;

struct LayerAccess : ILayer {
    static apiv::VLayer& of(ILayer const& layer) { return *(layer.*&LayerAccess::mLayer); }
};

struct NetworkAccess : Network {
    static apiv::VNetworkDefinition& of(Network const& network) { return *(network.*&NetworkAccess::mImpl); }
};

/// By the type of `value`, from which it borrows.
apiv::FieldValue fieldValueOf(nb::handle value) {
    if (nb::isinstance<nb::int_>(value)) {
        return nb::cast<int64_t>(value);
    }
    if (nb::isinstance<nb::float_>(value)) {
        return nb::cast<double>(value);
    }
    if (nb::isinstance<nb::str>(value)) {
        return nb::cast<char const*>(value);
    }
    if (Weights weights{}; nb::try_cast(value, weights)) {
        return weights;
    }
    Dims dims{};
    return nb::try_cast(value, dims) ? dims : throw nb::value_error("a length is too large for this version's Dims");
}

apiv::FieldValue fieldOf(ILayer const& layer, int32_t field) {
    return LayerAccess::of(layer).get(static_cast<apiv::Field>(field));
}

bool addLayer(Network const& network, LayerType type, std::vector<ITensor*> const& inputs, nb::dict const& fields) {
    std::vector<apiv::FieldSetting> settings;
    for (auto const& [field, value] : fields) {
        settings.push_back({static_cast<apiv::Field>(nb::cast<int32_t>(field)), fieldValueOf(value)});
    }
    return NetworkAccess::of(network).addLayer(type, inputs.data(), static_cast<int32_t>(inputs.size()),
                                               settings.data(), settings.size()) != nullptr;
}

void bindTensor(nb::module_& module) {
    using Range = std::optional<std::pair<float, float>>;
    nb::class_<ITensor>(module, "ITensor")
        .def_prop_rw("name", &ITensor::getName, &ITensor::setName)
        .def_prop_rw("shape", &ITensor::getDimensions, &ITensor::setDimensions)
        .def_prop_rw("dtype", &ITensor::getType, &ITensor::setType)
        .def_prop_rw("allowed_formats", &ITensor::getAllowedFormats, &ITensor::setAllowedFormats)
        .def_prop_ro("is_network_input", &ITensor::isNetworkInput)
        .def_prop_ro("is_network_output", &ITensor::isNetworkOutput)
        .def_prop_ro("is_shape_tensor", &ITensor::isShapeTensor)
        .def_prop_ro("is_execution_tensor", &ITensor::isExecutionTensor)
        .def_prop_rw("location", &ITensor::getLocation, &ITensor::setLocation)
        .def_prop_rw("broadcast_across_batch", &ITensor::getBroadcastAcrossBatch, &ITensor::setBroadcastAcrossBatch)
        .def("set_dimension_name", &ITensor::setDimensionName, "index"_a, "name"_a)
        .def("get_dimension_name", &ITensor::getDimensionName, "index"_a)
        .def("reset_dynamic_range", &ITensor::resetDynamicRange)
        .def("set_dynamic_range", &ITensor::setDynamicRange, "min"_a, "max"_a)
        .def_prop_rw(
            "dynamic_range",
            [](ITensor const& self) {
                return self.dynamicRangeIsSet() ? Range({self.getDynamicRangeMin(), self.getDynamicRangeMax()})
                                                : Range();
            },
            [](ITensor& self, std::pair<float, float> range) { self.setDynamicRange(range.first, range.second); });
}

void bindLayer(nb::module_& module) {
    using apiv::Field;
    nb::class_<ILayer>(module, "Layer")
        .def_prop_rw("name", &ILayer::getName, &ILayer::setName)
        .def_prop_rw("precision", &ILayer::getPrecision, &ILayer::setPrecision)
        .def_prop_ro("precision_is_set", &ILayer::precisionIsSet)
        .def("reset_precision", &ILayer::resetPrecision)
        .def_prop_ro("type", &ILayer::getType)
        .def_prop_ro("num_inputs", &ILayer::getNbInputs)
        .def_prop_ro("num_outputs", &ILayer::getNbOutputs)
        .def("get_input", &ILayer::getInput, "index"_a, kOwnedByParent)
        .def("get_output", &ILayer::getOutput, "index"_a, kOwnedByParent)
        .def("set_input", &ILayer::setInput, "index"_a, "tensor"_a)
        .def_prop_rw("metadata", &ILayer::getMetadata, &ILayer::setMetadata)
        .def("output_type_is_set", &ILayer::outputTypeIsSet, "index"_a)
        .def("reset_output_type", &ILayer::resetOutputType, "index"_a)
        .def("get_output_type", &ILayer::getOutputType, "index"_a)
        .def("set_output_type", &ILayer::setOutputType, "index"_a, "dtype"_a)
        .def_prop_ro("_address", [](ILayer const& self) { return addressOf(&self); })
        .def("_set",
             [](ILayer& self, int32_t field, nb::handle value) {
                 return LayerAccess::of(self).set(static_cast<Field>(field), fieldValueOf(value));
             })
        .def("_integer", [](ILayer const& self, int32_t field) { return fieldOf(self, field).integer; })
        .def("_real", [](ILayer const& self, int32_t field) { return fieldOf(self, field).real; })
        .def("_dims", [](ILayer const& self, int32_t field) { return fieldOf(self, field).dims; })
        .def("_weights", [](ILayer const& self, int32_t field) { return fieldOf(self, field).weights; })
        .def("_text", [](ILayer const& self, int32_t field) { return fieldOf(self, field).text; })
#ifdef KILN_TENSORRT_10
        .def("_clear_input", [](ILayer& self, int32_t index) { return LayerAccess::of(self).clearInput(index); })
#else
        .def("_set_gate", [](ILayer& self, int32_t layer, RNNGateType gate, bool ofInput, int32_t field, Weights weights) {
            LayerAccess::of(self).setGateWeights(layer, gate, ofInput, static_cast<Field>(field), weights);
        })
        .def("_gate", [](ILayer const& self, int32_t layer, RNNGateType gate, bool ofInput, int32_t field) {
            return LayerAccess::of(self).getGateWeights(layer, gate, ofInput, static_cast<Field>(field));
        })
#endif
        .def(
            "_loop", [](ILayer const& self) { return LayerAccess::of(self).getLoop(); }, nb::rv_policy::reference)
        .def(
            "_conditional", [](ILayer const& self) { return LayerAccess::of(self).getConditional(); },
            nb::rv_policy::reference);
}

/// Their add methods say whether the network has a new last layer.
void bindConstructs(nb::module_& module) {
    nb::class_<ILoop>(module, "Loop")
        .def_prop_rw("name", &ILoop::getName, &ILoop::setName)
        .def("add_recurrence", [](ILoop& self, ITensor& initial) { return self.addRecurrence(initial) != nullptr; })
        .def("add_iterator", [](ILoop& self, ITensor& tensor, int32_t axis,
                                bool reverse) { return self.addIterator(tensor, axis, reverse) != nullptr; })
        .def("add_trip_limit",
             [](ILoop& self, ITensor& tensor, TripLimit kind) { return self.addTripLimit(tensor, kind) != nullptr; })
        .def("add_loop_output", [](ILoop& self, ITensor& tensor, LoopOutput kind, int32_t axis) {
            return self.addLoopOutput(tensor, kind, axis) != nullptr;
        });
    using If = IIfConditional;
    nb::class_<If>(module, "Conditional")
        .def_prop_rw("name", &If::getName, &If::setName)
        .def("set_condition", [](If& self, ITensor& condition) { return self.setCondition(condition) != nullptr; })
        .def("add_input", [](If& self, ITensor& input) { return self.addInput(input) != nullptr; })
        .def("add_output",
             [](If& self, ITensor& ifTrue, ITensor& ifFalse) { return self.addOutput(ifTrue, ifFalse) != nullptr; });
}

} // namespace

void bindNetwork(nb::module_& module) {
    bindTensor(module);
    bindLayer(module);
    bindConstructs(module);
    classWithRecorder<Network>(module, "Network")
        .def_prop_rw("name", &Network::getName, &Network::setName)
        .def_prop_ro("has_implicit_batch_dimension", &Network::hasImplicitBatchDimension)
        .def_prop_ro("num_inputs", &Network::getNbInputs)
        .def_prop_ro("num_outputs", &Network::getNbOutputs)
        .def_prop_ro("num_layers", &Network::getNbLayers)
        .def("get_input", &Network::getInput, "index"_a, kOwnedByParent)
        .def("get_output", &Network::getOutput, "index"_a, kOwnedByParent)
        .def_prop_ro("builder", &Network::getBuilder, nb::rv_policy::reference)
        .def("remove_tensor", &Network::removeTensor, "tensor"_a)
        .def("mark_output_for_shapes", &Network::markOutputForShapes, "tensor"_a)
        .def("unmark_output_for_shapes", &Network::unmarkOutputForShapes, "tensor"_a)
        .def("mark_output", &Network::markOutput, "tensor"_a)
        .def("unmark_output", &Network::unmarkOutput, "tensor"_a)
        .def("add_input", &Network::addInput, "name"_a, "dtype"_a, "shape"_a, kOwnedByParent)
        .def("_add_layer", addLayer)
        .def("_add_loop", &Network::addLoop, nb::rv_policy::reference)
        .def("_add_conditional", &Network::addIfConditional, nb::rv_policy::reference)
        .def("_set_weights_name", &Network::setWeightsName)
        .def("_layer", [](Network const& self, int32_t index, nb::type_object_t<ILayer> const& type) {
            ILayer* const layer = self.getLayer(index);
            return layer != nullptr ? nb::inst_reference(type, layer, nb::find(self)) : nb::none();
        });
}

} // namespace kiln::python
