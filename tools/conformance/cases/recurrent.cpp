#include "tools/conformance/scene.h"

#include <kiln/ops/recurrent.h>

#include <cmath>

namespace kiln::test {
namespace {

using enum ops::RecurrentCell;

Values operands(Scene& s, ops::Recurrent const& layer, Dim steps, Dim batch, int64_t units) {
    int64_t const width = layer.gates() * units;
    // Larger weights would magnify each step's rounding.
    double const largest = 0.5 / std::sqrt(units);
    Values inputs{s.input({steps, batch, width}), s.weights({units, width}, Type::kFloat32, {-largest, largest}),
                  s.weights({width})};
    for (size_t state = 0; state < layer.states(); ++state) {
        inputs.push_back(s.input({batch, units}));
    }
    return inputs;
}

auto plain(ops::Recurrent layer, int64_t steps, int64_t batch, int64_t units) {
    return [=](Scene& s) { s.test(layer, operands(s, layer, steps, batch, units)); };
}

auto withLengths(ops::Recurrent layer, int64_t units) {
    return [=](Scene& s) {
        Values inputs = operands(s, layer, 6, 5, units);
        inputs.push_back(s.given(integersOf(Type::kInt32, {5}, {6, 0, 3, 1, 9})));
        s.test(layer, inputs);
    };
}

CaseTable const kRecurrent("recurrent",
                           {
                               {"tanh", plain({kTanh}, 5, 3, 7)},
                               {"relu_backward", plain({kRelu, true}, 4, 1, 33)},
                               {"gru_lengths", withLengths({kGru}, 20), Precisions::kAll},
                               {"lstm_backward_lengths", withLengths({kLstm, true}, 19)},
                               {"lstm_wide", plain({kLstm}, 9, 9, 270)},
                               {"lstm_beyond_registers", plain({kLstm}, 4, 2, 512)},
                               {"dynamic",
                                [](Scene& s) {
                                    s.test(ops::Recurrent{kGru, true},
                                           operands(s, {kGru}, s.varying(0, 3, 7), s.varying(1, 2, 11), 8));
                                }},
                           });

} // namespace
} // namespace kiln::test
