// A norm of an image that is reshaped into groups becomes a node with the image's own shape. Only that shape has a
// channels-last layout, in which the convolutions around it want their tensors.
#include "layers/rewrites/finish/image_statistics.h"
#include "layers/rewrites/support/axes.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/reduction.h>

namespace kiln::rewrites {
namespace {

bool normInImage(Node node, Graph const& graph, Environment environment) {
    auto const norm = node.as<ops::Normalize>();
    Node const reshape = source<ops::Reshape>(node.input());
    if (!reshape || !suitsImageKernels(reshape.input(), environment) || norm.firstAxis != 2 || !norm.centered ||
        !norm.prologue.empty() || node.outputCount() != 1) {
        return false;
    }
    Value const image = reshape.input();
    Shape const own = node.output().shape();
    if (own[0] != image.dim(0) || !own[1].isConstant() || own[1] == 0 || !isMultipleOf(image.dim(1), toInt(own[1]))) {
        return false;
    }
    Shape grouped = image.shape();
    grouped[1] = floorDiv(grouped[1], own[1]);
    grouped.insert(grouped.begin() + 1, own[1]);
    Values inputs = node.inputs();
    auto const shapeOf = [&](Value operand) { return reshapedOperand(operand.shape(), own, grouped); };
    if (!std::ranges::all_of(inputs, [&](Value operand) {
            return shapeOf(operand) && shapeOf(operand)->at(1).isConstant() && shapeOf(operand)->at(2).isConstant();
        })) {
        return false;
    }
    for (Value& operand : inputs) {
        Shape shape = *shapeOf(operand);
        operand = ops::reshape(graph, operand, shape);
        if (shape[1] != 1 || shape[2] != 1) {
            std::copy_n(grouped.begin() + 1, 2, shape.begin() + 1);
            operand = ops::expand(graph, operand, shape);
        }
        shape[1] = shape[1] * shape[2];
        shape.erase(shape.begin() + 2);
        operand = ops::reshape(graph, operand, shape);
    }
    inputs[0] = image;
    Value const normal = graph.add(ops::GroupNormalize{toInt(own[1]), norm.epsilon, norm.epilogue}, inputs);
    return replace(graph, node.output(), ops::reshape(graph, normal, own));
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<normInImage>(registry, "group-norm-in-image", ops::Normalize::op(), kImageStatisticsPhase);
}

} // namespace kiln::rewrites
