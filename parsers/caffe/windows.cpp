// Caffe's sliding windows.
#include "parsers/caffe/layers.h"

#include <kiln/ops/window.h>

namespace kiln::parsers::caffe {

namespace {

/// One number for all spatial axes, one for each, or the fields `<stem>_h` and `<stem>_w`.
Ints spatial(Call const& call, char const* name, std::string const& stem, int64_t otherwise) {
    std::string const height = stem + "_h";
    std::string const width = stem + "_w";
    if (call.has(height.c_str()) || call.has(width.c_str())) {
        return {call.integer(height.c_str(), otherwise), call.integer(width.c_str(), otherwise)};
    }
    Ints const given = call.integers(name, {otherwise});
    return given.size() == 1 ? Ints(part(call[0].shape(), 2).size(), given[0]) : given;
}

Ints kernelOf(Call const& call) { return spatial(call, "kernel_size", "kernel", 0); }
Ints stridesOf(Call const& call) { return spatial(call, "stride", "stride", 1); }
Shape padsOf(Call const& call) { return toShape(spatial(call, "pad", "pad", 0)); }

/// A layer with several bottoms applies its one kernel to each.
template <bool kTransposed>
Values convolution(Call const& call) {
    if (call.integer("axis", 1) != 1) {
        unsupported("attribute 'axis' is not 1");
    }
    Dim const inputs = call[0].dim(1);
    Dim const outputs = call.positive("num_output");
    int64_t const groups = call.positive("group", call.node().type == "ConvolutionDepthwise" ? toInt(inputs) : 1);
    Shape const channels =
        kTransposed ? Shape{inputs, floorDiv(outputs, groups)} : Shape{outputs, floorDiv(inputs, groups)};
    Value const weights = ops::reshape(call, call.weight(0), joined(channels, toShape(kernelOf(call))));
    ops::Conv const schema{stridesOf(call), spatial(call, "dilation", "dilation", 1), padsOf(call), padsOf(call),
                           groups};
    Values results;
    for (Value const input : call.inputs()) {
        Value const sums =
            kTransposed ? call.add(ops::Deconv{schema}, {input, weights}) : call.add(schema, {input, weights});
        results.push_back(scaleAndShift(call, sums, {}, biasOf(call)));
    }
    return results;
}

Value pooling(Call const& call) {
    Value const input = call[0];
    bool const averages = call.position("pool", {"MAX", "AVE"}) == 1;
    if (call.flag("global_pooling")) {
        return reduceAxes(call, input, averages ? ops::Reduction::kMean : ops::Reduction::kMax,
                          axesBetween(2, input.rank()), true);
    }
    bool const roundsUp = call.position("round_mode", {"CEIL", "FLOOR"}) == 0 && call.flag("ceil_mode", true);
    ops::Pool const pool{averages ? ops::Pooling::kAverage : ops::Pooling::kMax,
                         kernelOf(call),
                         stridesOf(call),
                         Ints(kernelOf(call).size(), 1),
                         padsOf(call),
                         padsOf(call),
                         roundsUp,
                         averages};
    Value result = call.add(pool, {input});
    if (roundsUp && pool.padsBefore == Shape(pool.window.size(), 0)) {
        // Without padding, Caffe keeps a last window that starts past the data, and leaves its start value there.
        for (int64_t axis = 2; axis < input.rank(); ++axis) {
            int64_t const window = pool.window[axis - 2];
            int64_t const stride = pool.strides[axis - 2];
            Dim const missing = window < stride ? ceilDiv(input.dim(axis) - window, stride) + 1 - result.dim(axis) : 0;
            result = padAxis(call, result, axis, 0, missing, averages ? 0 : std::numeric_limits<float>::lowest());
        }
    }
    return result;
}

Term localResponseNorm(Call const& call) {
    Value const input = call[0];
    int64_t const size = call.positive("local_size", 5);
    double const alpha = call.real("alpha", 1);
    double const beta = call.real("beta", 0.75);
    if (call.position("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}) == 0) {
        return normalizeAcrossChannels(call, input, size, alpha, beta, call.real("k", 1));
    }
    // Within a channel Caffe ignores k.
    return normalizeByNeighbours(call, input, input.shape(), {size, size}, alpha, beta, 1);
}

constexpr char const* kConvolutionAttributes =
    "axis bias_term dilation force_nd_im2col group kernel_h kernel_size kernel_w "
    "num_output pad pad_h pad_w stride stride_h stride_w";

constexpr Rule kRules[] = {
    {"Convolution", convolution<false>, kConvolutionAttributes},
    {"ConvolutionDepthwise", convolution<false>, kConvolutionAttributes},
    {"Deconvolution", convolution<true>, kConvolutionAttributes},
    {"DepthwiseConvolution", convolution<false>, kConvolutionAttributes},
    {"LRN", localResponseNorm, "alpha beta k local_size norm_region"},
    {"Pooling", pooling,
     "ceil_mode global_pooling kernel_h kernel_size kernel_w pad pad_h pad_w pool round_mode stride stride_h stride_w",
     "Not stochastic; one top"},
};

} // namespace

Rules windowRules() { return kRules; }

} // namespace kiln::parsers::caffe
