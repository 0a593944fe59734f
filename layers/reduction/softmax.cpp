#include "layers/common/epilogue.h"
#include "layers/common/rules.h"
#include "layers/common/walk.h"

#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

using ops::compute;
using ops::Reduction;

class SoftmaxOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        expectInputs(node, 1);
        expectFloat(node.input(), "the input");
        expectAxis(node.as<ops::Softmax>().axis, node.input());
        result.output(node.input().type(), node.input().shape());
    }

    void reference(Node node, Run run) const override {
        auto const softmax = node.as<ops::Softmax>();
        std::vector<double> numbers = loadInput<double>(run);
        Lines const lines(run.input(), softmax.axis);
        for (int64_t line = 0; line < lines.count(); ++line) {
            softmaxOf(numbers.data() + lines.offset(line), lines.length, lines.inner, softmax.logarithm);
        }
        storeOutput(run, numbers);
    }

    Values expand(Node node, Graph const& graph) const override {
        auto const softmax = node.as<ops::Softmax>();
        Type const type = node.input().type();
        Value const x = ops::cast(graph, node.input(), wideTypeOf(type));
        Value const shifted =
            compute(graph, Opcode::kSubtract, {x, ops::reduce(graph, x, Reduction::kMax, {softmax.axis})});
        Value const powers = compute(graph, Opcode::kExp, {shifted});
        Value const sum = ops::reduce(graph, powers, Reduction::kSum, {softmax.axis});
        Value const y = softmax.logarithm
                            ? compute(graph, Opcode::kSubtract, {shifted, compute(graph, Opcode::kLog, {sum})})
                            : compute(graph, Opcode::kDivide, {powers, sum});
        return {ops::cast(graph, y, type)};
    }
};

KILN_REGISTER(registry) { registry.addOp<SoftmaxOp>(ops::Softmax::op()); }

} // namespace
} // namespace kiln::layers
