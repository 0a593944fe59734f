// Resampling and detection. Each follows the ONNX operator of the same name.
#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

enum class Interpolation : int32_t { kNearest, kLinear, kCubic };
enum class Rounding : int32_t { kHalfDown, kHalfUp, kFloor, kCeil };
enum class Mapping : int32_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kHalfPixelForNearest,
    kCropAndResize,
};

/// (x) -> `sizes`, one for each axis. Coordinates map by `scales`, or by the ratio of the sizes where
/// `scales` is empty or 0. `region` has all starts, then all ends, for kCropAndResize.
struct Resize {
    Shape sizes;
    Reals scales;
    Interpolation interpolation = Interpolation::kNearest;
    Mapping mapping = Mapping::kHalfPixel;
    Rounding rounding = Rounding::kHalfDown;
    double cubicCoefficient = -0.75;
    bool excludesOutside = false;
    bool antialias = false;
    Reals region;
    double outsideValue = 0;
    KILN_SCHEMA("resize", KILN_FIELD(sizes), KILN_FIELD(scales), KILN_FIELD(interpolation), KILN_FIELD(mapping),
                KILN_FIELD(rounding), KILN_FIELD(cubicCoefficient), KILN_FIELD(excludesOutside), KILN_FIELD(antialias),
                KILN_FIELD(region), KILN_FIELD(outsideValue))
};

enum class Border : int32_t { kZeros, kClamp, kReflect };

/// (x [N, C, spatial...], grid [N, output spatial..., axes]) -> [N, C, output spatial...].
/// Grid coordinates run from -1 to 1, the innermost axis first.
struct GridSample {
    Interpolation interpolation = Interpolation::kLinear;
    Border border = Border::kZeros;
    bool alignsCorners = false;
    KILN_SCHEMA("gridSample", KILN_FIELD(interpolation), KILN_FIELD(border), KILN_FIELD(alignsCorners))
};

/// (x [N, C, H, W], boxes [R, 4] as x1 y1 x2 y2, integer images [R]) -> [R, C, height, width].
struct RoiAlign {
    int64_t height = 1;
    int64_t width = 1;
    int64_t samples = 0;
    double scale = 1;
    bool takesMax = false;
    bool halfPixel = true;
    /// A box of an image that does not exist fails the run, instead of giving zeros.
    bool checked = false;
    KILN_SCHEMA("roiAlign", KILN_FIELD(height), KILN_FIELD(width), KILN_FIELD(samples), KILN_FIELD(scale),
                KILN_FIELD(takesMax), KILN_FIELD(halfPixel), KILN_FIELD(checked))
};

/// (boxes [N, B, 4], scores [N, C, B], and the scalars int64 limit for each class, float32 overlap
/// threshold, float32 score threshold) -> int64 [count, 3] of image, class and box, by falling score
/// within a class. Its symbol is the count.
struct Nms {
    /// Boxes are a centre and a size, instead of two corners.
    bool centered = false;
    KILN_SCHEMA("nms", KILN_FIELD(centered))
};

} // namespace ops
} // namespace kiln
