// Describes the rows of a product to sm_90's TMA.
#pragma once

#include "backends/cuda/product.h"

#include <cuda.h>

namespace kiln::cuda {

/// Whether a tensor map can describe the product's windows, at all its shapes.
bool fitsTensorMap(Product const& product);

/// A matrix whose rows are swizzled() in a box if that is 32, 64 or 128 bytes wide and `isSwizzled`.
struct BoxedMatrix {
    /// 1, 2 or 8. A box has at most 256 elements each way.
    int64_t elementBytes;
    int64_t rows;
    int64_t rowBytes;
    int64_t pitchBytes;
    int64_t boxRows;
    int64_t boxBytes;
    bool isSwizzled;
};

/// Weights with contiguous columns, which a box holds in the order of PackedWeights.
struct PermutedColumns {
    Type element;
    /// A multiple of 4 * `run`, as `boxColumns` is.
    int64_t columns;
    int64_t depth;
    int64_t run;
    int64_t boxColumns;
    int64_t boxBytes;
};

/// The image of a product at a context's shapes, cut into boxes of swizzled() rows. Groups are its outermost axis, so
/// that a box which is wider than a group is filled with zeros, and not with the next group's channels.
class RowMapper {
public:
    RowMapper(Product const& product, Shapes shapes, int boxRows, int rowBytes);
    /// Or heads [batch, token, head, feature], in boxes of 128 bytes of one head.
    RowMapper(TensorShape const& heads, int boxTokens);
    explicit RowMapper(BoxedMatrix const& matrix);
    RowMapper(PermutedColumns const& matrix, int64_t columnStride);
    /// For tiles of `tileLines` that are `stepBytes` deep.
    RowMapper(Factor const& factor, Shapes shapes, int tileLines, int stepBytes);

    CUtensorMap mapAt(void const* image) const;

private:
    /// The channels come first, then the axes from the innermost outwards.
    std::array<cuuint64_t, 5> mLengths;
    std::array<cuuint32_t, 5> mSteps;
    cuuint32_t mRank = 1;
    bool mIsImage;
    /// Without the channels', in bytes.
    std::array<cuuint64_t, 4> mStrides{};
    /// For each spatial axis, where the windows' corners begin and end relative to the image.
    std::array<int, 3> mLowerCorner{};
    std::array<int, 3> mUpperCorner{};
    cuuint32_t mBox[5];
    CUtensorMapDataType mType;
    CUtensorMapSwizzle mSwizzle;
    /// How much of a row L2 fetches at once.
    CUtensorMapL2promotion mPromotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    bool mIsSmall;
};

} // namespace kiln::cuda
