#include "layers/common/products.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/matmul.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("matmul");

namespace kiln::layers {
namespace {

/// Where an input's matrix starts for each matrix of the output.
Ints matrixOffsets(TensorShape const& input, TensorShape const& output) {
    Ints strides = broadcastStrides(input, output.rank);
    strides.resize(output.rank - 2);
    return offsetsOf({output.dims, output.dims + output.rank - 2}, strides);
}

template <typename Schema>
class MatMulOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        checkFactorTypes(node, kIsQuantized<Schema>);
        Value const left = node.input(0);
        Value const right = node.input(1);
        expectAtLeastRank(left, 2, "the left operand");
        expectAtLeastRank(right, 2, "the right operand");
        result.require(isEqual(left.dim(-1), right.dim(-2)), "the shapes ", left.shape(), " and ", right.shape(),
                       " cannot be multiplied: their inner lengths differ");
        Shape const batch = result.broadcast(axesOf(left, 0, left.rank() - 2), axesOf(right, 0, right.rank() - 2));
        inferEpilogue(node, result, 2, node.as<Schema>().epilogue, sumTypeOf<Schema>(node),
                      joined(batch, {left.dim(-2), right.dim(-1)}));
    }

    void reference(Node node, Run run) const override {
        TensorShape const& output = run.output();
        int64_t const rows = output.dims[output.rank - 2];
        int64_t const columns = output.dims[output.rank - 1];
        int64_t const depth = run.input().dims[run.input().rank - 1];
        Ints const leftOffsets = matrixOffsets(run.input(0), output);
        Ints const rightOffsets = matrixOffsets(run.input(1), output);
        withNumber(run.input().type, [&]<typename Number>(Number) {
            std::vector<Number> const left = loadInput<Number>(run, 0);
            std::vector<Number> const right = loadInput<Number>(run, 1);
            std::vector<Number> sums(volume(output));
            for (size_t matrix = 0; matrix < leftOffsets.size(); ++matrix) {
                addProduct(left.data() + leftOffsets[matrix], right.data() + rightOffsets[matrix],
                           sums.data() + matrix * rows * columns, rows, depth, columns);
            }
            storeThroughEpilogue(node, run, 2, node.as<Schema>().epilogue, sumTypeOf<Schema>(node), sums);
        });
    }

    Values expand(Node node, Graph const& graph) const override {
        if (!kIsQuantized<Schema>) {
            return splitOffEpilogue<Schema>(node, graph);
        }
        Values const aligned = withAlignedDepth(node, graph, -1, -2);
        return aligned.empty() ? multiplyInFloat<ops::MatMul>(node, graph)
                               : Values{graph.add(node.as<Schema>(), aligned)};
    }
};

KILN_REGISTER(registry) {
    registry.addOp<MatMulOp<ops::MatMul>>(ops::MatMul::op());
    registry.addOp<MatMulOp<ops::QuantizedMatMul>>(ops::QuantizedMatMul::op());
}

} // namespace
} // namespace kiln::layers
