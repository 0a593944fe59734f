#include "backends/cuda/tensor_map.h"

#include "backends/cuda/driver.h"

namespace kiln::cuda {
namespace {

/// Coordinates have 32 bits, and the last tile may overhang.
constexpr int64_t kMostRows = INT32_MAX - 1024;

constexpr int64_t kSmallBytes = int64_t{128} * 1024;

/// Drivers up to CUDA 13.1 set a bit in the maps of small tensors with which the TMA can fault.
bool mishandlesSmallTensors() {
    int version = 0;
    check(cudaDriverGetVersion(&version), "tell the driver's version");
    return version <= 13010;
}

CUtensorMapDataType mapTypeOf(Product const& product) {
    if (product.element == Type::kFloat32) {
        // The copy rounds to TF32, where tensor cores would cut off.
        return product.isCorrected() || !product.prologue.empty() ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                                                  : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    }
    return product.elementBytes() == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
}

CUtensorMapDataType elementOf(int64_t bytes) {
    return bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
           : bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                        : CU_TENSOR_MAP_DATA_TYPE_UINT64;
}

CUtensorMapSwizzle swizzleOf(int64_t rowBytes) {
    return rowBytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
           : rowBytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                            : CU_TENSOR_MAP_SWIZZLE_32B;
}

Dim upperCorner(Product const& product, size_t axis) {
    return product.padsAfter[axis] - (product.window[axis] - 1) * product.dilations[axis];
}

} // namespace

bool fitsTensorMap(Product const& product) {
    size_t const axes = product.window.size() + (product.groups > 1 ? 1 : 0);
    // The axes share 16 bits for their corners, and 16 for a tap's offsets.
    int64_t const reach = axes == 2 ? 256 : 32;
    auto const isNear = [&](Dim corner) {
        return rangeOf(corner).min >= -reach / 2 && rangeOf(corner).max < reach / 2;
    };
    int64_t const mostRows = rangeOf(product.rows()).max;
    bool fits = (axes == 0 || axes == 2 || axes == 3) && (mostRows <= kMostRows || mostRows == INT64_MAX);
    for (size_t axis = 0; axis < product.window.size(); ++axis) {
        // A map cannot describe an empty image, which matters only if the padding alone holds a window.
        bool const hasPixels = rangeOf(product.image.shape[axis + 2]).min > 0 ||
                               rangeOf(product.padsBefore[axis] + upperCorner(product, axis)).max <= 0;
        fits = fits && product.strides[axis] <= 8 && hasPixels &&
               (product.window[axis] - 1) * product.dilations[axis] < reach && isNear(-product.padsBefore[axis]) &&
               isNear(upperCorner(product, axis));
    }
    return fits;
}

RowMapper::RowMapper(Product const& product, Shapes shapes, int boxRows, int rowBytes)
    : mLengths{static_cast<cuuint64_t>(product.channels())}, mSteps{1}, mIsImage(!product.window.empty()),
      mBox{static_cast<cuuint32_t>(rowBytes / product.elementBytes()), static_cast<cuuint32_t>(boxRows)},
      mType(mapTypeOf(product)), mSwizzle(swizzleOf(rowBytes)) {
    if (int64_t const rows = volume(shapes.output()) / shapes.output().dims[product.space.groups[1][0]];
        rows > kMostRows) {
        fail("these shapes give the product ", rows, " rows; without a range that says so, the limit is ", kMostRows);
    }
    int64_t extent = product.channels() * product.elementBytes();
    auto const addAxis = [&](Dim elements, Dim apart, int64_t step) {
        int64_t const length = shapes.evaluate(elements);
        int64_t const stride = shapes.evaluate(apart) * product.elementBytes();
        mLengths[mRank] = length;
        mSteps[mRank] = step;
        mStrides[mRank++ - 1] = length == 1 ? extent : stride;
        extent += (length - 1) * stride;
    };
    for (size_t axis = product.window.size(); axis-- > 0;) {
        mLowerCorner[mRank - 1] = static_cast<int>(-shapes.evaluate(product.padsBefore[axis]));
        mUpperCorner[mRank - 1] = static_cast<int>(shapes.evaluate(upperCorner(product, axis)));
        addAxis(product.image.shape[axis + 2], product.image.strides[axis + 2], product.strides[axis]);
    }
    addAxis(product.image.shape[0], product.image.strides[0], 1);
    if (product.groups > 1) {
        addAxis(product.groups, product.channels(), 1);
    }
    mIsSmall = extent < kSmallBytes;
}

RowMapper::RowMapper(TensorShape const& heads, int boxTokens)
    : mLengths{static_cast<cuuint64_t>(heads.dims[3])}, mSteps{1, 1, 1, 1}, mIsImage(false),
      mBox{static_cast<cuuint32_t>(128 / sizeOf(heads.type)), static_cast<cuuint32_t>(boxTokens), 1, 1},
      mType(elementOf(sizeOf(heads.type))), mSwizzle(CU_TENSOR_MAP_SWIZZLE_128B) {
    auto const elementBytes = static_cast<int64_t>(sizeOf(heads.type));
    int64_t extent = elementBytes * heads.dims[3];
    for (int const axis : {1, 2, 0}) {
        if (heads.dims[axis] > kMostRows) {
            fail("attention was given heads of the shape ", dimsOf(heads), "; no axis may be longer than ", kMostRows);
        }
        mLengths[mRank] = heads.dims[axis];
        mStrides[mRank++ - 1] = heads.dims[axis] == 1 ? extent : elementBytes * heads.strides[axis];
        extent += (heads.dims[axis] - 1) * elementBytes * heads.strides[axis];
    }
    mIsSmall = extent < kSmallBytes;
}

RowMapper::RowMapper(BoxedMatrix const& matrix)
    : mLengths{static_cast<cuuint64_t>(matrix.rowBytes / matrix.elementBytes), static_cast<cuuint64_t>(matrix.rows)},
      mSteps{1, 1}, mRank(2), mIsImage(false), mStrides{static_cast<cuuint64_t>(matrix.pitchBytes)},
      mBox{static_cast<cuuint32_t>(matrix.boxBytes / matrix.elementBytes), static_cast<cuuint32_t>(matrix.boxRows)},
      mType(elementOf(matrix.elementBytes)),
      mSwizzle(matrix.isSwizzled ? swizzleOf(matrix.boxBytes) : CU_TENSOR_MAP_SWIZZLE_NONE),
      mPromotion(CU_TENSOR_MAP_L2_PROMOTION_L2_256B),
      mIsSmall((matrix.rows - 1) * matrix.pitchBytes + matrix.rowBytes < kSmallBytes) {
    if (matrix.rows > kMostRows) {
        fail("these shapes give the product ", matrix.rows, " rows; the limit is ", kMostRows);
    }
}

RowMapper::RowMapper(PermutedColumns const& matrix, int64_t columnStride)
    : mLengths{static_cast<cuuint64_t>(matrix.depth)}, mSteps{1, 1, 1, 1, 1}, mIsImage(false),
      mBox{static_cast<cuuint32_t>(matrix.boxBytes / sizeOf(matrix.element))},
      mType(matrix.element == Type::kFloat32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16),
      mSwizzle(swizzleOf(matrix.boxBytes)), mPromotion(CU_TENSOR_MAP_L2_PROMOTION_L2_256B),
      mIsSmall(((matrix.columns - 1) * columnStride + matrix.depth) * static_cast<int64_t>(sizeOf(matrix.element)) <
               kSmallBytes) {
    auto const addAxis = [&](int64_t length, int64_t inBox, int64_t columnsApart) {
        mLengths[mRank] = length;
        mBox[mRank] = inBox;
        mStrides[mRank++ - 1] = columnsApart * columnStride * sizeOf(matrix.element);
    };
    // The columns of a pair, the four lanes, the pairs of a lane's run, and the bands.
    int64_t const band = 4 * matrix.run;
    addAxis(2, 2, 1);
    addAxis(4, 4, matrix.run);
    addAxis(matrix.run / 2, matrix.run / 2, 2);
    addAxis(matrix.columns / band, matrix.boxColumns / band, band);
}

RowMapper::RowMapper(Factor const& factor, Shapes shapes, int tileLines, int stepBytes)
    : mLengths{}, mSteps{1, 1, 1, 1, 1}, mRank(0), mIsImage(false), mBox{1, 1, 1, 1, 1},
      mType(factor.type == Type::kFloat32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16) {
    auto const elementBytes = static_cast<int64_t>(sizeOf(factor.type));
    size_t const linesAxis = factor.isTransposed() ? 0 : 1;
    mBox[linesAxis] = factor.boxLines(tileLines);
    mBox[1 - linesAxis] = stepBytes / elementBytes;
    mSwizzle = swizzleOf(mBox[0] * elementBytes);
    int64_t extent = elementBytes;
    for (size_t const axis : {kItemAxes + linesAxis, kItemAxes + 1 - linesAxis, size_t{2}, size_t{1}, size_t{0}}) {
        int64_t const stride = shapes.evaluate(factor.strides[axis]) * elementBytes;
        int64_t const length = stride == 0 ? 1 : shapes.evaluate(factor.shape[axis]);
        if (length > kMostRows) {
            fail("these shapes give a batched product an axis of ", length, "; the limit is ", kMostRows);
        }
        if (mRank > 0) {
            mStrides[mRank - 1] = length == 1 ? roundUp(extent, kVectorBytes) : stride;
        }
        mLengths[mRank++] = length;
        extent += (length - 1) * stride;
    }
    mIsSmall = extent < kSmallBytes;
}

CUtensorMap RowMapper::mapAt(void const* image) const {
    static auto const encodeTiled = KILN_DRIVER(cuTensorMapEncodeTiled);
    static auto const encodeIm2col = KILN_DRIVER(cuTensorMapEncodeIm2col);
    static bool const needsMending = mishandlesSmallTensors();
    constexpr auto kInterleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
    constexpr auto kZeroFill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
    CUtensorMap map;
    void* const address = const_cast<void*>(image);
    CUresult const status = !mIsImage ? encodeTiled(&map, mType, mRank, address, mLengths.data(), mStrides.data(), mBox,
                                                    mSteps.data(), kInterleave, mSwizzle, mPromotion, kZeroFill)
                                      : encodeIm2col(&map, mType, mRank, address, mLengths.data(), mStrides.data(),
                                                     mLowerCorner.data(), mUpperCorner.data(), mBox[0], mBox[1],
                                                     mSteps.data(), kInterleave, mSwizzle, mPromotion, kZeroFill);
    check(status, "describe a tensor to the TMA");
    if (mIsSmall && needsMending) {
        map.opaque[1] &= ~(uint64_t{1} << 21U);
    }
    return map;
}

} // namespace kiln::cuda
