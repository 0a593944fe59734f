#include "tools/lib/driver/tensor_files/resampling.h"

#include <kiln/sdk/array.h>

#include <climits>

// Compiled here, as the shared library asserts that a filter's weights add up to 1 before it has normalised them. That
// ends the process for sizes as usual as 300 to 224.
#define STBIR_ASSERT(condition) static_cast<void>(sizeof(condition))
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb_image_resize.h>

namespace kiln::driver {
namespace {

/// With black all around the picture.
std::vector<float> filter(std::vector<float> const& samples, PictureSize from, PictureSize to, int64_t channels) {
    std::vector<float> result(to.height * to.width * channels);
    if (stbir_resize_float_generic(samples.data(), static_cast<int>(from.width), static_cast<int>(from.height), 0,
                                   result.data(), static_cast<int>(to.width), static_cast<int>(to.height), 0,
                                   static_cast<int>(channels), STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_ZERO,
                                   STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
        fail("there is no memory to resize the picture");
    }
    return result;
}

} // namespace

std::vector<float> resample(std::vector<float> const& samples, PictureSize from, PictureSize to, int64_t channels) {
    size_t const bytes = byteCount(Ints{to.height, to.width, channels}, sizeof(float));
    if (bytes > INT_MAX) {
        fail("a picture resized to ", to.width, " x ", to.height, " would be over the limit of 2 GiB");
    }
    if (bytes == 0) {
        return {};
    }
    // At the edges, the weights that fall within the picture are scaled to add up to 1.
    std::vector<float> const weights = filter(std::vector<float>(from.height * from.width, 1), from, to, 1);
    std::vector<float> result = filter(samples, from, to, channels);
    for (size_t index = 0; index < result.size(); ++index) {
        result[index] /= weights[index / channels];
    }
    return result;
}

} // namespace kiln::driver
