// Two products in a row, which are defined by the nodes that they stand for.
#include "layers/common/composed.h"
#include "layers/common/products.h"
#include "layers/common/rules.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/product_pair.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

bool hasBytes(Value weights) { return sizeOf(weights.type()) == 1; }

struct Described {
    Type type;
    Shape shape;
};

/// `inputs` are the weights and the epilogue's operands.
Described inferProduct(Inference result, bool convolves, Described x, Program const& epilogue, Values const& inputs) {
    Value const weights = inputs[0];
    expectFactorTypes(x.type, weights.type(), hasBytes(weights));
    if (convolves) {
        x.shape = shapeAfterPixelConv(result, x.shape, weights);
    } else {
        expectRank(weights, 2, "the weights");
        requireEqual(result, x.shape.back(), weights.dim(0), "the depths of the factors");
        x.shape.back() = weights.dim(1);
    }
    Type const sums = hasBytes(weights) ? Type::kFloat32 : x.type;
    return {typeAfter(result, epilogue, {sums}, {inputs.begin() + 1, inputs.end()}, x.shape), x.shape};
}

Value addProduct(Graph const& graph, bool convolves, Program const& epilogue, Values const& inputs) {
    if (!convolves) {
        return hasBytes(inputs[1]) ? graph.add(ops::QuantizedMatMul{{epilogue}}, inputs)
                                   : graph.add(ops::MatMul{epilogue}, inputs);
    }
    Ints const ones(inputs[0].rank() - 2, 1);
    ops::Conv const conv{ones, ones, Shape(ones.size(), 0), Shape(ones.size(), 0), 1, epilogue};
    return hasBytes(inputs[1]) ? graph.add(ops::QuantizedConv{conv}, inputs) : graph.add(conv, inputs);
}

/// What ProductPair::firstSteps keep of an image.
ops::Slice thinning(Shape const& image, Ints const& steps) {
    ops::Slice slice{Shape(image.size(), 0), image, Shape(image.size(), 1)};
    for (size_t axis = 2; int64_t const step : steps) {
        expectWithin(step, 1, INT32_MAX, "a step");
        slice.sizes[axis] = floorDiv(image[axis] - 1, step) + 1;
        slice.steps[axis++] = step;
    }
    return slice;
}

class ProductPairOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        auto const pair = node.as<ops::ProductPair>();
        expectWithin(static_cast<int64_t>(pair.secondWeights()), 2, static_cast<int64_t>(node.inputCount()) - 1,
                     "the place of the second weights");
        expectAtLeastRank(node.input(), pair.convolve ? 3 : 2, "the input");
        Values const inputs = node.inputs();
        auto const split = inputs.begin() + static_cast<ptrdiff_t>(pair.secondWeights());
        Described const first = inferProduct(result, pair.convolve, {inputs[0].type(), inputs[0].shape()},
                                             pair.epilogue, {inputs.begin() + 1, split});
        Described const second = inferProduct(result, pair.convolve, first, pair.secondEpilogue, {split, inputs.end()});
        result.output(second.type, second.shape);
        if (!pair.firstSteps.empty()) {
            expectEntries(pair.firstSteps.size(), pair.convolve && pair.givesFirst ? first.shape.size() - 2 : 0,
                          "the steps");
        }
        if (pair.givesFirst) {
            result.output(first.type, thinning(first.shape, pair.firstSteps).sizes);
        }
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const pair = node.as<ops::ProductPair>();
        Values inputs = node.inputs();
        auto const split = inputs.begin() + static_cast<ptrdiff_t>(pair.secondWeights());
        Value const first = split[-1] = addProduct(graph, pair.convolve, pair.epilogue, {inputs.begin(), split});
        Value const second = addProduct(graph, pair.convolve, pair.secondEpilogue, {split - 1, inputs.end()});
        if (!pair.firstSteps.empty()) {
            return {second, graph.add(thinning(first.shape(), pair.firstSteps), {first})};
        }
        return pair.givesFirst ? Values{second, first} : Values{second};
    }
};

KILN_REGISTER(registry) { registry.addOp<ProductPairOp>(ops::ProductPair::op()); }

} // namespace
} // namespace kiln::layers
