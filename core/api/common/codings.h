// kINT4 and kE8M0, which core has no type for. A graph holds their values as INT8 and FP32, and they take their own
// form, as bytes, only where a program or a plugin sees their memory.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/sdk/graph.h>

namespace kiln::api {

/// Plans store these numbers. Two INT4 elements share a byte, the first in its low half.
enum class Coding { kPlain, kInt4, kE8M0 };

Coding codingOf(DataType type);
/// As toType, and for a coded type the one that holds its values.
Type heldType(DataType type);
DataType toDataType(Type type, Coding coding);
std::string nameOf(Type type, Coding coding);

/// For an INT4 input or output: the axis that core sees with half its length. One that is constant and even is taken
/// before one that varies, which must then be even in each run.
int64_t halvedAxisOf(Span<Dim> shape);
/// `shape` with that axis halved, or as it is for -1.
Shape halved(Shape shape, int64_t axis);

/// `bytesShape` is that of the result.
Value encode(Graph const& graph, Value value, Coding coding, Shape const& bytesShape);
Value decode(Graph const& graph, Value bytes, Coding coding, Shape const& shape);

size_t byteCountOf(Weights const& weights);
/// The elements of coded weights, in the type that holds them.
std::vector<char> widened(Weights const& weights);

} // namespace kiln::api
