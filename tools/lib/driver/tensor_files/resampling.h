// Gives a picture another size.
#pragma once

#include <cstdint>
#include <vector>

namespace kiln::driver {

struct PictureSize {
    int64_t height;
    int64_t width;
};

/// `samples` are rows of pixels, each with its channels side by side. The triangle filter widens when it shrinks, as in
/// the bilinear resizing of the usual training pipelines.
std::vector<float> resample(std::vector<float> const& samples, PictureSize from, PictureSize to, int64_t channels);

} // namespace kiln::driver
