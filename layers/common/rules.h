// The checks that shape rules share. `role` names an input or an attribute in the error.
#pragma once

#include <kiln/sdk/layer.h>

namespace kiln::layers {

void expectInputs(Node node, size_t count);
void expectAtLeastInputs(Node node, size_t count);

void expectType(Value value, Type type, char const* role);
void expectFloat(Value value, char const* role);
/// Anything but bool.
void expectNumber(Value value, char const* role);
void expectIndices(Value value, char const* role);
void expectRank(Value value, int64_t rank, char const* role);
void expectAtLeastRank(Value value, int64_t rank, char const* role);
void expectScalar(Value value, Type type, char const* role);

void expectWithin(int64_t number, int64_t min, int64_t max, char const* role);
void expectEntries(size_t found, size_t expected, char const* role);
void expectFinite(double number, char const* role);
void expectAxis(int64_t axis, Value value);

template <typename Enum>
void expectChoice(Enum choice, Enum last, char const* role) {
    expectWithin(static_cast<int64_t>(choice), 0, static_cast<int64_t>(last), role);
}

/// `shape` can be a tensor's: not too many axes, and no negative length.
void requireShape(Inference result, Shape const& shape);
void requireEqual(Inference result, Dim left, Dim right, char const* role);
void requireBroadcastsTo(Inference result, Value value, Shape const& shape, char const* role);

/// A constant when the Dim's range leaves only one value.
Dim narrowed(Dim dim);
/// Whether a tensor of this shape may have symbolic elements.
bool isSmall(Shape const& shape);
Shape axesOf(Value value, int64_t first, int64_t last = kMaxRank);
Shape joined(Shape left, Shape const& right);

} // namespace kiln::layers
