#include "tools/lib/driver/tensor_files/image.h"

#include "tools/lib/driver/tensor_files/exif.h"
#include "tools/lib/driver/tensor_files/resampling.h"

#include <stb_image.h>

#include <algorithm>
#include <climits>
#include <cmath>

namespace kiln::driver {
namespace {

/// Rows of pixels, each with its channels side by side, from 0 to 255 at any depth.
struct Picture {
    int64_t height = 0;
    int64_t width = 0;
    int64_t channels = 0;
    std::vector<float> samples;
};

/// 65535 / 255. The decoder widens 8 bits by it too.
constexpr float kFineLevels = 257;

stbi_uc const* bytesOf(std::string_view file) { return reinterpret_cast<stbi_uc const*>(file.data()); }
int lengthOf(std::string_view file) { return static_cast<int>(std::min<size_t>(file.size(), INT_MAX)); }
bool hasSixteenBits(std::string_view file) { return stbi_is_16_bit_from_memory(bytesOf(file), lengthOf(file)) != 0; }

/// The decoder gives wrong pixels for these, without a word.
void refuseMisread(std::string_view file, size_t sampleCount) {
    uint32_t bitmapBytes = 0;
    file.copy(reinterpret_cast<char*>(&bitmapBytes), sizeof bitmapBytes, 2);
    if ((file.starts_with("BM") && bitmapBytes > file.size()) || (file.starts_with("GIF") && !file.ends_with(';'))) {
        fail("the picture is cut short");
    }
    if (stbi_is_hdr_from_memory(bytesOf(file), lengthOf(file)) != 0) {
        fail("an HDR picture has no white to scale by; save its values as a .npy file");
    }
    // Such a header ends with the largest value and one blank.
    if (file.starts_with('P') &&
        (sampleCount >= file.size() || !file.substr(0, file.size() - sampleCount - 1).ends_with("255") ||
         hasSixteenBits(file))) {
        fail("the picture is cut short, or its values do not run from 0 to 255; save it as a PNG");
    }
}

/// The decoder's own grey is cut to whole levels, with coarser weights than these of ITU-R BT.601.
void addPixel(stbi_us const* rgba, Picture& picture) {
    if (picture.channels == 1) {
        picture.samples.push_back(
            static_cast<float>((299 * rgba[0] + 587 * rgba[1] + 114 * rgba[2]) / (1000.0 * kFineLevels)));
        return;
    }
    for (int64_t channel = 0; channel < picture.channels; ++channel) {
        picture.samples.push_back(static_cast<float>(rgba[channel]) / kFineLevels);
    }
}

Picture decodePicture(std::string_view file, int64_t channels) {
    int width = 0;
    int height = 0;
    int ownChannels = 0;
    // Before it is decoded: some releases of the decoder overrun a 16-bit PNM.
    if (stbi_info_from_memory(bytesOf(file), lengthOf(file), &width, &height, &ownChannels) != 0) {
        refuseMisread(file, byteCount(Ints{height, width}, ownChannels));
    }
    std::unique_ptr<stbi_us, decltype(&stbi_image_free)> const pixels(
        stbi_load_16_from_memory(bytesOf(file), lengthOf(file), &width, &height, &ownChannels, STBI_rgb_alpha),
        stbi_image_free);
    if (!pixels) {
        fail("the picture is damaged (", stbi_failure_reason(), ")");
    }
    Orientation const turn = readOrientation(file);
    Picture upright{turn.transposes ? width : height, turn.transposes ? height : width, channels, {}};
    for (int64_t row = 0; row < upright.height; ++row) {
        for (int64_t column = 0; column < upright.width; ++column) {
            int64_t const y = turn.mirrorsRows ? upright.height - 1 - row : row;
            int64_t const x = turn.mirrorsColumns ? upright.width - 1 - column : column;
            addPixel(pixels.get() + (turn.transposes ? x * width + y : y * width + x) * STBI_rgb_alpha, upright);
        }
    }
    return upright;
}

Picture resized(Picture picture, int64_t height, int64_t width) {
    if (height != picture.height || width != picture.width) {
        picture.samples = resample(picture.samples, {picture.height, picture.width}, {height, width}, picture.channels);
    }
    return {height, width, picture.channels, std::move(picture.samples)};
}

Picture resizedAndCropped(Picture picture, ImageFormat const& format) {
    if (int64_t const shorter = std::min(picture.height, picture.width); format.resize > 0) {
        picture = resized(picture, picture.height * format.resize / shorter, picture.width * format.resize / shorter);
    }
    if (format.crop == 0) {
        return picture;
    }
    if (format.crop > std::min(picture.height, picture.width)) {
        fail("image-crop is ", format.crop, ", but the picture is only ", picture.width, " x ", picture.height);
    }
    Picture square{format.crop, format.crop, picture.channels, {}};
    for (int64_t row = 0; row < square.height; ++row) {
        int64_t const pixel =
            (row + (picture.height - square.height) / 2) * picture.width + (picture.width - square.width) / 2;
        std::copy_n(&picture.samples[pixel * picture.channels], square.width * picture.channels,
                    std::back_inserter(square.samples));
    }
    return square;
}

bool isChannelCount(int64_t length) { return length == 1 || length == 3 || length == 4; }

double forChannel(std::vector<double> const& values, int64_t channel, int64_t channels) {
    if (values.size() != 1 && std::ssize(values) != channels) {
        fail("the image mean and deviation need 1 or ", channels, " values, not ", values.size());
    }
    return values[values.size() == 1 ? 0 : channel];
}

void writePlane(Picture const& picture, int64_t channel, bool channelsFirst, ImageFormat const& format, Array& array) {
    int64_t const source = format.isBgr && picture.channels > 1 && channel < 3 ? 2 - channel : channel;
    double const mean = forChannel(format.mean, channel, picture.channels);
    double const deviation = forChannel(format.deviation, channel, picture.channels);
    int64_t const pixels = picture.height * picture.width;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        double const sample = picture.samples[pixel * picture.channels + source];
        array.setReal(channelsFirst ? channel * pixels + pixel : pixel * picture.channels + channel,
                      isFloat(array.type) ? (sample / 255 * format.scale - mean) / deviation : std::round(sample));
    }
}

} // namespace

