// One direction of one recurrent layer, over T steps of a batch of B, with H hidden units and G gates.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// With x for a step of the projected input, h for the hidden state, and r = h . weights + bias:
///   kTanh, kRelu  one gate. h' = tanh(x + r), or relu.
///   kGru          the gates u, s and n. h' = (1 - U) * tanh(x_n + S * r_n) + U * h, where U = sigmoid(x_u + r_u),
///                 and S likewise.
///   kLstm         the gates i, o, f and n. The memory c' = F * c + I * tanh(x_n + r_n), and h' = O * tanh(c').
enum class RecurrentCell : int32_t { kTanh, kRelu, kGru, kLstm };

/// (projected [T, B, G * H], weights [H, G * H], bias [G * H], hidden [B, H], for kLstm memory [B, H], optional
/// integer lengths [B]) -> (sequence [T, B, H], hidden, for kLstm memory). The gates lie side by side.
/// A step at or past a length leaves that state as it is, and is zero in the sequence.
struct Recurrent {
    RecurrentCell cell = RecurrentCell::kTanh;
    /// It goes from the last step to the first. The sequence keeps the input's order.
    bool backward = false;
    KILN_SCHEMA("recurrent", KILN_FIELD(cell), KILN_FIELD(backward))

    int64_t gates() const { return cell == RecurrentCell::kLstm ? 4 : cell == RecurrentCell::kGru ? 3 : 1; }
    size_t states() const { return cell == RecurrentCell::kLstm ? 2 : 1; }
    static size_t firstState() { return 3; }
    size_t lengthsInput() const { return firstState() + states(); }
};

} // namespace ops
} // namespace kiln
