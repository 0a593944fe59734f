// Pictures as the input of a model.
#pragma once

#include "tools/lib/driver/tensor_files/conversion.h"

namespace kiln::driver {

/// A floating input gets (pixel / white * scale - mean) / deviation. An integer input gets the pixels; one of a single
/// byte, with white at 255.
struct ImageFormat {
    double scale = 1;
    /// One value, or one for each channel in the model's order.
    std::vector<double> mean = {0};
    std::vector<double> deviation = {1};
    bool isBgr = false;
    /// When not 0: the shorter side is first scaled to `resize`, and then a central square of `crop` is cut out.
    int64_t resize = 0;
    int64_t crop = 0;
};

bool isImage(std::string_view file);

/// `shape` is [N,] C, H, W or [N,] H, W, C, with 1, 3 or 4 channels and -1 for a free length. The picture is
/// stretched to a height and width that are fixed.
Array decodeImage(std::string_view file, Type type, Ints const& shape, ImageFormat const& format);

} // namespace kiln::driver
