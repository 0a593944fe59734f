#include "backends/cudnn/convolution.h"

namespace kiln::cudnn {
namespace {

int64_t pixelsOf(Ints const& dims) { return toInt(volume(toShape(dims), 2)); }

/// For each window of a convolution that is not transposed, the pixels that its taps meet.
std::vector<std::vector<vendor::Tap>> windowsOf(Convolution const& convolution, Ints const& image, Ints const& grid) {
    std::vector<std::vector<vendor::Tap>> windows;
    for (int64_t index = 0; index < image[0]; ++index) {
        windows.push_back({{index, 0}});
    }
    for (size_t axis = 0; axis < convolution.strides.size(); ++axis) {
        int64_t const taps = convolution.weights[axis + 2];
        int64_t const length = image[axis + 2];
        for (std::vector<vendor::Tap> const& outer : std::exchange(windows, {})) {
            for (int64_t place = 0; place < grid[axis + 2]; ++place) {
                std::vector<vendor::Tap>& window = windows.emplace_back();
                for (vendor::Tap const start : outer) {
                    for (int64_t tap = 0; tap < taps; ++tap) {
                        int64_t const pixel = place * convolution.strides[axis] + tap * convolution.dilations[axis] -
                                              convolution.pads[axis];
                        if (pixel >= 0 && pixel < length) {
                            window.push_back({start.line * length + pixel, start.number * taps + tap});
                        }
                    }
                }
            }
        }
    }
    return windows;
}

std::vector<std::vector<vendor::Tap>> transposed(std::vector<std::vector<vendor::Tap>> const& windows, int64_t lines) {
    std::vector<std::vector<vendor::Tap>> others(lines);
    for (int64_t line = 0; line < std::ssize(windows); ++line) {
        for (vendor::Tap const tap : windows[line]) {
            others[tap.line].push_back({line, tap.number});
        }
    }
    return others;
}

} // namespace

std::string Convolution::description() const {
    return text(isTransposed ? "transposed " : "", arithmetic.description(), " ", input, " by ", weights, " to ",
                output, epilogue.description(), ", strides ", strides, ", dilations ", dilations, ", pads ", pads);
}

Convolution Convolution::specimen() const {
    constexpr int64_t kWindowsAlongAxis = 5;
    constexpr int64_t kManyPixels = 1024;
    Convolution small = *this;
    Ints& image = isTransposed ? small.output : small.input;
    Ints& grid = isTransposed ? small.input : small.output;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
        int64_t& length = image[axis + 2];
        int64_t& windows = grid[axis + 2];
        // Long enough for two taps to meet the image.
        int64_t const shortest = weights[axis + 2] > 1 ? dilations[axis] + 1 : 1;
        int64_t const change = std::max(kWindowsAlongAxis - windows, toInt(ceilDiv(shortest - length, strides[axis])));
        windows += change;
        length += change * strides[axis];
    }
    image[0] = grid[0] = pixelsOf(grid) < kManyPixels ? 2 : 1;
    return small;
}

vendor::Sums Convolution::sums() const {
    int64_t const groups = (isTransposed ? output[1] : input[1]) / weights[1];
    int64_t const channels = input[1] / groups;
    int64_t const filters = output[1] / groups;
    int64_t const taps = pixelsOf(weights);
    int64_t const groupWeights = filters * taps * channels;
    return {.operandType = arithmetic.type,
            .resultType = arithmetic.type,
            .epilogue = epilogue,
            .groups = groups,
            .inputLines = input[0] * pixelsOf(input),
            .channels = channels,
            .filters = filters,
            .taps = taps,
            .windows = isTransposed ? transposed(windowsOf(*this, output, input), output[0] * pixelsOf(output))
                                    : windowsOf(*this, input, output),
            .input = {channels, input[1], 1},
            .weights = isTransposed ? vendor::Spacing{groupWeights, 1, filters}
                                    : vendor::Spacing{groupWeights, taps * channels, 1},
            .result = {filters, output[1], 1},
            .biasGroupStride = filters,
            .hasTapsInnermost = isTransposed};
}

} // namespace kiln::cudnn
