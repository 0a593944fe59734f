// Convolutions, pools, and the operators that undo them.
#include "core/lowering/checks.h"
#include "parsers/onnx/byte_products.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/sampling.h>
#include <kiln/ops/window.h>

#include <algorithm>

namespace kiln::parsers::onnx {

namespace {

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

/// The length that `steps` windows of `taps` cover.
Dim reachOf(Dim steps, int64_t stride, Dim taps, int64_t dilation) {
    return (steps - 1) * stride + (taps - 1) * dilation + 1;
}

/// The attributes that all sliding windows share.
struct Geometry {
    Geometry(Call const& call, Shape spatial, Ints kernel) : lengths(std::move(spatial)), window(std::move(kernel)) {
        size_t const rank = lengths.size();
        strides = call.integers("strides", Ints(rank, 1));
        dilations = call.integers("dilations", Ints(rank, 1));
        Shape const amounts = toShape(call.integers("pads", Ints(2 * rank, 0)));
        if (rank == 0 || window.size() != rank || strides.size() != rank || dilations.size() != rank ||
            amounts.size() != 2 * rank) {
            fail("the window ", window, ", strides ", strides, ", dilations ", dilations, " and pads ", amounts,
                 " do not fit the spatial lengths ", lengths);
        }
        pads = {part(amounts, 0, std::ssize(lengths)), part(amounts, std::ssize(lengths), std::ssize(amounts))};
        if (!call.string("auto_pad", "").empty()) {
            mode = static_cast<AutoPad>(call.position("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
        }
        if (mode == AutoPad::kValid) {
            pads = {Shape(rank, 0), Shape(rank, 0)};
        } else if (mode != AutoPad::kNotSet) {
            pads = samePadding(lengths, window, strides, dilations, mode == AutoPad::kSameUpper);
        }
    }
    Geometry(Call const& call, Value input, Ints kernel) : Geometry(call, part(input.shape(), 2), std::move(kernel)) {}

    bool isSame() const { return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower; }
    Dim reach(size_t axis, Dim steps) const { return reachOf(steps, strides[axis], window[axis], dilations[axis]); }
    /// How many windows fit.
    Dim steps(size_t axis) const {
        return floorDiv(lengths[axis] + pads.before[axis] + pads.after[axis] - reach(axis, 1), strides[axis]) + 1;
    }
    ops::Conv conv(int64_t groups) const { return {strides, dilations, pads.before, pads.after, groups}; }

    Shape lengths;
    Ints window;
    Ints strides;
    Ints dilations;
    Padding pads;
    AutoPad mode = AutoPad::kNotSet;
};

Ints kernelOf(Call const& call, Value weights) {
    Shape const spatial = part(weights.shape(), 2);
    Ints const kernel =
        call.has("kernel_shape") && !isStatic(spatial) ? call.integers("kernel_shape") : toInts(spatial);
    if (call.integers("kernel_shape", kernel) != kernel) {
        fail("attribute 'kernel_shape' is ", call.integers("kernel_shape"), ", but the weights have the shape ",
             weights.shape());
    }
    return kernel;
}

Value addBias(Call const& call, Value result, size_t input) {
    return scaleAndShift(call, result, {}, call.optional(input));
}

/// Turns the spatial `axis` into a window and the outputs that `places` has. The windows' axes gather before the
/// others.
Value gatherTaps(Call const& call, Value patches, int64_t axis, Padding const& pads, Term const& places) {
    int64_t const own = 2 + 2 * axis;
    Value const padded = padAxis(call, patches, own, pads.before[0], pads.after[0]);
    return moveAxis(call, ops::gather(call, padded, call.emit(places), own), own, 2 + axis);
}

/// `filters` is [group, output channel, input channel and tap].
Value filterPatches(Call const& call, Value filters, Value patches, Shape const& steps) {
    Shape const columns{patches.dim(0), filters.dim(0), filters.dim(2), volume(steps)};
    return ops::reshape(call, matrixProduct(call, filters, ops::reshape(call, patches, columns)),
                        joined({patches.dim(0), filters.dim(0) * filters.dim(1)}, steps));
}

/// For a window whose size depends on the run: the product of the weights and the input's patches.
Value convolveByPatches(Call const& call, Value input, Value weights) {
    int64_t const rank = input.rank() - 2;
    requireRank(weights, input.rank(), "the weights");
    Geometry const geometry(call, input, Ints(std::max<int64_t>(rank, 0), 1));
    Value patches = input;
    Shape steps;
    for (int64_t axis = 0; axis < rank; ++axis) {
        int64_t const stride = geometry.strides[axis];
        Dim const length = geometry.lengths[axis];
        Dim const reach = (weights.dim(axis + 2) - 1) * geometry.dilations[axis] + 1;
        Padding pads{{geometry.pads.before[axis]}, {geometry.pads.after[axis]}};
        if (geometry.isSame()) {
            Dim const total = maxOf((ceilDiv(length, stride) - 1) * stride + reach - length, 0);
            pads = halve({total}, geometry.mode == AutoPad::kSameUpper);
        }
        Dim const room = length + pads.before[0] + pads.after[0] - reach;
        call.require(isAtMost(0, room), text("the window of ", weights.shape(), " does not fit into ", input.shape()));
        steps.push_back(floorDiv(room, stride) + 1);
        Term const places = positions(call, weights.dim(axis + 2), 2) * scalarOf(call, geometry.dilations[axis]) +
                            positions(call, steps.back()) * scalarOf(call, stride);
        patches = gatherTaps(call, patches, axis, pads, places);
    }
    int64_t const groups = call.positive("group", 1);
    Shape const filters{groups, floorDiv(weights.dim(0), groups), volume(weights.shape(), 1)};
    return filterPatches(call, ops::reshape(call, weights, filters), patches, steps);
}

/// Likewise for a transposed convolution. A tap that meets no input reads a zero behind it.
Value spreadByPatches(Call const& call, ops::Conv const& conv, Value input, Value weights) {
    Value patches = input;
    Shape steps;
    for (int64_t axis = 0; axis < input.rank() - 2; ++axis) {
        Dim const length = input.dim(axis + 2);
        Dim const last = (length - 1) * conv.strides[axis];
        Dim const reach = reachOf(length, conv.strides[axis], weights.dim(axis + 2), conv.dilations[axis]);
        steps.push_back(reach - conv.padsBefore[axis] - conv.padsAfter[axis]);
        call.require(isLess(0, steps.back()), "the pads leave nothing of the output");
        Term const spread = positions(call, steps.back()) + scalarOf(call, conv.padsBefore[axis]) -
                            positions(call, weights.dim(axis + 2), 2) * scalarOf(call, conv.dilations[axis]);
        Value const stride = scalarOf(call, conv.strides[axis]);
        Term const source = clamp(spread, 0, scalarOf(call, last)) / stride;
        patches = gatherTaps(call, patches, axis, {{0}, {1}},
                             where(equal(source * stride, spread), source, scalarOf(call, length)));
    }
    Shape const grouped{conv.groups, floorDiv(weights.dim(0), conv.groups), weights.dim(1), volume(weights.shape(), 2)};
    Value const filters = mergeAxes(call, swapAxes(call, ops::reshape(call, weights, grouped), 1, 2), 2);
    return filterPatches(call, filters, patches, steps);
}

Value convTranspose(Call const& call) {
    requireRank(call[1], call[0].rank(), "the weights");
    Shape const window = part(call[1].shape(), 2);
    Geometry geometry(call, call[0], isStatic(window) ? kernelOf(call, call[1]) : Ints(window.size(), 1));
    int64_t const rank = std::ssize(geometry.lengths);
    Ints const extra = call.integers("output_padding", Ints(rank, 0));
    Ints const wanted = call.integers("output_shape");
    if (std::ssize(extra) != rank || (!wanted.empty() && std::ssize(wanted) < rank)) {
        fail("the attributes 'output_padding' and 'output_shape' need ", rank, " entries");
    }
    for (int64_t axis = 0; axis < rank; ++axis) {
        if (geometry.isSame() || !wanted.empty()) {
            Dim const length =
                wanted.empty() ? geometry.lengths[axis] * geometry.strides[axis] : wanted.end()[axis - rank];
            Dim const reach =
                reachOf(geometry.lengths[axis], geometry.strides[axis], window[axis], geometry.dilations[axis]);
            Dim const total = reach + extra[axis] - length;
            geometry.pads.before[axis] = halve({maxOf(total, 0)}, geometry.mode == AutoPad::kSameUpper).before[0];
            geometry.pads.after[axis] = total - geometry.pads.before[axis];
        }
        geometry.pads.after[axis] = geometry.pads.after[axis] - extra[axis];
    }
    ops::Conv const conv = geometry.conv(call.positive("group", 1));
    return addBias(call,
                   isStatic(window) ? call.add(ops::Deconv{conv}, {call[0], call[1]})
                                    : spreadByPatches(call, conv, call[0], call[1]),
                   2);
}

/// Each position of a block is one input channel of a transposed convolution with a one-hot kernel.
Value columnsToImage(Call const& call) {
    Value const columns = call[0];
    requireRank(columns, 3, "the input");
    Geometry geometry(call, call.dims(1), call.constantIntegers(2));
    Dim const block = elementCount(geometry.window);
    Dim const channels = floorDiv(columns.dim(1), block);
    Shape steps;
    for (size_t axis = 0; axis < geometry.lengths.size(); ++axis) {
        steps.push_back(geometry.steps(axis));
        geometry.pads.after[axis] =
            geometry.reach(axis, steps[axis]) - geometry.pads.before[axis] - geometry.lengths[axis];
    }
    Value const oneHot = call.emit(equal(positions(call, block, 2), positions(call, block)).as(columns.type()));
    Value const image = call.add(ops::Deconv{geometry.conv(1)},
                                 {ops::reshape(call, columns, joined({columns.dim(0) * channels, block}, steps)),
                                  ops::reshape(call, oneHot, joined({block, 1}, toShape(geometry.window)))});
    return ops::reshape(call, image, joined({columns.dim(0), channels}, geometry.lengths));
}

Value deformConv(Call const& call) {
    Value const input = call[0];
    Value const weights = call[1];
    if (input.rank() != 4) {
        unsupported("the input has the shape ", input.shape(), ", but only two spatial axes are supported");
    }
    Geometry const geometry(call, input, kernelOf(call, weights));
    int64_t const groups = call.positive("group", 1);
    Dim const images = input.dim(0) * call.positive("offset_group", 1);
    Shape const window = toShape(geometry.window);
    Shape const steps{geometry.steps(0), geometry.steps(1)};
    Value const offsets = ops::reshape(call, call[2], joined(joined({images}, window), joined({2}, steps)));
    Values coordinates;
    for (int64_t const axis : {1, 0}) {
        Term const regular = positions(call, window[axis], 4 - axis) * scalarOf(call, geometry.dilations[axis]) +
                             positions(call, steps[axis], 2 - axis) * scalarOf(call, geometry.strides[axis]) -
                             scalarOf(call, geometry.pads.before[axis]);
        Term const pixel = regular.as(input.type()) + pick(call, offsets, 3, axis);
        coordinates.push_back(call.emit((pixel * 2 + 1) / scalarOf(call, geometry.lengths[axis], input.type()) - 1));
    }
    Value const grid = ops::reshape(call, stack(call, coordinates, -1), {images, volume(window), volume(steps), 2});
    Value const planes = ops::reshape(
        call, input, joined({images, floorDiv(input.dim(1), call.positive("offset_group", 1))}, geometry.lengths));
    Value samples = call.add(ops::GridSample{}, {planes, grid});
    if (call.hasInput(4)) {
        samples = call.emit(samples * ops::reshape(call, call[4], {images, 1, volume(window), volume(steps)}));
    }
    Dim const depth = volume(weights.shape(), 1);
    Value const product =
        matrixProduct(call, ops::reshape(call, weights, {groups, floorDiv(weights.dim(0), groups), depth}),
                      ops::reshape(call, samples, {input.dim(0), groups, depth, volume(steps)}));
    return addBias(call, ops::reshape(call, product, joined({input.dim(0), weights.dim(0)}, steps)), 3);
}

Values causalConv(Call const& call) {
    Value const input = call[0];
    requireRank(input, 3, "the input");
    int64_t const dilation = call.positive("dilation", 1);
    Dim const history = (call[1].dim(-1) - 1) * dilation;
    Value const padded =
        call.hasInput(3) ? ops::concat(call, {call[3], input}, 2) : padAxis(call, input, 2, history, 0);
    Value const result =
        addBias(call, call.add(ops::Conv{{1}, {dilation}, {0}, {0}, toInt(call[1].dim(0))}, {padded, call[1]}), 2);
    bool const isGated = call.position("activation", {"none", "silu", "swish"}) != 0;
    return {isGated ? call.emit(result * sigmoid(result)) : result,
            ops::slice(call, padded, 2, padded.dim(2) - history, history)};
}

Geometry poolGeometry(Call const& call) { return {call, call[0], call.attribute("kernel_shape").integers}; }

ops::Pool poolSchema(Call const& call, ops::Pooling kind) {
    Geometry const geometry = poolGeometry(call);
    return {kind,
            geometry.window,
            geometry.strides,
            geometry.dilations,
            geometry.pads.before,
            geometry.pads.after,
            call.flag("ceil_mode") && geometry.mode == AutoPad::kNotSet,
            call.flag("count_include_pad"),
            call.wants(1)};
}

/// From row-major positions to ones whose spatial axes are in the opposite order.
Value columnMajor(Call const& call, Value indices, Shape const& spatial) {
    Term rest = indices;
    Term offset = 0;
    for (size_t axis = spatial.size(); axis-- > 0;) {
        Value const length = scalarOf(call, spatial[axis]);
        offset = offset * length + apply(Opcode::kModulo, rest, length);
        rest = rest / length;
    }
    return call.emit(rest * scalarOf(call, volume(spatial)) + offset);
}

Values maxPool(Call const& call) {
    Values outputs = call.addNode(poolSchema(call, ops::Pooling::kMax), {call[0]}).outputs();
    if (call.wants(1) && call.flag("storage_order")) {
        outputs[1] = columnMajor(call, outputs[1], part(call[0].shape(), 2));
    }
    return outputs;
}

Term lpPool(Call const& call) {
    double const p = call.real("p", 2);
    Value const powers = call.emit(power(magnitude(Term(call[0]).as(wideFloat(call[0].type()))), p));
    Geometry const geometry = poolGeometry(call);
    ops::Pool pool = poolSchema(call, ops::Pooling::kAverage);
    // With an overhang made into padding, every mean has the same divisor.
    Shape const steps = part(call.add(pool, {powers}).shape(), 2);
    for (size_t axis = 0; axis < steps.size(); ++axis) {
        pool.padsAfter[axis] =
            maxOf(geometry.reach(axis, steps[axis]) - geometry.lengths[axis] - pool.padsBefore[axis], 0);
    }
    pool.roundsUp = false;
    pool.countsPadding = true;
    return power(call.add(pool, {powers}) * static_cast<double>(elementCount(pool.window)), 1 / p).as(call[0].type());
}

Value maxUnpool(Call const& call) {
    Geometry const geometry = poolGeometry(call);
    Shape shape = part(call[0].shape(), 0, 2);
    for (size_t axis = 0; axis < geometry.lengths.size(); ++axis) {
        shape.push_back(geometry.reach(axis, geometry.lengths[axis]) - geometry.pads.before[axis] -
                        geometry.pads.after[axis]);
    }
    if (call.hasInput(2)) {
        shape = call.dims(2);
    }
    Value const zeros = filled(call, {volume(shape)}, 0, call[0].type());
    return ops::reshape(call,
                        call.add(ops::ScatterElements{.checked = true},
                                 {zeros, flatten(call, checkNotNegative(call, call[1])), flatten(call, call[0])}),
                        shape);
}

constexpr Rule kRules[] = {
    {"AveragePool", [](Call const& c) { return c.add(poolSchema(c, ops::Pooling::kAverage), {c[0]}); },
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"CausalConvWithState", causalConv, "activation dilation"},
    {"Col2Im", columnsToImage, "dilations pads strides", "Block shape known at build"},
    {"Conv", [](Call const& c) { return addBias(c, convolve(c, c[0], c[1]), 2); },
     "auto_pad dilations group kernel_shape pads strides"},
    {"ConvTranspose", convTranspose, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"DeformConv", deformConv, "dilations group kernel_shape offset_group pads strides", "Two spatial axes"},
    {"LpPool", lpPool, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", maxPool, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", maxUnpool, "kernel_shape pads strides"},
};

} // namespace

ops::Conv convolutionOf(Call const& call, Value input, Value weights) {
    return Geometry(call, input, kernelOf(call, weights)).conv(call.positive("group", 1));
}

Value convolve(Call const& call, Value input, Value weights) {
    if (!isStatic(part(weights.shape(), 2))) {
        return convolveByPatches(call, input, weights);
    }
    return call.add(convolutionOf(call, input, weights), {input, weights});
}

Rules windowRules() { return kRules; }

} // namespace kiln::parsers::onnx
