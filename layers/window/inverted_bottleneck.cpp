// The block of a mobile network, which is defined by the convolutions that it stands for.
#include "layers/common/composed.h"
#include "layers/common/products.h"
#include "layers/common/rules.h"
#include "layers/window/geometry.h"

#include <kiln/ops/inverted_bottleneck.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

struct Stage {
    ops::Conv conv;
    /// The weights, and the epilogue's operands.
    Values inputs;
    bool isDepthwise = false;

    bool isQuantized() const { return sizeOf(inputs[0].type()) == 1; }
};

std::vector<Stage> stagesOf(Node node) {
    auto const block = node.as<ops::InvertedBottleneck>();
    size_t const split = block.projectingWeights();
    expectInputs(node, split + (block.projects ? std::max<size_t>(inputCount(block.projection), 1) : 0));
    expectAtLeastRank(node.input(), 3, "the input");
    Ints const ones(node.input().rank() - 2, 1);
    Shape const zeros(ones.size(), 0);
    std::vector<Stage> stages{
        {{ones, ones, zeros, zeros, 1, block.widening}, inputsBetween(node, 1, block.depthwiseWeights())},
        {static_cast<ops::Conv const&>(block), inputsBetween(node, block.depthwiseWeights(), split), true}};
    if (block.projects) {
        stages.push_back(
            {{ones, ones, zeros, zeros, 1, block.projection}, inputsBetween(node, split, node.inputCount())});
    }
    return stages;
}

Shape shapeAfter(Stage const& stage, Shape shape, Value input, Inference result) {
    Value const weights = stage.inputs[0];
    if (!stage.isDepthwise) {
        return shapeAfterPixelConv(result, shape, weights);
    }
    expectRank(weights, input.rank(), "the weights");
    requireEqual(result, shape[1], stage.conv.groups, "the wide channels and the groups");
    requireEqual(result, shape[1], weights.dim(0), "the wide channels and the depthwise filters");
    requireEqual(result, weights.dim(1), 1, "a depthwise filter's depth and one channel");
    Geometry const geometry(stage.conv, axesOf(weights, 2));
    geometry.check(input, result);
    shape = joined({shape[0], shape[1]}, geometry.positions(shape, result, false));
    requireShape(result, shape);
    return shape;
}

class InvertedBottleneckOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        std::vector<Stage> const stages = stagesOf(node);
        Type type = node.input().type();
        Shape shape = node.input().shape();
        for (Stage const& stage : stages) {
            expectFactorTypes(type, stage.inputs[0].type(), stage.isQuantized());
            shape = shapeAfter(stage, shape, node.input(), result);
            type = typeAfter(result, stage.conv.epilogue, {stage.isQuantized() ? Type::kFloat32 : type},
                             {stage.inputs.begin() + 1, stage.inputs.end()}, shape);
        }
        result.output(type, shape);
    }

    Values expand(Node node, Graph const& graph) const override {
        Value image = node.input();
        for (Stage const& stage : stagesOf(node)) {
            Values inputs = stage.inputs;
            inputs.insert(inputs.begin(), image);
            image =
                stage.isQuantized() ? graph.add(ops::QuantizedConv{stage.conv}, inputs) : graph.add(stage.conv, inputs);
        }
        return {image};
    }
};

KILN_REGISTER(registry) { registry.addOp<InvertedBottleneckOp>(ops::InvertedBottleneck::op()); }

} // namespace
} // namespace kiln::layers
