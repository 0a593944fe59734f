// A pointwise program with a condition on its data.
#include "layers/common/epilogue.h"
#include "layers/pointwise/symbolic.h"

#include <kiln/ops/checked.h>
#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

class CheckedPointwiseOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const schema = node.as<ops::CheckedPointwise>();
        Shape shape;
        std::vector<Type> types;
        for (Value const input : node.inputs()) {
            shape = result.broadcast(shape, input.shape());
            types.push_back(input.type());
        }
        result.output(checkProgram(schema.program, types), shape);
        if (Type const type = checkProgram(schema.condition, types); type != Type::kBool) {
            fail("its condition must give bool, not ", type);
        }
        // A node with elements is folded away, so its condition must then be one on the shapes. One that never holds
        // is left to the build, whose settings may let it pass.
        std::optional<Shape> const holds =
            schema.checked ? symbolicResults(node, result, schema.condition, shape) : Shape();
        if (holds && std::ranges::count(*holds, Dim(0)) == 0) {
            std::ranges::for_each(*holds, [&](Dim each) { result.require(each, schema.fault); });
            inferElements(node, result, schema.program, shape);
        }
    }

    void reference(Node node, Run run) const override {
        auto const schema = node.as<ops::CheckedPointwise>();
        std::vector<Operand> const operands = operandsOf(run, 0, node.inputCount());
        if (schema.checked) {
            std::vector<char> holds(volume(run.output()));
            interpret(schema.condition, operands, {linearShape(Type::kBool, dimsOf(run.output())), holds.data()});
            if (std::ranges::count(holds, 0) > 0) {
                fail(schema.fault);
            }
        }
        interpret(schema.program, operands, {run.output(), run.out()});
    }
};

KILN_REGISTER(registry) { registry.addOp<CheckedPointwiseOp>(ops::CheckedPointwise::op()); }

} // namespace
} // namespace kiln::layers
