// One direction of one recurrent layer, over T steps of a batch of B, with H hidden units and G gates.
#pragma once

#include "core/lowering/term.h"

#include <functional>

namespace kiln::lowering {

/// The gates lie side by side: input, output, forget, cell for kLstm; update, reset, hidden for kGru.
enum class Cell { kPlain, kGru, kLstm };

using Activation = std::function<Term(Term const&)>;

struct Recurrence {
    Cell cell = Cell::kPlain;
    /// [T, B, G * H]: the input times its weights, plus its bias.
    Value projected;
    /// [G * H, H].
    Value weights;
    /// Each of these may be null: [G * H]; [B, H] twice; integer [B]; [3 * H] for the input, output and forget gates.
    Value bias;
    Value hidden;
    Value memory;
    Value lengths;
    Value peepholes;
    /// For the gates; for the candidate, which is all that kPlain has; for the memory of kLstm on its way out.
    Activation gate = sigmoid;
    Activation candidate = hyperbolicTangent;
    Activation output = hyperbolicTangent;
    /// What the hidden state goes through before it meets the weights. May be empty.
    std::function<Value(Graph const&, Value)> beforeProduct;
    bool backward = false;
    /// kGru: the reset gate scales the recurrent product, as in cuDNN, instead of the state before it.
    bool resetsProduct = false;
    /// kLstm: the forget gate is one minus the input gate.
    bool couplesGates = false;
};

struct RecurrenceResult {
    /// [T, B, H], zero past each length.
    Value sequence;
    Value hidden;
    /// Only for kLstm.
    Value memory;
};

RecurrenceResult recur(Graph const& graph, Recurrence const& recurrence);

} // namespace kiln::lowering
