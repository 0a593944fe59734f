// Small ONNX models, and parsing them into a Net.
#pragma once

#include "tests/api/harness.h"
#include "tests/support/wire.h"

#include <NvOnnxParser.h>

namespace kiln::test {

/// `length` is a name or a number, as a field of a dimension.
inline std::string onnxInput(std::string const& name, int type, std::string const& length) {
    return field(11, field(1, name) + field(2, field(1, field(1, type) + field(2, field(1, length)))));
}

inline std::string onnxNode(std::string const& type, std::vector<std::string> const& inputs, std::string const& output,
                            std::string const& attributes = "") {
    std::string node = field(2, output) + field(3, output + "_node") + field(4, type) + attributes;
    for (std::string const& input : inputs) {
        node += field(1, input);
    }
    return field(1, node);
}

inline std::string onnxModel(std::string const& graph) {
    return field(1, 8) + field(8, field(2, 17)) + field(7, graph + field(12, field(1, "y")));
}

/// y = relu(x * w).
inline std::string scalingModel() {
    return onnxModel(onnxInput("x", kOnnxFloat, field(2, "n")) +
                     field(5, field(1, 1) + field(2, kOnnxFloat) + field(8, "w") + field(9, floatBytes({2}))) +
                     onnxNode("Mul", {"x", "w"}, "scaled") + onnxNode("Relu", {"scaled"}, "y"));
}

inline std::unique_ptr<nvonnxparser::IParser> parserOf(Net& net) {
    return std::unique_ptr<nvonnxparser::IParser>(nvonnxparser::createParser(*net.network, net.log));
}
inline bool parse(Net& net, std::string const& model) { return parserOf(net)->parse(model.data(), model.size()); }

inline ILayer* layerNamed(Net const& net, std::string const& name) {
    for (int32_t index = 0; index < net->getNbLayers(); ++index) {
        if (net->getLayer(index)->getName() == name) {
            return net->getLayer(index);
        }
    }
    return nullptr;
}

} // namespace kiln::test
