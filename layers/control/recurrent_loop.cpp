// No rewrite follows an expansion, so the body is built as they would leave it: a product, and a program for each
// state.
#include "layers/control/recurrent_loop.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::layers {
namespace {

using enum Opcode;
using ops::RecurrentCell;

/// A program together with its inputs.
class Formula : public ProgramBuilder {
public:
    int32_t of(Value value) {
        inputs.push_back(value);
        return input(inputs.size() - 1, value.type());
    }
    Value emit(Graph const& graph, int32_t result) const { return ops::pointwise(graph, finish(result), inputs); }

    Values inputs;
};

class Body {
public:
    Body(Node node, Graph const& graph) : mNode(node), mLayer(node.as<ops::Recurrent>()), mGraph(graph.subgraph()) {
        mTime = mGraph.input("iteration", Type::kInt64, {});
        for (size_t state = 0; state < mLayer.states(); ++state) {
            mState.push_back(mGraph.input(text("state", state), node.output().type(), node.output(1).shape()));
        }
        if (mLayer.backward) {
            mTime = ops::compute(mGraph, kSubtract, {ops::literal(mGraph, {node.output().dim(0) - 1}, {}), mTime});
        }
        if (node.inputCount() > mLayer.lengthsInput()) {
            Value const lengths = ops::reshape(mGraph, capture(mLayer.lengthsInput()), {node.output().dim(1), 1});
            Formula f;
            int32_t const time = f.of(mTime);
            mIsRunning = f.emit(mGraph, f.apply(kLess, time, f.cast(f.of(lengths), Type::kInt64)));
        }
        Values results = nextState();
        Formula stacked;
        results.push_back(mIsRunning ? emitOr(stacked, stacked.of(results[0]), {}) : results[0]);
        results.insert(results.begin(), mGraph.scalar(1, Type::kBool));
        for (size_t index = 0; index < results.size(); ++index) {
            mGraph.output(results[index], text("result", index));
        }
    }

    VGraph& graph() const { return mGraph.raw(); }
    Values const& captured() const { return mCaptured; }

private:
    Value capture(size_t index) {
        Value const outer = mNode.input(index);
        if (outer.isConstant()) {
            return mGraph.named(outer.name()).constant(outer.type(), outer.shape(), outer.data());
        }
        mCaptured.push_back(outer);
        return mGraph.input(text("capture", index), outer.type(), outer.shape());
    }

    Value gate(Value all, int64_t index) const {
        Dim const units = mNode.output().dim(2);
        return ops::slice(mGraph, all, 1, units * index, units);
    }

    /// Rows that have ended take `otherwise`, or zero.
    Value emitOr(Formula& f, int32_t result, Value otherwise) const {
        if (mIsRunning) {
            int32_t const kept = otherwise ? f.of(otherwise) : f.constant(0, f.typeOf(result));
            result = f.apply(kSelect, f.of(mIsRunning), result, kept);
        }
        return f.emit(mGraph, result);
    }

    Values nextState() {
        Value const projected = ops::gather(mGraph, capture(0), mTime, 0);
        Value const weights = capture(1);
        Formula f;
        int32_t sum = f.of(mState[0]);
        sum = f.apply(kAdd, sum, f.of(capture(2)));
        if (mLayer.cell != RecurrentCell::kGru) {
            sum = f.apply(kAdd, sum, f.of(projected));
        }
        f.inputs.insert(f.inputs.begin() + 1, weights);
        Value const sums = mGraph.add(ops::MatMul{f.finish(sum)}, f.inputs);
        if (mLayer.cell == RecurrentCell::kLstm) {
            return lstm(sums);
        }
        if (mLayer.cell == RecurrentCell::kGru) {
            return {gru(projected, sums)};
        }
        Formula plain;
        Opcode const activation = mLayer.cell == RecurrentCell::kRelu ? kRelu : kTanh;
        return {emitOr(plain, plain.apply(activation, plain.of(sums)), mState[0])};
    }

    Value gru(Value projected, Value recalled) const {
        Formula f;
        std::vector<int32_t> x;
        std::vector<int32_t> r;
        for (int64_t index = 0; index < 3; ++index) {
            x.push_back(f.of(gate(projected, index)));
            r.push_back(f.of(gate(recalled, index)));
        }
        int32_t const update = f.apply(kSigmoid, f.apply(kAdd, x[0], r[0]));
        int32_t const reset = f.apply(kSigmoid, f.apply(kAdd, x[1], r[1]));
        int32_t const candidate = f.apply(kTanh, f.apply(kAdd, x[2], f.apply(kMultiply, reset, r[2])));
        int32_t const taken =
            f.apply(kMultiply, f.apply(kSubtract, f.constant(1, projected.type()), update), candidate);
        return emitOr(f, f.apply(kAdd, taken, f.apply(kMultiply, update, f.of(mState[0]))), mState[0]);
    }

    Values lstm(Value sums) const {
        auto const product = [](Formula& f, Value opening, Value value, bool takesTanh) {
            int32_t const share = f.apply(kSigmoid, f.of(opening));
            return f.apply(kMultiply, share, takesTanh ? f.apply(kTanh, f.of(value)) : f.of(value));
        };
        Formula c;
        int32_t const kept = product(c, gate(sums, 2), mState[1], false);
        Value const memory = emitOr(c, c.apply(kAdd, kept, product(c, gate(sums, 0), gate(sums, 3), true)), mState[1]);
        Formula h;
        return {emitOr(h, product(h, gate(sums, 1), memory, true), mState[0]), memory};
    }

    Node mNode;
    ops::Recurrent mLayer;
    Graph mGraph;
    Value mTime;
    Values mState;
    /// Null without lengths.
    Value mIsRunning;
    Values mCaptured;
};

} // namespace

Values asLoop(Node node, Graph const& graph) {
    auto const layer = node.as<ops::Recurrent>();
    Body const body(node, graph);
    Dim const steps = node.output().dim(0);
    Values inputs{ops::literal(graph, {steps}, {}), graph.scalar(1, Type::kBool)};
    for (size_t state = 0; state < layer.states(); ++state) {
        Value const initial = node.input(ops::Recurrent::firstState() + state);
        inputs.push_back(ops::reshape(graph, initial, node.output(1).shape()));
    }
    inputs.insert(inputs.end(), body.captured().begin(), body.captured().end());
    Values outputs = graph.addNode(ops::Loop{&body.graph(), static_cast<int64_t>(layer.states())}, inputs).outputs();
    Value const sequence = ops::reshape(graph, outputs.back(), node.output().shape());
    outputs.pop_back();
    outputs.insert(outputs.begin(), layer.backward ? ops::slice(graph, sequence, 0, steps - 1, steps, -1) : sequence);
    return outputs;
}

} // namespace kiln::layers
