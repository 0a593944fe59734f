// What can be told of an ONNX file without decoding it.
#pragma once

#include <kiln/sdk/error.h>

#include <set>

namespace kiln::parsers::onnx {

/// Of a model with its subgraphs and functions, or of a single tensor.
class Survey {
public:
    /// Fails as soon as it has seen too many nodes.
    explicit Survey(Span<char> file);

    /// Where tensors say that their external data is.
    std::set<std::string> const& locations() const { return mLocations; }

private:
    void readGraph(Span<char> graph, int depth);
    void readFunction(Span<char> function);
    void readNode(Span<char> node, int depth);
    void readAttribute(Span<char> attribute, int depth);
    void readTensor(Span<char> tensor);
    void readSparseTensor(Span<char> sparse);
    void readExternalEntry(Span<char> entry);

    int64_t mNodeCount = 0;
    std::set<std::string> mLocations;
};

} // namespace kiln::parsers::onnx
