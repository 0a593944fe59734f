// Lengths as a plugin works with them.
#pragma once

#include "core/api/common/convert.h"

#include <algorithm>
#include <deque>

namespace kiln::api {

class Expression final : public IDimensionExpr, public apiv::VDimensionExpr {
public:
    explicit Expression(Dim length, int32_t output = -1) : dim(length), sizeOutput(output) { mImpl = this; }

    static Expression const& from(IDimensionExpr const& expression) {
        return static_cast<Expression const&>(expression);
    }

    bool isConstant() const noexcept override { return dim.isConstant() && sizeOutput < 0; }
    Length getConstantValue() const noexcept override {
        return isConstant() ? static_cast<Length>(dim.value) : std::numeric_limits<Length>::min();
    }
#ifdef KILN_TENSORRT_10
    bool isSizeTensor() const noexcept override { return sizeOutput >= 0; }
#endif

    /// For a length that depends on data, its bound.
    Dim const dim;
    /// The plugin's output that gives such a length, or -1.
    int32_t const sizeOutput;
};

class ExpressionBuilder final : public IExprBuilder, public apiv::VExprBuilder {
public:
    ExpressionBuilder() { mImpl = this; }

    std::vector<DimsExprs> of(std::vector<Shape> const& shapes) {
        std::vector<DimsExprs> expressions;
        for (Shape const& shape : shapes) {
            DimsExprs& dims = expressions.emplace_back(DimsExprs{toDims(knownLengths(shape)).nbDims, {}});
            std::ranges::transform(shape, dims.d, [&](Dim dim) { return &mMade.emplace_back(dim); });
        }
        return expressions;
    }
    Shape shapeOf(DimsExprs const& dims, int32_t output) const {
        if (mHasMisusedSize) {
            fail("the plugin computes with a length that depends on data");
        }
        if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS || std::count(dims.d, dims.d + dims.nbDims, nullptr) > 0) {
            fail("the plugin gave no valid dimensions for output ", output);
        }
        Shape shape;
        for (int32_t axis = 0; axis < dims.nbDims; ++axis) {
            shape.push_back(Expression::from(*dims.d[axis]).dim);
        }
        return shape;
    }

    IDimensionExpr const* constant(Length value) noexcept override { return &mMade.emplace_back(value); }
    IDimensionExpr const* operation(DimensionOperation op, IDimensionExpr const& left,
                                    IDimensionExpr const& right) noexcept override {
        // In the order of DimensionOperation.
        constexpr Dim (*kFunctions[])(Dim, Dim) = {kiln::operator+, kiln::operator*, maxOf,    minOf,  kiln::operator-,
                                                   isEqual,         isLess,          floorDiv, ceilDiv};
        Expression const& first = Expression::from(left);
        Expression const& second = Expression::from(right);
        mHasMisusedSize = mHasMisusedSize || first.sizeOutput >= 0 || second.sizeOutput >= 0;
        auto const index = static_cast<size_t>(op);
        return index < std::size(kFunctions) ? &mMade.emplace_back(kFunctions[index](first.dim, second.dim)) : nullptr;
    }
#ifdef KILN_TENSORRT_10
    IDimensionExpr const* declareSizeTensor(int32_t output, IDimensionExpr const& /*opt*/,
                                            IDimensionExpr const& upper) noexcept override {
        mHasMisusedSize = mHasMisusedSize || upper.isSizeTensor();
        return output >= 0 ? &mMade.emplace_back(Expression::from(upper).dim, output) : nullptr;
    }
#endif

private:
    std::deque<Expression> mMade;
    bool mHasMisusedSize = false;
};

} // namespace kiln::api
