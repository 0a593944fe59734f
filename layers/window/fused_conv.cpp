// A convolution with the work around it, which is defined by the nodes that it stands for.
#include "layers/common/composed.h"
#include "layers/common/epilogue.h"
#include "layers/common/rules.h"
#include "layers/window/conv.h"
#include "layers/window/geometry.h"

#include <kiln/ops/fused_conv.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

/// `shape` with one pixel.
Shape perImage(Shape shape) {
    std::fill(shape.begin() + 2, shape.end(), 1);
    return shape;
}

class FusedConvOp final : public ComposedOp {
public:
    void infer(Node node, Inference result) const override {
        auto const fused = node.as<ops::FusedConv>();
        size_t const split = fused.firstPrologueOperand();
        expectWithin(static_cast<int64_t>(split), 2, static_cast<int64_t>(node.inputCount()),
                     "the first input after the epilogue's");
        expectInputs(node, split + std::max<size_t>(inputCount(fused.prologue), 1) - 1);
        Values const inputs = node.inputs();
        auto const operands = inputs.begin() + static_cast<ptrdiff_t>(split);
        Shape shape = convolvedShape(fused, node, result);
        Type const factors = typeAfter(result, fused.prologue, {inputs[0].type()}, {operands, inputs.end()},
                                       perImage(inputs[0].shape()));
        expectFloat(inputs[1], "the weights");
        expectType(inputs[1], factors, "the weights");
        bool const pools = !fused.poolWindow.empty();
        Type const type = typeAfter(result, fused.epilogue, {factors}, {inputs.begin() + 2, operands},
                                    pools ? perImage(shape) : shape);
        if (pools) {
            Geometry const geometry(fused.pool(), toShape(fused.poolWindow));
            geometry.check(inputs[0], result);
            shape = joined({shape[0], shape[1]}, geometry.positions(shape, result, fused.poolRoundsUp));
        }
        result.output(type, shape);
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const fused = node.as<ops::FusedConv>();
        Values inputs = node.inputs();
        if (!fused.prologue.empty()) {
            inputs[0] = appendEpilogue(node, graph, fused.firstPrologueOperand(), fused.prologue, inputs[0]);
            inputs.resize(fused.firstPrologueOperand());
        }
        Value const product = graph.add(static_cast<ops::Conv const&>(fused), inputs);
        return {fused.poolWindow.empty() ? product : graph.add(fused.pool(), {product})};
    }
};

KILN_REGISTER(registry) { registry.addOp<FusedConvOp>(ops::FusedConv::op()); }

} // namespace
} // namespace kiln::layers
