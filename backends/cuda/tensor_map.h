// Describes the rows of a product to sm_90's copy engine.
#pragma once

#include "backends/cuda/product.h"

#include <cuda.h>

namespace kiln::cuda {

/// Whether a tensor map can describe the product's windows, at all its shapes.
bool fitsTensorMap(Product const& product);

/// The image of a product at a context's shapes, cut into boxes of swizzled() rows.
class RowMapper {
public:
    RowMapper(Product const& product, Shapes shapes, int boxRows, int rowBytes);
    /// Or 16-bit heads [batch, token, head, feature], in boxes of 64 features of one head.
    RowMapper(TensorShape const& heads, int boxTokens);

    CUtensorMap mapAt(void const* image) const;

private:
    /// The channels come first, then the axes from the innermost outwards.
    std::array<cuuint64_t, 4> mLengths;
    std::array<cuuint32_t, 4> mSteps;
    cuuint32_t mRank = 1;
    bool mIsImage;
    /// Without the channels', in bytes.
    std::array<cuuint64_t, 3> mStrides{};
    /// For each spatial axis, where the windows' corners begin and end relative to the image.
    std::array<int, 2> mLowerCorner{};
    std::array<int, 2> mUpperCorner{};
    cuuint32_t mBox[4];
    CUtensorMapDataType mType;
    CUtensorMapSwizzle mSwizzle;
    bool mIsSmall;
};

} // namespace kiln::cuda
