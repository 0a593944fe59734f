#include "core/graph/dim_values.h"

#include "core/graph/limits.h"
#include "core/graph/tuning_point.h"

#include <algorithm>

namespace kiln::core {

DimValues DimValues::atOptimum() {
    DimValues values;
    values.mAtOptimum = true;
    return values;
}

DimValues::Slot& DimValues::slot(Atom const& atom) {
    if (atom.id >= mSlots.size()) {
        mSlots.resize(atom.id + 1);
    }
    return mSlots[atom.id];
}

void DimValues::set(Atom const& symbol, int64_t value) {
    if (value < symbol.range.min || value > symbol.range.max) {
        fail("'", symbol.name, "' is ", value, ", outside its range of ", symbol.range.min, " to ", symbol.range.max);
    }
    slot(symbol) = {value, ++mGeneration};
}

void DimValues::forget(Atom const& symbol) {
    slot(symbol) = {};
    ++mGeneration;
}

void DimValues::forgetAll() {
    std::ranges::fill(mSlots, Slot());
    ++mGeneration;
}

int64_t DimValues::compute(Dim dim) {
    int64_t const value = foldDim(dim, *this);
    if (size_t const id = expressionOf(dim).id; !mAtOptimum) {
        mExpressions.resize(std::max(mExpressions.size(), id + 1));
        mExpressions[id] = {value, mGeneration};
    }
    return value;
}

bool DimValues::knows(Atom const& symbol) const {
    return mAtOptimum || (symbol.id < mSlots.size() && mSlots[symbol.id].generation != 0);
}

bool DimValues::knows(Dim dim) const {
    return std::ranges::all_of(symbolsOf(dim), [this](Atom const* symbol) { return knows(*symbol); });
}

int64_t DimValues::atom(Atom const& atom) {
    if (mAtOptimum) {
        return AtPoint::current() != nullptr ? AtPoint::current()->atom(atom) : atom.optimum;
    }
    if (atom.isSymbol && !knows(atom)) {
        fail("the size '", atom.name, "' is not known yet");
    }
    if (!atom.isSymbol && slot(atom).generation != mGeneration) {
        int64_t const value = applyToConstants(atom.op, (*this)(atom.left), (*this)(atom.right));
        slot(atom) = {value, mGeneration};
    }
    return slot(atom).value;
}

TensorShape DimValues::shapeOf(Type type, Layout layout, Span<Dim> shape, Span<Dim> strides) {
    TensorShape result{};
    setShape(result, type, layout, shape, strides);
    return result;
}

void DimValues::setShape(TensorShape& result, Type type, Layout layout, Span<Dim> shape, Span<Dim> strides) {
    result.type = type;
    result.layout = layout;
    result.rank = static_cast<int32_t>(shape.size());
    auto bytes = static_cast<int64_t>(sizeOf(type));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        result.dims[axis] = (*this)(shape[axis]);
        result.strides[axis] = result.dims[axis] == 1 ? 0 : (*this)(strides[axis]);
        if (result.dims[axis] < 0) {
            fail("axis ", axis, " of the shape ", shape, " has the length ", result.dims[axis]);
        }
        bytes = __builtin_mul_overflow(bytes, result.dims[axis], &bytes) ? INT64_MAX : bytes;
    }
    if (bytes > kMaxTensorBytes) {
        fail("a tensor of shape ", dimsOf(result), " is over the limit of ", kMaxTensorBytes, " bytes");
    }
}

} // namespace kiln::core
