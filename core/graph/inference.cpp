#include "core/graph/inference.h"

namespace kiln::core {
namespace {

class Collector final : public VInference {
public:
    Collector(NodeImpl const& node, DimPool& dims) : mNode(node), mDims(dims) {}

    void addOutput(Type type, Span<Dim> shape) noexcept override {
        result.outputs.push_back({type, {shape.begin(), shape.end()}, std::nullopt});
    }
    void setElements(Span<Dim> elements) noexcept override {
        if (!result.outputs.empty()) {
            result.outputs.back().elements.emplace(elements.begin(), elements.end());
        }
    }
    Dim addSymbol(Dim max) noexcept override {
        bool const isBounded = rangeOf(max).max >= 0;
        return result.symbols.emplace_back(mDims.addSymbol(
            text(mNode.name, ".size", result.symbols.size()), isBounded ? DimRange{0, rangeOf(max).max} : kAnyInteger,
            isBounded && optimumOf(max) < INT64_MAX ? optimumOf(max) : 1));
    }
    bool require(Dim condition, char const* message, VErrorSink& error) noexcept override {
        if (condition == 0) {
            error.fail(message);
            return false;
        }
        result.requirements.push_back({condition, message});
        return true;
    }

    Inferred result;

private:
    NodeImpl const& mNode;
    DimPool& mDims;
};

} // namespace

Inferred infer(NodeImpl const& node, DimPool& dims) {
    NodeInfo bare = node;
    bare.outputs = {};
    bare.symbols = {};
    Collector collector(node, dims);
    Checked checked;
    if (!checked(node.definition->infer(bare, collector, checked)) || collector.result.outputs.empty()) {
        fail("its shape rule gave no output");
    }
    return std::move(collector.result);
}

} // namespace kiln::core
