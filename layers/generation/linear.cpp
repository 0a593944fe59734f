#include "layers/common/epilogue.h"
#include "layers/generation/rules.h"

#include <kiln/ops/linear.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

#include <numeric>

namespace kiln::layers {
namespace {

class LinearOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const linear = node.as<ops::Linear>();
        expectAtLeastInputs(node, 2);
        inferEpilogue(node, result, 2, linear.epilogue, node.input().type(),
                      requireProduct(result, linear, node.input(), node.input(1)));
    }

    void reference(Node node, Run run) const override {
        auto const linear = node.as<ops::Linear>();
        TensorShape const& weights = run.input(1);
        WeightRows const rows = linear.rowsOf(toInt(node.input().dim(-1)));
        int64_t const columns = weights.dims[0];
        std::vector<double> const input = loadInput<double>(run);
        std::vector<double> sums(volume(run.output()));
        std::vector<double> row(rows.depth);
        for (int64_t column = 0; column < columns; ++column) {
            uint8_t const* const stored = run.in<uint8_t>(1) + column * weights.dims[1] * sizeOf(weights.type);
            for (int64_t index = 0; index < rows.depth; ++index) {
                row[index] =
                    rows.bits == 0 ? loadElement<double>(stored, weights.type, index) : rows.weight(stored, index);
            }
            for (int64_t token = 0; token < std::ssize(sums) / columns; ++token) {
                sums[token * columns + column] =
                    std::inner_product(row.begin(), row.end(), &input[token * rows.depth], 0.0);
            }
        }
        storeThroughEpilogue(node, run, 2, linear.epilogue, run.input().type, sums);
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const linear = node.as<ops::Linear>();
        Value const input = node.input();
        Value const weights = linear.bits == 0 ? node.input(1) : decoded(node, graph);
        Value const product = ops::matmul(graph, ops::cast(graph, input, Type::kFloat32),
                                          ops::transpose(graph, ops::cast(graph, weights, Type::kFloat32), {1, 0}));
        Value const plain = ops::cast(graph, product, input.type());
        return {linear.epilogue.empty() ? plain : appendEpilogue(node, graph, 2, linear.epilogue, plain)};
    }

private:
    static Value decoded(Node node, Graph const& graph) {
        WeightRows const rows = node.as<ops::Linear>().rowsOf(toInt(node.input().dim(-1)));
        Value const codes = node.input(1);
        std::vector<float> weights(toInt(codes.dim(0)) * rows.depth);
        for (int64_t index = 0; index < std::ssize(weights); ++index) {
            weights[index] = rows.weight(codes.data<uint8_t>() + index / rows.depth * rows.bytes(), index % rows.depth);
        }
        return graph.constant(Type::kFloat32, {codes.dim(0), rows.depth}, std::move(weights));
    }
};

KILN_REGISTER(registry) { registry.addOp<LinearOp>(ops::Linear::op()); }

} // namespace
} // namespace kiln::layers
