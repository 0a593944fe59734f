// Symbolic 64-bit integers: sizes, strides and integer attributes.
#pragma once

#include <kiln/abi/base.h>

namespace kiln {

class VDimPool;

/// A constant (no pool), or an expression of a pool. Expressions are kept in a canonical form, so two
/// Dims that compare equal are equal at every run; two that differ may still be equal at some.
struct Dim {
    VDimPool* pool;
    int64_t value; ///< The constant, or the expression's number.

    Dim(int64_t constant = 0) noexcept : pool(nullptr), value(constant) {}
    Dim(VDimPool* owner, int64_t expression) noexcept : pool(owner), value(expression) {}
    bool isConstant() const noexcept { return pool == nullptr; }
};

/// Division rounds down, and gives 0 for a divisor of 0. Comparisons give 0 or 1.
/// kBroadcast gives the operand that is not 1.
enum class DimOp : int32_t { kAdd, kSubtract, kMultiply, kFloorDivide, kMin, kMax, kLess, kEqual, kBroadcast };

/// Inclusive bounds. INT64_MIN and INT64_MAX mean that there is none.
struct DimRange {
    int64_t min;
    int64_t max;
};

/// Implemented by core. Safe to call from any thread.
class VDimPool {
public:
    virtual Dim apply(DimOp op, Dim left, Dim right) noexcept = 0;
    virtual DimRange range(Dim dim) const noexcept = 0;
    /// The value at the profile's optimum shapes; a guess for sizes that depend on data.
    virtual int64_t optimum(Dim dim) const noexcept = 0;
    virtual void print(Dim dim, VByteSink& text) const noexcept = 0;

protected:
    ~VDimPool() = default;
};

} // namespace kiln
