// Rearrangements that source formats spell in many ways. Negative axes count from the end.
#pragma once

#include <kiln/ops/movement.h>

namespace kiln::lowering {

/// first, first + 1 ... up to but without `last`.
Ints axesBetween(int64_t first, int64_t last);
/// `axes` counted from the front. Fails for one that is out of range or given twice.
Ints checkedAxes(Ints axes, int64_t rank);
/// The axes from `first` up to `last`.
Shape part(Shape const& shape, int64_t first, int64_t last = kMaxRank);
Shape joined(Shape front, Shape const& back);
void requireRank(Value value, int64_t rank, char const* role);

/// A scalar of any type.
Value scalarOf(Graph const& graph, Dim dim, Type type = Type::kInt64);
Value shapeOf(Graph const& graph, Shape const& shape, Type type = Type::kInt64);
Value filled(Graph const& graph, Shape const& shape, double number, Type type);
/// 0, 1, 2 ... along the first of `rank` axes, so that it broadcasts against the others.
Value positions(Graph const& graph, Dim length, int64_t rank = 1);

/// A length of -1 is inferred, and with `zeroCopies` one of 0 is that of the input. `source` is the tensor
/// that `shape` was read from, if any: lengths that it computes from shapes are no wildcards.
Value reshapeWithWildcards(Graph const& graph, Value input, Shape shape, bool zeroCopies, Value source = {});
/// Joins the axes from `first` up to `last` into one.
Value mergeAxes(Graph const& graph, Value input, int64_t first, int64_t last = kMaxRank);
Value flatten(Graph const& graph, Value input);
Value squeeze(Graph const& graph, Value input, Ints const& axes);
/// `axes` are those of the result.
Value unsqueeze(Graph const& graph, Value input, Ints const& axes);
/// Adds leading axes of length 1.
Value withRank(Graph const& graph, Value input, int64_t rank);
/// `operand` with trailing axes of length 1, so that its first axis meets `axis` of `target`.
Value alongAxis(Graph const& graph, Value operand, Value target, int64_t axis);
Value swapAxes(Graph const& graph, Value input, int64_t first, int64_t second);
Value moveAxis(Graph const& graph, Value input, int64_t from, int64_t to);
Value flip(Graph const& graph, Value input, int64_t axis);
/// Position `index` of `axis`, which is removed.
Value pick(Graph const& graph, Value input, int64_t axis, Dim index);
/// Joins along a new axis.
Value stack(Graph const& graph, Values inputs, int64_t axis);
Values split(Graph const& graph, Value input, int64_t axis, Shape const& lengths);
Values splitEvenly(Graph const& graph, Value input, int64_t axis, int64_t parts);
Value tile(Graph const& graph, Value input, Shape const& repeats);
/// input[start:end:step] along `axis`: a negative bound counts from the end, and bounds are clamped.
Value sliceBetween(Graph const& graph, Value input, int64_t axis, Dim start, Dim end, Dim step = 1);
/// A negative amount crops.
Value padAxis(Graph const& graph, Value input, int64_t axis, Dim before, Dim after, double fill = 0);

} // namespace kiln::lowering
