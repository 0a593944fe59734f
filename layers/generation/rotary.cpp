#include "layers/common/numbers.h"
#include "layers/generation/rules.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

class RotaryOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Rotary>();
        expectInputs(node, 3);
        Value const heads = node.input();
        expectNarrowFloat(heads, "the heads");
        expectRank(heads, 3, "the heads");
        for (Value const table : {node.input(1), node.input(2)}) {
            requireAngles(result, table, heads.dim(0), heads.dim(2));
        }
        result.output(heads.type(), heads.shape());
    }

    void reference(Node /*node*/, Run run) const override {
        std::vector<double> heads = loadInput<double>(run);
        int64_t const half = run.input(1).dims[1];
        for (int64_t head = 0; head < volume(run.input(), 0, 2); ++head) {
            for (int64_t feature = 0; feature < half; ++feature) {
                int64_t const angle = head / run.input().dims[1] * half + feature;
                double const cosine = run.in<float>(1)[angle];
                double const sine = run.in<float>(2)[angle];
                double& first = heads[2 * head * half + feature];
                double& second = heads[(2 * head + 1) * half + feature];
                double const turned = first * cosine - second * sine;
                second = second * cosine + first * sine;
                first = turned;
            }
        }
        storeOutput(run, heads);
    }

    Values expand(Node node, Graph const& graph) const override {
        Value const heads = ops::cast(graph, node.input(), Type::kFloat32);
        Dim const half = node.input(1).dim(1);
        auto const product = [&](int64_t part, size_t table) {
            return ops::compute(graph, Opcode::kMultiply,
                                {ops::slice(graph, heads, 2, half * part, half),
                                 ops::reshape(graph, node.input(table), {node.input(table).dim(0), 1, half})});
        };
        Value const turned = ops::concat(graph,
                                         {ops::compute(graph, Opcode::kSubtract, {product(0, 1), product(1, 2)}),
                                          ops::compute(graph, Opcode::kAdd, {product(1, 1), product(0, 2)})},
                                         2);
        return {ops::reshape(graph, ops::cast(graph, turned, node.input().type()), node.output().shape())};
    }
};

KILN_REGISTER(registry) { registry.addOp<RotaryOp>(ops::Rotary::op()); }

} // namespace
} // namespace kiln::layers
