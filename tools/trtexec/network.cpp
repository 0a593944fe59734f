#include "tools/trtexec/network.h"

#include "tools/lib/driver/building/stated_shapes.h"
#include "tools/trtexec/log.h"

#include <NvOnnxParser.h>
#ifndef KILN_TENSORRT_10
#include <NvCaffeParser.h>
#include <NvUffParser.h>
#endif

#include <algorithm>

namespace kiln::trtexec {
namespace {

using namespace nvinfer1;

// In the order of DataType and of TensorFormat.
constexpr char const* kTypes = "fp32|fp16|int8|int32|bool|uint8|fp8|bf16|int64";
constexpr char const* kFormats = "chw|chw2|hwc8|chw4|chw16|chw32|dhwc8|cdhw32|hwc|dla_linear|dla_hwc4|hwc16|dhwc";

template <typename Part>
std::vector<Part*> listOf(INetworkDefinition const& network, int32_t count,
                          Part* (INetworkDefinition::*get)(int32_t) const noexcept) {
    std::vector<Part*> parts;
    for (int32_t index = 0; index < count; ++index) {
        parts.push_back((network.*get)(index));
    }
    return parts;
}

void readOnnx(Arguments const& arguments, INetworkDefinition& network, ILogger& logger) {
    auto const parser = required(nvonnxparser::createParser(network, logger), "there is no ONNX parser");
#ifdef KILN_TENSORRT_10
    if (arguments.has("enablePluginOverride")) {
        parser->setFlag(nvonnxparser::OnnxParserFlag::kENABLE_PLUGIN_OVERRIDE);
    }
#endif
    if (!parser->parseFromFile(arguments.value("onnx").c_str(), 0)) {
        fail("Failed to parse onnx file");
    }
}

#ifdef KILN_TENSORRT_10
void readCaffe(Arguments const& /*arguments*/, INetworkDefinition& /*network*/) {
    fail("Caffe models need the trtexec of version 8");
}
void readUff(Arguments const& /*arguments*/, INetworkDefinition& /*network*/) {
    fail("UFF models need the trtexec of version 8");
}
#else
Strings outputNames(Arguments const& arguments) {
    if (!arguments.has("output")) {
        throw UsageError("a Caffe or UFF model needs --output=NAME");
    }
    return driver::split(driver::join(arguments.values("output"), ","), ",");
}

void readCaffe(Arguments const& arguments, INetworkDefinition& network) {
    if (!arguments.has("model")) {
        throw UsageError("--deploy needs its weights: give --model=FILE.caffemodel");
    }
    auto const parser = required(nvcaffeparser1::createCaffeParser(), "there is no Caffe parser");
    auto const* const blobs =
        parser->parse(arguments.value("deploy").c_str(), arguments.value("model").c_str(), network, DataType::kFLOAT);
    if (blobs == nullptr) {
        fail("Failed to parse caffe model or prototxt");
    }
    for (std::string const& name : outputNames(arguments)) {
        ITensor* const blob = blobs->find(name.c_str());
        if (blob == nullptr) {
            fail("--output: the model has no blob '", name, "'");
        }
        network.markOutput(*blob);
    }
}

void readUff(Arguments const& arguments, INetworkDefinition& network) {
    using nvuffparser::UffInputOrder;
    auto const parser = required(nvuffparser::createUffParser(), "there is no UFF parser");
    bool succeeded = true;
    for (std::string const& entry : arguments.values("uffInput")) {
        Strings const parts = driver::split(entry, ",");
        Ints const lengths = driver::about(
            "--uffInput", [&] { return driver::parseLengths(driver::join({parts.begin() + 1, parts.end()}, "x")); });
        UffInputOrder const order = arguments.has("uffNHWC") ? UffInputOrder::kNHWC : UffInputOrder::kNCHW;
        succeeded = parser->registerInput(parts[0].c_str(), toDims(lengths), order) && succeeded;
    }
    for (std::string const& name : outputNames(arguments)) {
        succeeded = parser->registerOutput(name.c_str()) && succeeded;
    }
    if (!succeeded || !parser->parse(arguments.value("uff").c_str(), network)) {
        fail("Failed to parse uff file");
    }
}
#endif

void setFormats(Arguments const& arguments, std::string const& flag, std::vector<ITensor*> const& tensors) {
    Strings const entries = driver::split(arguments.value(flag), ",");
    if (entries.size() > 1 && entries.size() != tensors.size()) {
        throw UsageError(text("--", flag, " has ", entries.size(), " entries; give one, or ", tensors.size()));
    }
    for (size_t index = 0; !entries.empty() && index < tensors.size(); ++index) {
        Strings const words = driver::split(entries[index % entries.size()], ":+");
        if (words.size() < 2) {
            throw UsageError(text("--", flag, ": expected TYPE:FORMAT, such as fp16:chw"));
        }
        TensorFormats formats = 0;
        for (auto word = words.begin() + 1; word != words.end(); ++word) {
            formats |= apiv::bitOf(choiceOf(*word, kFormats, flag));
        }
        tensors[index]->setType(static_cast<DataType>(choiceOf(words[0], kTypes, flag)));
        tensors[index]->setAllowedFormats(formats);
    }
}

/// A node that became several layers gives them its name, with "#" and a number.
bool isNamed(ILayer const* layer, std::string const& name) {
    return layer->getName() == name || std::string_view(layer->getName()).starts_with(name + "#");
}

template <typename Apply>
void setLayerTypes(Arguments const& arguments, std::string const& flag, INetworkDefinition& network,
                   Apply const& apply) {
    std::vector<ILayer*> const layers = layersOf(network);
    std::map<ILayer*, DataType> types;
    for (auto const& [name, word] : namedValues(arguments, flag)) {
        auto const type = static_cast<DataType>(choiceOf(word, kTypes, flag));
        bool isFound = name == "*";
        for (ILayer* const layer : layers) {
            if (isNamed(layer, name)) {
                types[layer] = type;
                isFound = true;
            } else if (name == "*" && layer->getType() != LayerType::kCONSTANT && layer->getNbOutputs() > 0 &&
                       layer->getOutput(0)->getType() == DataType::kFLOAT) {
                types.try_emplace(layer, type);
            }
        }
        if (!isFound) {
            fail("--", flag, ": the network has no layer '", name, "'");
        }
    }
    for (auto const& [layer, type] : types) {
        apply(*layer, type);
    }
}

void refuseBeside(Arguments const& arguments, char const* model, Strings const& flags) {
    for (std::string const& flag : flags) {
        if (arguments.has(model) && arguments.has(flag)) {
            throw UsageError(text("--", flag, " does not go with --", model));
        }
    }
}

} // namespace

std::vector<ITensor*> inputsOf(INetworkDefinition const& network) {
    return listOf(network, network.getNbInputs(), &INetworkDefinition::getInput);
}

std::vector<ILayer*> layersOf(INetworkDefinition const& network) {
    return listOf(network, network.getNbLayers(), &INetworkDefinition::getLayer);
}

Dims toDims(Ints const& lengths) {
    if (lengths.size() > Dims::MAX_DIMS || !std::ranges::all_of(lengths, std::in_range<KILN_LENGTH, int64_t>)) {
        fail("the shape ", lengths, " is too large");
    }
    Dims dims{static_cast<int32_t>(lengths.size()), {}};
    std::ranges::copy(lengths, dims.d);
    return dims;
}

std::unique_ptr<INetworkDefinition> readNetwork(Arguments const& arguments, IBuilder& builder) {
    refuseBeside(arguments, "onnx", {"deploy", "model", "uff", "uffInput", "uffNHWC", "output", "maxBatch"});
    refuseBeside(arguments, "deploy", {"uff", "uffInput", "uffNHWC"});
    refuseBeside(arguments, "uff", {"model"});
    refuseBeside(arguments, "explicitBatch", {"maxBatch"});
    bool const isExplicit = arguments.has("onnx") || arguments.has("explicitBatch");
    uint32_t flags = isExplicit ? apiv::bitOf(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH) : 0;
#ifdef KILN_TENSORRT_10
    flags |= arguments.has("stronglyTyped") ? apiv::bitOf(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED) : 0;
#endif
    auto network = required(builder.createNetworkV2(flags), "Network creation failed");
    if (arguments.has("onnx")) {
        readOnnx(arguments, *network, *builder.getLogger());
    } else if (arguments.has("deploy")) {
        readCaffe(arguments, *network);
    } else if (arguments.has("uff")) {
        readUff(arguments, *network);
    } else {
        throw UsageError("give a model with --onnx, --deploy or --uff, or a plan with --loadEngine");
    }
    setFormats(arguments, "inputIOFormats", inputsOf(*network));
    setFormats(arguments, "outputIOFormats", listOf(*network, network->getNbOutputs(), &INetworkDefinition::getOutput));
    setLayerTypes(arguments, "layerPrecisions", *network,
                  [](ILayer& layer, DataType type) { layer.setPrecision(type); });
    setLayerTypes(arguments, "layerOutputTypes", *network,
                  [](ILayer& layer, DataType type) { layer.setOutputType(0, type); });
    return network;
}

} // namespace kiln::trtexec
