// Values for symbols, and the values of the Dims that follow from them.
#pragma once

#include "core/graph/dim_pool.h"

#include <kiln/sdk/run.h>

namespace kiln::core {

class DimValues {
public:
    /// Gives every symbol its optimum.
    static DimValues atOptimum();

    /// Refuses a value outside the symbol's range.
    void set(Atom const& symbol, int64_t value);
    void forget(Atom const& symbol);
    bool knows(Atom const& symbol) const;
    bool knows(Dim dim) const;
    void forgetAll();
    int64_t operator()(Dim dim) { return dim.isConstant() ? dim.value : isCached(dim) ? cached(dim) : compute(dim); }
    /// -1 when it is not known.
    int64_t orUnknown(Dim dim) { return dim.isConstant() || isCached(dim) || knows(dim) ? (*this)(dim) : -1; }
    /// Refuses a negative length and an oversized tensor.
    TensorShape shapeOf(Type type, Layout layout, Span<Dim> shape, Span<Dim> strides);
    /// The same in place, which saves a context a quarter of the time that new input shapes cost.
    void setShape(TensorShape& result, Type type, Layout layout, Span<Dim> shape, Span<Dim> strides);

    // The domain for foldDim().
    static int64_t constant(int64_t value) { return value; }
    static int64_t apply(DimOp op, int64_t left, int64_t right) { return applyToConstants(op, left, right); }
    int64_t atom(Atom const& atom);

private:
    struct Slot {
        int64_t value = 0;
        /// For a symbol, non-zero once set. For another atom, the generation in which it was computed.
        uint64_t generation = 0;
    };

    Slot& slot(Atom const& atom);
    bool isCached(Dim dim) const {
        size_t const id = expressionOf(dim).id;
        return id < mExpressions.size() && mExpressions[id].generation == mGeneration;
    }
    int64_t cached(Dim dim) const { return mExpressions[expressionOf(dim).id].value; }
    int64_t compute(Dim dim);

    std::vector<Slot> mSlots;
    /// The steps of a run ask for the same few again and again.
    std::vector<Slot> mExpressions;
    uint64_t mGeneration = 1;
    bool mAtOptimum = false;
};

} // namespace kiln::core
