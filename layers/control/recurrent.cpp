// A recurrent layer. A device without a tactic for it runs a loop of products.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/control/recurrent_loop.h"

#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

using ops::RecurrentCell;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// `x` and `r` point at one unit's first gate, and the others follow `units` apart.
void advance(RecurrentCell cell, double const* x, double const* r, int64_t units, double& hidden, double& memory) {
    auto const sum = [&](int64_t gate) { return x[gate * units] + r[gate * units]; };
    switch (cell) {
    case RecurrentCell::kTanh: hidden = std::tanh(sum(0)); break;
    case RecurrentCell::kRelu: hidden = larger(sum(0), 0.0); break;
    case RecurrentCell::kGru:
        hidden =
            (1 - sigmoid(sum(0))) * std::tanh(x[2 * units] + sigmoid(sum(1)) * r[2 * units]) + sigmoid(sum(0)) * hidden;
        break;
    case RecurrentCell::kLstm:
        memory = sigmoid(sum(2)) * memory + sigmoid(sum(0)) * std::tanh(sum(3));
        hidden = sigmoid(sum(1)) * std::tanh(memory);
        break;
    }
}

class RecurrentOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const layer = node.as<ops::Recurrent>();
        expectChoice(layer.cell, RecurrentCell::kLstm, "the cell");
        if (node.inputCount() != layer.lengthsInput() + 1) {
            expectInputs(node, layer.lengthsInput());
        }
        Value const projected = node.input(0);
        expectFloat(projected, "the projected input");
        expectRank(projected, 3, "the projected input");
        expectRank(node.input(1), 2, "the weights");
        Dim const batch = projected.dim(1);
        Dim const units = node.input(1).dim(0);
        auto const require = [&](size_t index, Shape const& shape, char const* role) {
            expectRank(node.input(index), std::ssize(shape), role);
            for (size_t axis = 0; axis < shape.size(); ++axis) {
                result.require(isEqual(node.input(index).shape()[axis], shape[axis]), role, " must have the shape ",
                               shape, ", not ", node.input(index).shape());
            }
            index < layer.lengthsInput() ? expectType(node.input(index), projected.type(), role)
                                         : expectIndices(node.input(index), role);
        };
        Dim const width = units * layer.gates();
        require(0, {projected.dim(0), batch, width}, "the projected input");
        require(1, {units, width}, "the weights");
        require(2, {width}, "the bias");
        result.output(projected.type(), {projected.dim(0), batch, units});
        for (size_t state = 0; state < layer.states(); ++state) {
            require(ops::Recurrent::firstState() + state, {batch, units}, "an initial state");
            result.output(projected.type(), {batch, units});
        }
        if (node.inputCount() > layer.lengthsInput()) {
            require(layer.lengthsInput(), {batch}, "the lengths");
        }
    }

    void reference(Node node, Run run) const override {
        auto const layer = node.as<ops::Recurrent>();
        int64_t const steps = run.output().dims[0];
        int64_t const batch = run.output().dims[1];
        int64_t const units = run.output().dims[2];
        int64_t const width = units * layer.gates();
        Reals const projected = loadInput<double>(run, 0);
        Reals const weights = loadInput<double>(run, 1);
        Reals const bias = loadInput<double>(run, 2);
        Reals hidden = loadInput<double>(run, 3);
        Reals memory = layer.states() == 2 ? loadInput<double>(run, 4) : Reals(hidden.size());
        Ints const lengths = node.inputCount() > layer.lengthsInput() ? loadInput<int64_t>(run, layer.lengthsInput())
                                                                      : Ints(batch, steps);
        Reals sequence(volume(run.output()));
        for (int64_t row = 0; row < batch; ++row) {
            int64_t const length = std::clamp<int64_t>(lengths[row], 0, steps);
            for (int64_t step = 0; step < length; ++step) {
                int64_t const line = (layer.backward ? length - 1 - step : step) * batch + row;
                Reals recalled = bias;
                addProduct(hidden.data() + row * units, weights.data(), recalled.data(), 1, units, width);
                for (int64_t unit = 0; unit < units; ++unit) {
                    advance(layer.cell, &projected[line * width + unit], &recalled[unit], units,
                            hidden[row * units + unit], memory[row * units + unit]);
                    sequence[line * units + unit] = hidden[row * units + unit];
                }
            }
        }
        storeOutput(run, sequence, 0);
        storeOutput(run, hidden, 1);
        if (layer.states() == 2) {
            storeOutput(run, memory, 2);
        }
    }

    Values expand(Node node, Graph const& graph) const override { return asLoop(node, graph); }
};

KILN_REGISTER(registry) { registry.addOp<RecurrentOp>(ops::Recurrent::op()); }

} // namespace
} // namespace kiln::layers
