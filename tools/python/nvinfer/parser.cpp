// The ONNX parser, and the refitter that reads a model's weights.
#include "tools/python/nvinfer/bindings.h"

#include <nanobind/stl/filesystem.h>

namespace kiln::python {
namespace {

using nvonnxparser::IParser;
using MaybePath = std::optional<std::filesystem::path>;

/// A copy, which outlasts clear_errors().
nb::object errorObject(nvonnxparser::IParserError const* error) {
    if (error == nullptr) {
        throw nb::index_error();
    }
    return inPackage("_values", "ParserError")(error->code(), error->desc(), error->file(), error->line(),
                                               error->func(), error->node(), KILN_BY_VERSION("", error->nodeName()));
}

template <typename Reader>
nb::class_<Reader> classWithErrors(nb::module_& module, char const* name) {
    return nb::class_<Reader>(module, name)
        .def_prop_ro("num_errors", &Reader::getNbErrors)
        .def("clear_errors", &Reader::clearErrors)
        .def(
            "get_error", [](Reader const& self, int index) { return errorObject(self.getError(index)); }, "index"_a,
            nb::sig("def get_error(self, index: int) -> " KILN_PACKAGE ".ParserError"));
}

/// A method that takes a model's bytes, and the path that its external weights lie beside.
template <typename Reader, typename Method>
void defineForBytes(nb::class_<Reader>& bound, char const* name, Method method) {
    bound.def(
        name,
        [method](Reader& self, nb::handle model, MaybePath const& path) {
            Bytes const bytes(model);
            return runWithoutGil([&] {
                return (self.*method)(bytes.view().data(), bytes.view().size(), path ? path->c_str() : nullptr);
            });
        },
        "model"_a, "path"_a = nb::none());
}

nb::tuple supportsModel(IParser& parser, nb::handle model, MaybePath const& path) {
    Bytes const bytes(model);
    SubGraphCollection_t parts;
    bool const isSupported = runWithoutGil([&] {
        return parser.supportsModel(bytes.view().data(), bytes.view().size(), parts, path ? path->c_str() : nullptr);
    });
    nb::object const collection = inPackage("_values", "SubGraphCollection")();
    for (auto const& [nodes, isWhole] : parts) {
        collection.attr("append")(nb::make_tuple(inPackage("_values", "NodeIndices")(nodes), isWhole));
    }
    return nb::make_tuple(isSupported, collection);
}

#ifdef KILN_TENSORRT_10
template <typename Reader>
void defineLoading(nb::class_<Reader>& bound) {
    defineForBytes(bound, "load_model_proto", &Reader::loadModelProto);
    bound.def(
        "load_initializer",
        [](Reader& self, char const* name, Address data, size_t size) {
            return self.loadInitializer(name, data.pointer, size);
        },
        "name"_a, "data"_a, "size"_a);
}

void bindNewerParsing(nb::module_& module, nb::class_<IParser>& parser) {
    defineLoading(parser);
    defineForBytes(parser, "supports_model_v2", &IParser::supportsModelV2);
    parser.def("parse_model_proto", [](IParser& self) { return runWithoutGil([&] { return self.parseModelProto(); }); })
        .def_prop_ro("num_subgraphs", &IParser::getNbSubgraphs)
        .def("is_subgraph_supported", &IParser::isSubgraphSupported, "index"_a)
        .def(
            "get_subgraph_nodes",
            [](IParser& self, int64_t index) {
                int64_t count = 0;
                int64_t const* const nodes = self.getSubgraphNodes(index, count);
                return nodes != nullptr ? std::vector(nodes, nodes + count) : std::vector<int64_t>();
            },
            "index"_a)
        .def("get_layer_output_tensor", &IParser::getLayerOutputTensor, "name"_a, "i"_a, kOwnedByParent)
        .def("set_builder_config", &IParser::setBuilderConfig, "builder_config"_a);

    using Refitter = nvonnxparser::IParserRefitter;
    auto refitter = classWithErrors<Refitter>(module, "OnnxParserRefitter");
    defineLoading(refitter);
    defineForBytes(refitter, "refit_from_bytes", &Refitter::refitFromBytes);
    refitter
        .def(nb::new_(
                 [](IRefitter& target, ILogger& logger) { return nvonnxparser::createParserRefitter(target, logger); }),
             "refitter"_a, "logger"_a, nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>())
        .def(
            "refit_from_file",
            [](Refitter& self, std::filesystem::path const& path) {
                return runWithoutGil([&] { return self.refitFromFile(path.c_str()); });
            },
            "model"_a)
        .def("refit_model_proto", [](Refitter& self) { return runWithoutGil([&] { return self.refitModelProto(); }); });
}
#endif

} // namespace

void bindParser(nb::module_& module) {
    module.def("get_nv_onnx_parser_version", getNvOnnxParserVersion);
    auto parser = classWithErrors<IParser>(module, "OnnxParser");
    defineForBytes(parser, "parse", &IParser::parse);
    parser
        .def(nb::new_([](INetworkDefinition& network, ILogger& logger) {
                 return nvonnxparser::createParser(network, logger);
             }),
             "network"_a, "logger"_a, nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>())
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
        .def("supports_model", supportsModel, "model"_a, "path"_a = nb::none())
        .def(
            "parse_with_weight_descriptors",
            [](IParser& self, nb::handle model) { return nb::find(self).attr("parse")(model); }, "model"_a)
        // Plans hold no host code.
        .def("get_used_vc_plugin_libraries", [](IParser const& /*self*/) { return nb::list(); });
#ifdef KILN_TENSORRT_10
    bindNewerParsing(module, parser);
#endif
}

} // namespace kiln::python
