// The network and its parser.
#include "tools/python/nvinfer/bindings.h"

#include <NvOnnxParser.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

namespace kiln::python {
namespace {

using nvonnxparser::IParser;
using nvonnxparser::IParserError;

void bindDefinition(nb::module_& module) {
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
    nb::class_<ILayer>(module, "ILayer")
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
        .def_prop_ro("has_explicit_precision", &Network::hasExplicitPrecision)
        .def_prop_ro("builder", &Network::getBuilder, nb::rv_policy::reference)
        .def("remove_tensor", &Network::removeTensor, "tensor"_a)
        .def("mark_output_for_shapes", &Network::markOutputForShapes, "tensor"_a)
        .def("unmark_output_for_shapes", &Network::unmarkOutputForShapes, "tensor"_a)
        .def("mark_output", &Network::markOutput, "tensor"_a)
        .def("unmark_output", &Network::unmarkOutput, "tensor"_a);
}

/// A copy, which outlasts clear_errors().
struct ParserError {
    nvonnxparser::ErrorCode code;
    std::string desc;
    std::string file;
    int line;
    std::string func;
    int node;
};

void bindParser(nb::module_& module) {
    auto const describe = [](ParserError const& self) { return self.desc.c_str(); };
    nb::class_<ParserError>(module, "ParserError")
        .def("desc", describe)
        .def("__str__", describe)
        .def("__repr__", describe)
        .def("code", [](ParserError const& self) { return self.code; })
        .def("file", [](ParserError const& self) { return self.file.c_str(); })
        .def("line", [](ParserError const& self) { return self.line; })
        .def("func", [](ParserError const& self) { return self.func.c_str(); })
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
                return runWithoutGil([&] {
                    return self.parse(bytes.view().data(), bytes.view().size(), path ? path->c_str() : nullptr);
                });
            },
            "model"_a, "path"_a = nb::none())
        .def(
            "parse_from_file",
            [](IParser& self, std::filesystem::path const& path) {
                return runWithoutGil([&] { return self.parseFromFile(path.c_str(), 0); });
            },
            "model"_a)
        .def_prop_rw("flags", &IParser::getFlags, &IParser::setFlags)
        .def("set_flag", &IParser::setFlag, "flag"_a)
        .def("clear_flag", &IParser::clearFlag, "flag"_a)
        .def("get_flag", &IParser::getFlag, "flag"_a)
        .def("supports_operator", &IParser::supportsOperator, "op_name"_a)
        .def_prop_ro("num_errors", &IParser::getNbErrors)
        .def("clear_errors", &IParser::clearErrors)
        .def(
            "get_error",
            [](IParser const& self, int index) {
                IParserError const* const error = self.getError(index);
                if (error == nullptr) {
                    throw nb::index_error();
                }
                return ParserError{error->code(), error->desc(), error->file(),
                                   error->line(), error->func(), error->node()};
            },
            "index"_a);
}

} // namespace

void bindNetwork(nb::module_& module) {
    bindDefinition(module);
    bindParser(module);
}

} // namespace kiln::python
