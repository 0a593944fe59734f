#include "layers/common/products.h"

#include "layers/common/rules.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::layers {
namespace {

constexpr int64_t kDepthAlignment = 16;

Value foldedIfConstant(Graph const& graph, Value value) {
    Value const folded = value.producer().input().isConstant() ? graph.evaluate(value) : Value();
    return folded ? folded : value;
}

Value lengthened(Graph const& graph, Value factor, int64_t axis) {
    ops::Pad pad{Shape(factor.rank(), 0), Shape(factor.rank(), 0)};
    pad.after[factor.axis(axis)] = kDepthAlignment - floorMod(factor.dim(axis), kDepthAlignment);
    return foldedIfConstant(graph, graph.add(pad, {factor, graph.scalar(0, factor.type())}));
}

} // namespace

void expectFactorTypes(Type first, Type second, bool isQuantized) {
    if (!isQuantized && (first != second || first == Type::kBool)) {
        fail("it multiplies numbers of one type, but not ", first, " by ", second);
    }
    if (isQuantized && (first == Type::kInt8 || first == Type::kUInt8 ? second != Type::kInt8
                                                                      : first != Type::kFloat8 || second != first)) {
        fail("it multiplies int8 or uint8 by int8, or float8 by float8, but not ", first, " by ", second);
    }
}

void checkFactorTypes(Node node, bool isQuantized) {
    expectAtLeastInputs(node, 2);
    if (!isQuantized) {
        expectNumber(node.input(0), "the first operand");
        expectType(node.input(1), node.input(0).type(), "the second operand");
    }
    expectFactorTypes(node.input(0).type(), node.input(1).type(), isQuantized);
}

Shape shapeAfterPixelConv(Inference result, Shape image, Value weights) {
    expectRank(weights, std::ssize(image), "the weights");
    requireEqual(result, image[1], weights.dim(1), "the depths of the factors");
    for (Dim const taps : axesOf(weights, 2)) {
        requireEqual(result, taps, 1, "a window and one pixel");
    }
    image[1] = weights.dim(0);
    return image;
}

Values withAlignedDepth(Node node, Graph const& graph, int64_t inputAxis, int64_t weightAxis) {
    Dim const depth = node.input().dim(inputAxis);
    if (!depth.isConstant() || depth != node.input(1).dim(weightAxis) || isMultipleOf(depth, kDepthAlignment)) {
        return {};
    }
    Values inputs = node.inputs();
    inputs[0] = lengthened(graph, inputs[0], inputAxis);
    inputs[1] = lengthened(graph, inputs[1], weightAxis);
    return inputs;
}

Values withFloatFactors(Node node, Graph const& graph) {
    Values inputs = node.inputs();
    for (size_t index = 0; index < 2; ++index) {
        inputs[index] = foldedIfConstant(graph, ops::cast(graph, inputs[index], Type::kFloat32));
    }
    return inputs;
}

} // namespace kiln::layers
