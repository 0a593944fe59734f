// A squeeze and excitation becomes one node: an image's means, two small products, and the work that applies the gate.
#include "layers/rewrites/finish/image_statistics.h"
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/formula.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/ops/window.h>

namespace kiln::rewrites {
namespace {

/// `length` numbers for each item of the batch, on an image's axes.
Shape onePixel(Value image, Dim first, Dim length) {
    Shape shape(image.rank(), 1);
    shape[0] = first;
    shape[1] = length;
    return shape;
}

Value beforeReshape(Value value) { return soleSource<ops::Reshape>(value) ? value.producer().input() : value; }

/// A convolution of one pixel or a matmul, which takes one vector for each item of an image's batch.
class VectorProduct {
public:
    static std::optional<VectorProduct> giving(Value value, Value image) {
        Value const result = beforeReshape(value);
        Node const conv = soleSource<ops::Conv>(result);
        Node const node = conv ? conv : soleSource<ops::MatMul>(result);
        if (!node || !isFoldable(node.input(1)) || node.input(1).count() == 0 || result.rank() < 2 ||
            node.input().rank() < 2 || std::ranges::count(node.inputs(), node.input()) != 1) {
            return {};
        }
        VectorProduct const product(node, image);
        auto const holdsVectors = [&](Value tensor, Dim length) {
            return tensor.dim(0) == image.dim(0) && volume(tensor.shape(), 1) == length;
        };
        bool const isPlain = conv ? product.isPlainConv() : node.input(1).rank() == 2;
        return isPlain && holdsVectors(node.input(), product.inputs()) && holdsVectors(result, product.outputs()) &&
                       std::ranges::all_of(product.epilogueOperands(),
                                           [&](Value operand) { return product.shapeOf(operand).has_value(); })
                   ? std::optional(product)
                   : std::nullopt;
    }

    Value input() const { return mNode.input(); }
    Dim inputs() const { return mNode.input(1).dim(isConv() ? 1 : 0); }
    Dim outputs() const { return mNode.input(1).dim(isConv() ? 0 : 1); }
    Program epilogue() const { return isConv() ? mNode.as<ops::Conv>().epilogue : mNode.as<ops::MatMul>().epilogue; }

    /// As a convolution has them.
    Value weights(Graph const& graph) const {
        Value const given = mNode.input(1);
        Value const shaped = ops::reshape(graph, isConv() ? given : ops::transpose(graph, given, {1, 0}),
                                          onePixel(mImage, outputs(), inputs()));
        Value const folded = shaped.isConstant() ? shaped : graph.evaluate(shaped);
        return folded ? folded : shaped;
    }

    void appendOperands(Graph const& graph, Values& inputs) const {
        for (Value const operand : epilogueOperands()) {
            inputs.push_back(ops::reshape(graph, operand, shapeOf(operand).value()));
        }
    }

private:
    VectorProduct(Node node, Value image) : mNode(node), mImage(image) {}

    bool isConv() const { return mNode.is<ops::Conv>(); }
    bool isPlainConv() const {
        auto const conv = mNode.as<ops::Conv>();
        Shape const none(conv.strides.size(), 0);
        return conv.groups == 1 && conv.padsBefore == none && conv.padsAfter == none;
    }
    Values epilogueOperands() const {
        Values const all = mNode.inputs();
        return {all.begin() + 2, all.end()};
    }
    std::optional<Shape> shapeOf(Value operand) const {
        return reshapedOperand(operand.shape(), mNode.output().shape(), onePixel(mImage, mImage.dim(0), outputs()));
    }

    Node mNode;
    Value mImage;
};

bool isMeanOfPixels(Value value, Value image) {
    Node const reduce = soleSource<ops::Reduce>(beforeReshape(value));
    Ints axes = identityOrder(image.rank());
    axes.erase(axes.begin(), axes.begin() + 2);
    return reduce && reduce.input() == image && reduce.as<ops::Reduce>().kind == ops::Reduction::kMean &&
           reduce.as<ops::Reduce>().axes == axes;
}

/// The node's program with `image` as its input 0 and `gate` as its input 1, and the operands after them.
Formula scalingOf(Node node, Value image, Value gate) {
    Formula scaling{node.as<ops::Pointwise>().program, {image, gate}};
    for (Instruction& instruction : scaling.program) {
        if (instruction.opcode == Opcode::kInput) {
            Value const input = node.input(instruction.integer);
            instruction.integer = std::ranges::find(scaling.inputs, input) - scaling.inputs.begin();
            if (instruction.integer == std::ssize(scaling.inputs)) {
                scaling.inputs.push_back(input);
            }
        }
    }
    return scaling;
}

bool exciteWith(Node node, Graph const& graph, Value image, Value gate) {
    if (!isFloat(gate.type()) || gate.type() == Type::kFloat64 ||
        gate.shape() != onePixel(image, image.dim(0), image.dim(1))) {
        return false;
    }
    std::optional<VectorProduct> const second = VectorProduct::giving(gate, image);
    std::optional<VectorProduct> const first = second ? VectorProduct::giving(second->input(), image) : std::nullopt;
    if (!first || second->input().type() != image.type() || !isMeanOfPixels(first->input(), image)) {
        return false;
    }
    Values inputs{image, first->weights(graph), second->weights(graph)};
    first->appendOperands(graph, inputs);
    second->appendOperands(graph, inputs);
    Formula const scaling = scalingOf(node, image, gate);
    inputs.insert(inputs.end(), scaling.inputs.begin() + 2, scaling.inputs.end());
    return replace(graph, node.output(),
                   graph.add(ops::Excite{first->epilogue(), second->epilogue(), scaling.program}, inputs));
}

bool fuseExcitation(Node node, Graph const& graph, Environment environment) {
    Values const inputs = node.inputs();
    return std::ranges::any_of(inputs, [&](Value image) {
        return image.shape() == node.output().shape() && suitsImageKernels(image, environment) &&
               std::ranges::any_of(inputs, [&](Value gate) { return exciteWith(node, graph, image, gate); });
    });
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<fuseExcitation>(registry, "fuse-excitation", ops::Pointwise::op(), kImageStatisticsPhase);
}

} // namespace kiln::rewrites
