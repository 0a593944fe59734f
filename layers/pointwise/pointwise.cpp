// Pointwise programs, and the ops that are defined as one.
#include "layers/common/epilogue.h"
#include "layers/common/rules.h"
#include "layers/pointwise/symbolic.h"

#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

KILN_PLUGIN("pointwise");

namespace kiln::layers {
namespace {

void interpretNode(Node node, Run run, Program const& program) {
    interpret(program, operandsOf(run, 0, node.inputCount()), {run.output(), run.out()});
}

class PointwiseOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        Program const program = node.as<ops::Pointwise>().program;
        Shape shape;
        std::vector<Type> types;
        for (Value const input : node.inputs()) {
            shape = result.broadcast(shape, input.shape());
            types.push_back(input.type());
        }
        result.output(checkProgram(program, types), shape);
        inferElements(node, result, program, shape);
    }

    void reference(Node node, Run run) const override { interpretNode(node, run, node.as<ops::Pointwise>().program); }
};

/// An op over (x, scale, zeroPoint).
class ScalingOp : public Op {
public:
    void reference(Node node, Run run) const override { interpretNode(node, run, definition(node)); }

    Values expand(Node node, Graph const& graph) const override {
        return {ops::pointwise(graph, definition(node), node.inputs())};
    }

protected:
    virtual Program definition(Node node) const = 0;

    static void checkOperands(Node node, Inference result) {
        expectInputs(node, 3);
        expectFloat(node.input(1), "the scale");
        expectNumber(node.input(2), "the zero point");
        requireBroadcastsTo(result, node.input(1), node.input().shape(), "the scale");
        requireBroadcastsTo(result, node.input(2), node.input().shape(), "the zero point");
    }

    static int32_t inputAs(ProgramBuilder& builder, Node node, size_t index, Type type) {
        return builder.cast(builder.input(index, node.input(index).type()), type);
    }
};

class QuantizeOp final : public ScalingOp {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Quantize>();
        checkOperands(node, result);
        expectFloat(node.input(), "the input");
        result.output(node.input(2).type(), node.input().shape());
    }

private:
    Program definition(Node node) const override {
        Type const type = node.input().type();
        Type const target = node.input(2).type();
        Type const wide = wideTypeOf(type);
        Type const sumType = sizeOf(target) > 1 ? Type::kFloat64 : wide;
        ProgramBuilder builder;
        int32_t const scale = builder.cast(inputAs(builder, node, 1, type), wide);
        // Only a cast is sure to round to a 16-bit type.
        int32_t const quotient = builder.cast(
            builder.cast(builder.apply(Opcode::kDivide, inputAs(builder, node, 0, wide), scale), type), sumType);
        int32_t const steps = isFloat(target) ? quotient : builder.apply(Opcode::kRound, quotient);
        return builder.finish(
            builder.cast(builder.apply(Opcode::kAdd, steps, inputAs(builder, node, 2, sumType)), target));
    }
};

class DequantizeOp final : public ScalingOp {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Dequantize>();
        checkOperands(node, result);
        expectType(node.input(2), node.input().type(), "the zero point");
        result.output(node.input(1).type(), node.input().shape());
    }

private:
    Program definition(Node node) const override {
        Type const stored = node.input().type();
        Type const wide = wideTypeOf(node.input(1).type());
        Type const exact = isInteger(stored) && sizeOf(stored) > 1 ? Type::kInt64 : wide;
        ProgramBuilder builder;
        int32_t const quantized = inputAs(builder, node, 0, exact);
        int32_t const steps =
            builder.cast(builder.apply(Opcode::kSubtract, quantized, inputAs(builder, node, 2, exact)), wide);
        int32_t const product = builder.apply(Opcode::kMultiply, steps, inputAs(builder, node, 1, wide));
        return builder.finish(builder.cast(product, node.input(1).type()));
    }
};

KILN_REGISTER(registry) {
    registry.addOp<PointwiseOp>(ops::Pointwise::op());
    registry.addOp<QuantizeOp>(ops::Quantize::op());
    registry.addOp<DequantizeOp>(ops::Dequantize::op());
}

} // namespace
} // namespace kiln::layers