bool isImage(std::string_view file) {
    int width = 0;
    int height = 0;
    int channels = 0;
    return stbi_info_from_memory(bytesOf(file), lengthOf(file), &width, &height, &channels) != 0;
}

Array decodeImage(std::string_view file, Type type, Ints const& shape, ImageFormat const& format) {
    size_t const rank = shape.size();
    bool const hasImageRank = rank == 3 || (rank == 4 && std::abs(shape[0]) == 1);
    bool const channelsFirst = hasImageRank && isChannelCount(shape[rank - 3]);
    if (!channelsFirst && !(hasImageRank && isChannelCount(shape.back()))) {
        fail("one picture with 1, 3 or 4 channels does not fill an input of shape ", shape);
    }
    Picture picture = resizedAndCropped(decodePicture(file, channelsFirst ? shape[rank - 3] : shape.back()), format);

    Ints filled = shape;
    filled[0] = rank == 4 ? 1 : filled[0];
    int64_t& height = filled[rank - (channelsFirst ? 2 : 3)];
    int64_t& width = filled[rank - (channelsFirst ? 1 : 2)];
    height = height < 0 ? picture.height : height;
    width = width < 0 ? picture.width : width;
    picture = resized(std::move(picture), height, width);
    if (isInteger(type) && sizeOf(type) > 1 && hasSixteenBits(file)) {
        std::ranges::for_each(picture.samples, [](float& sample) { sample *= kFineLevels; });
    }

    Array array = Array::zeros(isFloat(type) ? Type::kFloat32 : Type::kInt32, filled);
    for (int64_t channel = 0; channel < picture.channels; ++channel) {
        writePlane(picture, channel, channelsFirst, format, array);
    }
    return convert(std::move(array), type);
}

} // namespace kiln::driver
