// A layer that needs no kernel: the ONNX node Gate of the domain "gated" is made of Kiln's own ops, on every device.
// For x [..., 2 * n] and gains [n], it gives x[..., :n] * sigmoid(x[..., n:]) * gains.
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/sdk/manifest.h>

#include <cmath>

using namespace kiln;

namespace {

struct Gate {
    KILN_EMPTY_SCHEMA("gated.Gate")
};

Value gate(Graph const& graph, Value values, Value openings, Value gains) {
    Value const passed =
        ops::compute(graph, Opcode::kMultiply, {values, ops::compute(graph, Opcode::kSigmoid, {openings})});
    return ops::compute(graph, Opcode::kMultiply, {passed, gains});
}

class GateOp final : public Op {
    void infer(Node node, Inference result) const override {
        if (node.inputCount() != 2 || node.input(0).rank() < 1 || node.input(1).rank() != 1 ||
            node.input(0).type() != Type::kFloat32 || node.input(1).type() != Type::kFloat32) {
            fail("it takes a float32 tensor and a float32 vector");
        }
        Shape shape = node.input(0).shape();
        Dim const half = node.input(1).dim(0);
        result.require(isEqual(shape.back(), half * 2), "the last axis of ", shape, " must be twice ", half);
        shape.back() = half;
        result.output(Type::kFloat32, shape);
    }

    Values expand(Node node, Graph const& graph) const override {
        Value const x = node.input(0);
        Dim const half = node.input(1).dim(0);
        return {gate(graph, ops::slice(graph, x, x.rank() - 1, 0, half), ops::slice(graph, x, x.rank() - 1, half, half),
                     node.input(1))};
    }

    void reference(Node /*node*/, Run run) const override {
        int64_t const half = volume(run.input(1));
        for (int64_t index = 0, count = volume(run.output()); index < count; ++index) {
            float const* const pair = run.in<float>() + index / half * half + index;
            run.out<float>()[index] = pair[0] / (1 + std::exp(-pair[half])) * run.in<float>(1)[index % half];
        }
    }
};

/// Halves that were joined only for the gate are read where they lie.
bool fuseConcat(Node node, Graph const& graph, Environment /*environment*/) {
    Node const join = node.input(0).producer();
    if (!join.is<ops::Concat>() || join.inputCount() != 2 || node.info()->hasPrecision ||
        join.input(0).shape() != node.output().shape() || join.input(1).shape() != node.output().shape()) {
        return false;
    }
    graph.replace(node.output(), gate(graph, join.input(0), join.input(1), node.input(1)));
    return true;
}

} // namespace

KILN_REGISTER(registry) {
    registry.addOp<GateOp>(Gate::op());
    registry.addRewrite("gated.fuse-concat", Gate::op(), Phase::kRecognize, fuseConcat);
}

KILN_DESCRIBED_PLUGIN("gated", manifest) {
    manifest.sample("whole", Gate(), {{3, 10}, {5}});
    manifest.sample("joined", [](Graph const& graph) {
        Shape const shape{graph.symbol("rows"), 4};
        Values const halves{graph.input("a", Type::kFloat32, shape), graph.input("b", Type::kFloat32, shape)};
        graph.output(graph.add(Gate(), {ops::concat(graph, halves, 1), graph.input("gains", Type::kFloat32, {4})}),
                     "y");
    });
}
