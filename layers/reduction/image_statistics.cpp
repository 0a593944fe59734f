// Group norm, and squeeze and excitation, which are defined by the nodes that they stand for.
#include "layers/common/composed.h"
#include "layers/common/epilogue.h"
#include "layers/common/rules.h"

#include <kiln/ops/image_statistics.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/window.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

void expectImage(Value image) {
    expectFloat(image, "the input");
    expectWithin(image.rank(), 3, kMaxRank - 1, "the input's rank");
    if (!image.dim(1).isConstant()) {
        fail("the channels of its input ", image.shape(), " must be a constant");
    }
}

/// `leading`, and then the node's inputs from `first` up to `last`.
Values withOperands(Values leading, Node node, size_t first, size_t last) {
    for (size_t index = first; index < last; ++index) {
        leading.push_back(node.input(index));
    }
    return leading;
}

class GroupNormalizeOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        auto const norm = node.as<ops::GroupNormalize>();
        expectAtLeastInputs(node, 1);
        Value const image = node.input();
        expectImage(image);
        expectWithin(norm.groups, 1, INT32_MAX, "'groups'");
        expectFinite(norm.epsilon, "'epsilon'");
        if (!isMultipleOf(image.dim(1), norm.groups)) {
            fail("the channels of its input ", image.shape(), " cannot be split into ", norm.groups, " groups");
        }
        inferEpilogue(node, result, 1, norm.epilogue, image.type(), image.shape());
        for (Value const operand : node.inputs()) {
            if (operand.rank() >= image.rank() - 1 && !operand.dim(1 - image.rank()).isConstant()) {
                fail("the channels of the epilogue's operand ", operand.shape(), " must be a constant");
            }
        }
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const norm = node.as<ops::GroupNormalize>();
        Values inputs = node.inputs();
        for (Value& input : inputs) {
            Shape shape = joined(Shape(node.input().rank() - input.rank(), 1), input.shape());
            Dim const groups = shape[1] == 1 ? 1 : norm.groups;
            shape[1] = floorDiv(shape[1], groups);
            shape.insert(shape.begin() + 1, groups);
            input = ops::reshape(graph, input, shape);
        }
        ops::Normalize const plain{.firstAxis = 2, .epsilon = norm.epsilon, .epilogue = norm.epilogue};
        return {ops::reshape(graph, graph.add(plain, inputs), node.input().shape())};
    }
};

class ExciteOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        auto const excite = node.as<ops::Excite>();
        expectAtLeastInputs(node, excite.firstEpilogueOperand());
        Value const image = node.input();
        expectImage(image);
        expectRank(node.input(1), image.rank(), "the first weights");
        auto const onePixel = [&](Dim first, Dim second) {
            return joined({first, second}, Shape(image.rank() - 2, 1));
        };
        Dim const channels = image.dim(1);
        Dim const hidden = node.input(1).dim(0);
        if (!hidden.isConstant() || node.input(1).shape() != onePixel(hidden, channels) ||
            node.input(2).shape() != onePixel(channels, hidden)) {
            fail("the weights ", node.input(1).shape(), " and ", node.input(2).shape(), " do not suit the input ",
                 image.shape());
        }
        auto const typeOf = [&](Program const& program, std::vector<Type> types, size_t first, size_t last,
                                Shape const& shape) {
            return typeAfter(result, program, std::move(types), withOperands({}, node, first, last), shape);
        };
        expectType(node.input(1), image.type(), "the first weights");
        expectType(node.input(2),
                   typeOf(excite.squeeze, {image.type()}, ops::Excite::firstSqueezeOperand(), excite.firstGateOperand(),
                          onePixel(image.dim(0), hidden)),
                   "the second weights");
        expectFloat(node.input(2), "the second weights");
        Type const gate = typeOf(excite.gate, {node.input(2).type()}, excite.firstGateOperand(),
                                 excite.firstEpilogueOperand(), onePixel(image.dim(0), channels));
        result.output(typeOf(excite.epilogue, {image.type(), gate}, excite.firstEpilogueOperand(), node.inputCount(),
                             image.shape()),
                      image.shape());
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const excite = node.as<ops::Excite>();
        Value const image = node.input();
        Ints axes = axisOrder(Layout::kLinear, image.rank());
        axes.erase(axes.begin(), axes.begin() + 2);
        auto const multiply = [&](Value input, Value weights, Program const& epilogue, size_t first, size_t last) {
            Ints const ones(axes.size(), 1);
            Shape const zeros(axes.size(), 0);
            return graph.add(ops::Conv{ones, ones, zeros, zeros, 1, epilogue},
                             withOperands({input, weights}, node, first, last));
        };
        Value const hidden = multiply(ops::reduce(graph, image, ops::Reduction::kMean, axes), node.input(1),
                                      excite.squeeze, ops::Excite::firstSqueezeOperand(), excite.firstGateOperand());
        Value const gate =
            multiply(hidden, node.input(2), excite.gate, excite.firstGateOperand(), excite.firstEpilogueOperand());
        return {ops::pointwise(graph, excite.epilogue,
                               withOperands({image, gate}, node, excite.firstEpilogueOperand(), node.inputCount()))};
    }
};

KILN_REGISTER(registry) {
    registry.addOp<GroupNormalizeOp>(ops::GroupNormalize::op());
    registry.addOp<ExciteOp>(ops::Excite::op());
}

} // namespace
} // namespace kiln::layers
