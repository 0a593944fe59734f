// Arithmetic on symbolic integers and shapes.
#pragma once

#include <kiln/abi/dim.h>
#include <kiln/abi/run.h>
#include <kiln/sdk/error.h>

#include <vector>

namespace kiln {

using Shape = std::vector<Dim>;
using Ints = std::vector<int64_t>;

/// Saturates instead of overflowing, so that an oversized shape meets a limit and never wraps.
inline int64_t applyToConstants(DimOp op, int64_t left, int64_t right) {
    int64_t result = 0;
    switch (op) {
    case DimOp::kAdd: return __builtin_add_overflow(left, right, &result) ? (left < 0 ? INT64_MIN : INT64_MAX) : result;
    case DimOp::kSubtract:
        return __builtin_sub_overflow(left, right, &result) ? (left < 0 ? INT64_MIN : INT64_MAX) : result;
    case DimOp::kMultiply:
        return __builtin_mul_overflow(left, right, &result) ? ((left < 0) != (right < 0) ? INT64_MIN : INT64_MAX)
                                                            : result;
    case DimOp::kFloorDivide:
        if (right == 0 || right == -1) {
            return left == INT64_MIN && right != 0 ? INT64_MAX : left * right;
        }
        return left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
    case DimOp::kMin: return left < right ? left : right;
    case DimOp::kMax: return left < right ? right : left;
    case DimOp::kLess: return left < right ? 1 : 0;
    case DimOp::kEqual: return left == right ? 1 : 0;
    case DimOp::kBroadcast: break;
    }
    return left == 1 ? right : left;
}

inline Dim applyToDims(DimOp op, Dim left, Dim right) {
    VDimPool* const pool = left.pool != nullptr ? left.pool : right.pool;
    return pool != nullptr ? pool->apply(op, left, right) : Dim(applyToConstants(op, left.value, right.value));
}

/// True when the two are equal at every run. For a condition, see isEqual().
inline bool operator==(Dim left, Dim right) { return left.pool == right.pool && left.value == right.value; }
inline bool operator!=(Dim left, Dim right) { return !(left == right); }

inline Dim operator+(Dim left, Dim right) { return applyToDims(DimOp::kAdd, left, right); }
inline Dim operator-(Dim left, Dim right) { return applyToDims(DimOp::kSubtract, left, right); }
inline Dim operator-(Dim dim) { return Dim(0) - dim; }
inline Dim operator*(Dim left, Dim right) { return applyToDims(DimOp::kMultiply, left, right); }
inline Dim floorDiv(Dim left, Dim right) { return applyToDims(DimOp::kFloorDivide, left, right); }
inline Dim ceilDiv(Dim left, Dim right) { return -floorDiv(-left, right); }
inline Dim floorMod(Dim left, Dim right) { return left - floorDiv(left, right) * right; }
inline Dim minOf(Dim left, Dim right) { return applyToDims(DimOp::kMin, left, right); }
inline Dim maxOf(Dim left, Dim right) { return applyToDims(DimOp::kMax, left, right); }

/// Conditions are 0 or 1: multiply for "and", maxOf() for "or".
inline Dim isLess(Dim left, Dim right) { return applyToDims(DimOp::kLess, left, right); }
inline Dim isEqual(Dim left, Dim right) { return applyToDims(DimOp::kEqual, left, right); }
inline Dim isAtMost(Dim left, Dim right) { return Dim(1) - isLess(right, left); }
inline Dim select(Dim condition, Dim yes, Dim no) {
    if (condition.isConstant()) {
        return condition.value != 0 ? yes : no;
    }
    return condition * yes + (Dim(1) - condition) * no;
}

inline DimRange rangeOf(Dim dim) { return dim.isConstant() ? DimRange{dim.value, dim.value} : dim.pool->range(dim); }
inline int64_t optimumOf(Dim dim) { return dim.isConstant() ? dim.value : dim.pool->optimum(dim); }
/// True when it holds at every run.
inline bool isMultipleOf(Dim dim, int64_t factor) { return floorMod(dim, factor) == 0; }

inline std::string toText(Dim dim) {
    if (dim.isConstant()) {
        return std::to_string(dim.value);
    }
    StringSink printed;
    dim.pool->print(dim, printed);
    return printed.bytes;
}

inline Shape toShape(Span<int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

inline bool isStatic(Span<Dim> dims) {
    bool constant = true;
    for (Dim const dim : dims) {
        constant = constant && dim.isConstant();
    }
    return constant;
}

inline int64_t toInt(Dim dim) {
    if (!dim.isConstant()) {
        fail("expected a constant, but ", dim, " is only known at run time");
    }
    return dim.value;
}

inline Ints toInts(Span<Dim> dims) {
    Ints numbers;
    for (Dim const dim : dims) {
        numbers.push_back(toInt(dim));
    }
    return numbers;
}

/// The product of the axes from `first` up to `last`.
inline Dim volume(Span<Dim> shape, size_t first = 0, size_t last = kMaxRank) {
    Dim product = 1;
    for (size_t axis = first; axis < last && axis < shape.size(); ++axis) {
        product = product * shape[axis];
    }
    return product;
}

/// The axes of a dense, unblocked layout, from the outermost to the innermost.
inline Ints axisOrder(Layout layout, size_t rank) {
    Ints order;
    for (size_t axis = 0; axis < rank; ++axis) {
        order.push_back(static_cast<int64_t>(axis));
    }
    if (layout == Layout::kChannelsLast && rank > 2) {
        order.erase(order.begin() + 1);
        order.push_back(1);
    } else if (layout == Layout::kTransposed && rank > 1) {
        std::swap(order[rank - 2], order[rank - 1]);
    }
    return order;
}

inline Shape denseStrides(Span<Dim> shape, Layout layout = Layout::kLinear) {
    Shape strides(shape.size());
    Ints const order = axisOrder(layout, shape.size());
    Dim step = 1;
    for (size_t position = order.size(); position-- > 0;) {
        auto const axis = static_cast<size_t>(order[position]);
        strides[axis] = shape[axis] == 1 ? Dim(0) : step;
        step = step * shape[axis];
    }
    return strides;
}

} // namespace kiln
