#include "core/lowering/recurrent.h"

#include "core/lowering/control.h"
#include "core/lowering/shapes.h"

#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/recurrent.h>

#include <optional>

namespace kiln::lowering {

namespace {

/// One step, inside the loop. `mLayer` holds values of the body.
class TimeStep {
public:
    TimeStep(Iteration const& iteration, Recurrence layer, Value time)
        : mGraph(iteration.graph), mState(iteration.state), mLayer(std::move(layer)), mUnits(mLayer.weights.dim(1)) {
        mLayer.projected = iteration.element(mLayer.projected, time);
        for (Value* value : {&mLayer.weights, &mLayer.bias, &mLayer.peepholes}) {
            *value = *value ? iteration.captures.inside(*value) : Value();
        }
    }

    Values nextState() const {
        switch (mLayer.cell) {
        case Cell::kGru: return gru();
        case Cell::kLstm: return lstm();
        case Cell::kPlain: break;
        }
        return {emit(mGraph, mLayer.candidate(mLayer.projected + product(mState[0], 0, 1)))};
    }

private:
    Value gates(Value all, int64_t first, int64_t count = 1, int64_t axis = -1) const {
        return ops::slice(mGraph, all, axis, mUnits * first, mUnits * count);
    }

    Value product(Value hidden, int64_t first, int64_t count) const {
        Value const weights = swapAxes(mGraph, gates(mLayer.weights, first, count, 0), 0, 1);
        hidden = mLayer.beforeProduct ? mLayer.beforeProduct(mGraph, hidden) : hidden;
        return emit(mGraph, plus(ops::matmul(mGraph, hidden, weights),
                                 mLayer.bias ? gates(mLayer.bias, first, count) : Value()));
    }

    Values gru() const {
        Value const hidden = mState[0];
        Value const recurrent = product(hidden, 0, mLayer.resetsProduct ? 3 : 2);
        Term const update = mLayer.gate(gates(mLayer.projected, 0) + gates(recurrent, 0));
        Term const reset = mLayer.gate(gates(mLayer.projected, 1) + gates(recurrent, 1));
        Term const recalled =
            mLayer.resetsProduct ? reset * gates(recurrent, 2) : Term(product(emit(mGraph, reset * hidden), 2, 1));
        Term const candidate = mLayer.candidate(gates(mLayer.projected, 2) + recalled);
        return {emit(mGraph, (1 - update) * candidate + update * hidden)};
    }

    Values lstm() const {
        Value const sums = emit(mGraph, product(mState[0], 0, 4) + mLayer.projected);
        auto const gate = [&](int64_t index, Value memory) {
            Term const sum = gates(sums, index);
            return mLayer.gate(mLayer.peepholes ? sum + gates(mLayer.peepholes, index) * memory : sum);
        };
        Term const input = gate(0, mState[1]);
        Term const forget = mLayer.couplesGates ? 1 - input : gate(2, mState[1]);
        Value const memory = emit(mGraph, forget * mState[1] + input * mLayer.candidate(gates(sums, 3)));
        return {emit(mGraph, gate(1, memory) * mLayer.output(memory)), memory};
    }

    Graph mGraph;
    Values mState;
    Recurrence mLayer;
    Dim mUnits;
};

/// Empty for a layer that the recurrent op cannot express.
std::optional<ops::RecurrentCell> usualCell(Graph const& graph, Recurrence const& layer) {
    auto const is = [&](Activation const& activation, Opcode opcode) {
        Node const applied = emit(graph, activation(layer.projected)).producer();
        Program const program =
            applied && applied.is<ops::Pointwise>() ? applied.as<ops::Pointwise>().program : Program();
        return program.size() == 2 && program[1].opcode == opcode && applied.input() == layer.projected;
    };
    if (layer.cell == Cell::kPlain && is(layer.candidate, Opcode::kRelu)) {
        return ops::RecurrentCell::kRelu;
    }
    if (layer.peepholes || layer.couplesGates || !is(layer.gate, Opcode::kSigmoid) ||
        !is(layer.candidate, Opcode::kTanh) || !is(layer.output, Opcode::kTanh)) {
        return {};
    }
    if (layer.cell == Cell::kGru) {
        return layer.resetsProduct ? std::optional(ops::RecurrentCell::kGru) : std::nullopt;
    }
    return layer.cell == Cell::kLstm ? ops::RecurrentCell::kLstm : ops::RecurrentCell::kTanh;
}

RecurrenceResult asOneNode(Graph const& graph, Recurrence const& layer, ops::RecurrentCell cell, Values const& state) {
    Shape const width{layer.weights.dim(0)};
    Values inputs{layer.projected, swapAxes(graph, layer.weights, 0, 1),
                  layer.bias ? ops::reshape(graph, layer.bias, width)
                             : filled(graph, width, 0, layer.projected.type())};
    inputs.insert(inputs.end(), state.begin(), state.end());
    if (layer.lengths) {
        inputs.push_back(ops::reshape(graph, layer.lengths, {layer.projected.dim(1)}));
    }
    Values const outputs = graph.addNode(ops::Recurrent{cell, layer.backward}, inputs).outputs();
    return {outputs[0], outputs[1], state.size() == 2 ? outputs[2] : Value()};
}

} // namespace

RecurrenceResult recur(Graph const& graph, Recurrence const& recurrence) {
    requireRank(recurrence.projected, 3, "the input of a recurrent layer");
    requireRank(recurrence.weights, 2, "the recurrent weights");
    bool const isLstm = recurrence.cell == Cell::kLstm;
    Dim const steps = recurrence.projected.dim(0);
    Shape const stateShape{recurrence.projected.dim(1), recurrence.weights.dim(1)};
    Dim const width = stateShape[1] * (isLstm ? 4 : recurrence.cell == Cell::kGru ? 3 : 1);
    graph.require(isEqual(recurrence.weights.dim(0), width) * isEqual(recurrence.projected.dim(2), width),
                  text("the weights of ", stateShape[1], " hidden units must have ", width, " rows"));
    auto const initial = [&](Value given) {
        return given ? ops::reshape(graph, given, stateShape)
                     : filled(graph, stateShape, 0, recurrence.projected.type());
    };
    Values state{initial(recurrence.hidden)};
    if (isLstm) {
        state.push_back(initial(recurrence.memory));
    }

    if (auto const cell = recurrence.beforeProduct ? std::nullopt : usualCell(graph, recurrence)) {
        return asOneNode(graph, recurrence, *cell, state);
    }
    Values const results = repeat(graph, steps, state, [&](Iteration const& iteration) {
        Graph const& body = iteration.graph;
        Value const time =
            recurrence.backward ? emit(body, scalarOf(body, steps - 1) - iteration.number) : iteration.number;
        Values next = TimeStep(iteration, recurrence, time).nextState();
        next.push_back(next[0]);
        if (recurrence.lengths) {
            Value const lengths = ops::reshape(body, iteration.captures.inside(recurrence.lengths), {stateShape[0], 1});
            Term const running = time < Term(lengths).as(Type::kInt64);
            for (size_t index = 0; index < next.size(); ++index) {
                next[index] =
                    emit(body, where(running, next[index], index < state.size() ? Term(iteration.state[index]) : 0));
            }
        }
        return next;
    });
    return {recurrence.backward ? flip(graph, results.back(), 0) : results.back(), results[0],
            isLstm ? results[1] : Value()};
}

} // namespace kiln::lowering
