// The Caffe and UFF parsers of 8.6.
#include "tools/python/nvinfer/plugins.h"

#include <NvCaffeParser.h>
#include <NvUffParser.h>
#include <nanobind/stl/filesystem.h>

namespace nanobind::detail {
KILN_NAMED_ENUM(nvuffparser::UffInputOrder, "UffInputOrder");
} // namespace nanobind::detail

namespace kiln::python {
namespace {

using nvcaffeparser1::IBlobNameToTensor;
using nvcaffeparser1::ICaffeParser;
using nvcaffeparser1::IPluginFactoryV2;
using nvuffparser::IUffParser;
using Path = std::filesystem::path const&;

class CaffePluginFactory final : public IPluginFactoryV2 {
public:
    bool isPluginV2(char const* layer) noexcept override {
        return ask<bool, IPluginFactoryV2>(this, "is_plugin_v2", layer);
    }
    IPluginV2* createPlugin(char const* layer, Weights const* weights, int32_t count,
                            char const* /*space*/) noexcept override {
        mMade.push_back(
            ask<CompiledV2, IPluginFactoryV2>(this, "create_plugin", layer, std::vector(weights, weights + count)));
        return mMade.back().plugin.get();
    }

private:
    std::vector<CompiledV2> mMade;
};

nb::object readBinaryProto(ICaffeParser& parser, Path path) {
    std::unique_ptr<nvcaffeparser1::IBinaryProtoBlob> const blob(parser.parseBinaryProto(path.c_str()));
    if (!blob) {
        nb::raise("'%s' cannot be read; the log says why", path.c_str());
    }
    Dims4 const dims = blob->getDimensions();
    Weights const weights{blob->getDataType(), blob->getData(), int64_t{dims.d[0]} * dims.d[1] * dims.d[2] * dims.d[3]};
    return nb::cast(weights).attr("numpy")().attr("copy")();
}

void bindCaffe(nb::module_& module) {
    nb::class_<IPluginFactoryV2, CaffePluginFactory>(module, "ICaffePluginFactoryV2").def(nb::init<>());
    nb::class_<IBlobNameToTensor>(module, "IBlobNameToTensor")
        .def("find", &IBlobNameToTensor::find, "name"_a, kOwnedByParent);
    classWithRecorder<ICaffeParser>(module, "CaffeParser")
        .def(nb::new_([] { return nvcaffeparser1::createCaffeParser(); }))
        .def(
            "parse",
            [](ICaffeParser& self, Path deploy, Path model, INetworkDefinition& network, DataType type) {
                return runWithoutGil([&] { return self.parse(deploy.c_str(), model.c_str(), network, type); });
            },
            "deploy"_a, "model"_a, "network"_a, "dtype"_a, kOwnedByParent, nb::keep_alive<0, 4>())
        .def(
            "parse_buffer",
            [](ICaffeParser& self, nb::handle deploy, nb::handle model, INetworkDefinition& network, DataType type) {
                Bytes const text(deploy);
                Bytes const weights(model);
                auto const start = [](Bytes const& bytes) {
                    return reinterpret_cast<uint8_t const*>(bytes.view().data());
                };
                return runWithoutGil([&] {
                    return self.parseBuffers(start(text), text.view().size(), start(weights), weights.view().size(),
                                             network, type);
                });
            },
            "deploy_buffer"_a, "model_buffer"_a, "network"_a, "dtype"_a, kOwnedByParent, nb::keep_alive<0, 4>())
        .def("parse_binary_proto", readBinaryProto, "filename"_a)
        .def_prop_rw("protobuf_buffer_size", nullptr, &ICaffeParser::setProtobufBufferSize)
        .def_prop_rw("plugin_namespace", nullptr, &ICaffeParser::setPluginNamespace)
        .def_prop_rw("plugin_factory_v2", nullptr, &ICaffeParser::setPluginFactoryV2, nb::for_setter(HoldsArgument()));
    module.def("shutdown_protobuf_library", nvcaffeparser1::shutdownProtobufLibrary);
}

void bindUff(nb::module_& module) {
    using Order = nvuffparser::UffInputOrder;
    using MaybeType = std::optional<DataType>;
    classWithRecorder<IUffParser>(module, "UffParser")
        .def(nb::new_([] { return nvuffparser::createUffParser(); }))
        .def(
            "register_input",
            [](IUffParser& self, char const* name, Dims shape, std::optional<Order> order) {
                return self.registerInput(name, shape, order.value_or(Order::kNCHW));
            },
            "name"_a, "shape"_a, "order"_a = nb::none())
        .def("register_output", &IUffParser::registerOutput, "name"_a)
        .def(
            "parse",
            [](IUffParser& self, Path path, INetworkDefinition& network, MaybeType type) {
                return runWithoutGil(
                    [&] { return self.parse(path.c_str(), network, type.value_or(DataType::kFLOAT)); });
            },
            "file"_a, "network"_a, "weights_type"_a = nb::none())
        .def(
            "parse_buffer",
            [](IUffParser& self, nb::handle model, INetworkDefinition& network, MaybeType type) {
                Bytes const bytes(model);
                return runWithoutGil([&] {
                    return self.parseBuffer(bytes.view().data(), bytes.view().size(), network,
                                            type.value_or(DataType::kFLOAT));
                });
            },
            "buffer"_a, "network"_a, "weights_type"_a = nb::none())
        .def_prop_ro("uff_required_version_major", &IUffParser::getUffRequiredVersionMajor)
        .def_prop_ro("uff_required_version_minor", &IUffParser::getUffRequiredVersionMinor)
        .def_prop_ro("uff_required_version_patch", &IUffParser::getUffRequiredVersionPatch)
        .def_prop_rw("plugin_namespace", nullptr, &IUffParser::setPluginNamespace);
}

} // namespace

void bindOlderParsers(nb::module_& module) {
    bindCaffe(module);
    bindUff(module);
}

} // namespace kiln::python
