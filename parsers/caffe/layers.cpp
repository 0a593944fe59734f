#include "parsers/caffe/layers.h"

#include "parsers/formats.h"

#include <kiln/ops/indexing.h>

#include <algorithm>
#include <array>

namespace kiln::parsers::caffe {

namespace {

using enum Opcode;
using ops::Reduction;

int64_t axisOf(Call const& call, int64_t otherwise = 1, char const* name = "axis") {
    return static_cast<int64_t>(call[0].axis(call.integer(name, otherwise)));
}

Term affine(Call const& call) { return scaled(call[0], call.real("scale", 1)) + call.real("shift", 0); }
/// A base of -1 stands for e.
double logOfBase(Call const& call) { return call.real("base", -1) == -1 ? 1 : std::log(call.real("base")); }

Term relu(Call const& call) {
    double const slope = call.real("negative_slope", 0);
    return slope == 0 ? apply(kRelu, call[0]) : leakyRelu(call[0], slope);
}

Term eltwise(Call const& call) {
    auto const opcode = std::array{kMultiply, kAdd, kMax}[call.position("operation", {"PROD", "SUM", "MAX"}, 1)];
    Reals const factors = call.reals("coeff");
    if (factors.empty()) {
        return combineInputs(call, opcode);
    }
    if (opcode != kAdd || factors.size() != call.inputCount()) {
        fail("attribute 'coeff' needs the operation SUM and one entry for each bottom");
    }
    Term total = scaled(call[0], factors[0]);
    for (size_t index = 1; index < factors.size(); ++index) {
        total = call.emit(total + scaled(call[index], factors[index]));
    }
    return total;
}

Value innerProduct(Call const& call) {
    Value const rows = mergeAxes(call, call[0], axisOf(call));
    Dim const outputs = call.positive("num_output");
    Value const weights = call.flag("transpose")
                              ? ops::reshape(call, call.weight(0), {rows.dim(-1), outputs})
                              : swapAxes(call, ops::reshape(call, call.weight(0), {outputs, rows.dim(-1)}), 0, 1);
    return scaleAndShift(call, matrixProduct(call, rows, weights), {}, biasOf(call), -1);
}

Value batchNorm(Call const& call) {
    double const epsilon = call.real("eps", 1e-5);
    if (!call.flag("use_global_stats", true)) {
        unsupported("attribute 'use_global_stats' is false, which is for training");
    }
    if (call.node().weights.size() > 3) {
        unsupported("it has ", call.node().weights.size(), " blobs, where Caffe's has 3");
    }
    // The statistics are sums, and the third blob is their count.
    Value const count = ops::reshape(call, call.weight(2), {});
    auto const average = [&](size_t index) {
        return call.emit(where(equal(count, 0), 0, flatten(call, call.weight(index)) / count));
    };
    return batchNormalize(call, call[0], {{}, {}, average(0), average(1), epsilon});
}

/// The second bottom, or else the first blob, in the shape of the axes that it covers.
Value operandOf(Call const& call) {
    if (call.hasInput(1)) {
        return call[1];
    }
    int64_t const count = call.integer("num_axes", 1);
    int64_t const axis = axisOf(call);
    return ops::reshape(call, call.weight(0),
                        part(call[0].shape(), axis, count < 0 || count > kMaxRank ? kMaxRank : axis + count));
}

Value scale(Call const& call) {
    Value const gain = operandOf(call);
    Value const bias =
        call.flag("bias_term") ? ops::reshape(call, call.weight(call.hasInput(1) ? 0 : 1), gain.shape()) : Value();
    return scaleAndShift(call, call[0], gain, bias, axisOf(call));
}

Term meanVarianceNormalize(Call const& call) {
    Ints const axes = axesBetween(call.flag("across_channels") ? 1 : 2, call[0].rank());
    Value const centered = call.emit(call[0] - reduceAxes(call, call[0], Reduction::kMean, axes, true));
    Value const variance = reduceAxes(call, call.emit(centered * centered), Reduction::kMean, axes, true);
    return call.flag("normalize_variance", true) ? centered / (squareRoot(variance) + call.real("eps", 1e-9))
                                                 : centered;
}

Value reshapeBlob(Call const& call) {
    Value const input = call[0];
    int64_t const axis = call.integer("axis", 0);
    int64_t const first = axis < 0 ? axis + input.rank() + 1 : axis;
    int64_t const count = call.integer("num_axes", -1);
    if (first < 0 || first > input.rank() || count < -1 || count > input.rank() - first) {
        fail("the attributes 'axis' and 'num_axes' do not fit the shape ", input.shape());
    }
    Shape const front = joined(part(input.shape(), 0, first), toShape(call.integers("shape.dim")));
    Shape const back = part(input.shape(), count < 0 ? kMaxRank : first + count);
    return reshapeWithWildcards(call, input, joined(front, back), true);
}

Value permute(Call const& call) {
    Ints order = call.integers("order");
    for (int64_t axis = 0; axis < call[0].rank(); ++axis) {
        if (std::ranges::count(order, axis) == 0) {
            order.push_back(axis);
        }
    }
    return ops::transpose(call, call[0], order);
}

Values sliceBlob(Call const& call) {
    int64_t const axis = axisOf(call, call.integer("slice_dim", 1));
    if (!call.has("slice_point")) {
        return splitEvenly(call, call[0], axis, static_cast<int64_t>(call.outputCount()));
    }
    Shape lengths;
    Dim start = 0;
    for (Dim const end : joined(toShape(call.integers("slice_point")), {call[0].dim(axis)})) {
        lengths.push_back(end - std::exchange(start, end));
    }
    return split(call, call[0], axis, lengths);
}

Value crop(Call const& call) {
    Value result = call[0];
    int64_t const first = axisOf(call, 2);
    Ints const offsets = call.integers("offset", {0});
    if (offsets.size() != 1 && std::ssize(offsets) != result.rank() - first) {
        fail("attribute 'offset' needs one entry, or one for each axis from ", first, " on");
    }
    for (int64_t axis = first; axis < result.rank(); ++axis) {
        result = ops::slice(call, result, axis, offsets[offsets.size() == 1 ? 0 : axis - first], call[1].dim(axis));
    }
    return result;
}

Value tileAxis(Call const& call) {
    Shape repeats(call[0].rank(), 1);
    repeats[axisOf(call)] = call.positive("tiles");
    return tile(call, call[0], repeats);
}

Value shuffleChannels(Call const& call) {
    Value const input = call[0];
    int64_t const groups = call.positive("group", 1);
    Value const grouped = ops::reshape(
        call, input, joined({input.dim(0), groups, floorDiv(input.dim(1), groups)}, part(input.shape(), 2)));
    return mergeAxes(call, swapAxes(call, grouped, 1, 2), 1, 3);
}

Term reduction(Call const& call) {
    size_t const kind = call.position("operation", {"", "SUM", "ASUM", "SUMSQ", "MEAN"}, 1);
    Value const terms = call.emit(kind == 2 ? magnitude(call[0]) : kind == 3 ? call[0] * call[0] : Term(call[0]));
    Ints const axes = axesBetween(axisOf(call, 0), terms.rank());
    return scaled(reduceAxes(call, terms, kind == 4 ? Reduction::kMean : Reduction::kSum, axes, false),
                  call.real("coeff", 1));
}

Value argMax(Call const& call) {
    bool const hasAxis = call.has("axis");
    Value const input = hasAxis ? call[0] : unsqueeze(call, mergeAxes(call, call[0], 1), {1});
    Values const best =
        call.addNode(ops::TopK{hasAxis ? axisOf(call) : 2, call.positive("top_k", 1)}, {input}).outputs();
    Value result = call.emit(Term(best[1]).as(input.type()));
    if (call.flag("out_max_val")) {
        result = hasAxis ? best[0] : ops::concat(call, {result, best[0]}, 1);
    }
    return unsqueeze(call, result, axesBetween(result.rank(), call[0].rank()));
}

constexpr Rule kRules[] = {
    {"AbsVal", instruction<kAbs>},
    {"ArgMax", argMax, "axis out_max_val top_k"},
    {"BatchNorm", batchNorm, "eps moving_average_fraction use_global_stats", "Stored statistics only"},
    {"Bias", [](Call const& c) { return scaleAndShift(c, c[0], {}, operandOf(c), axisOf(c)); }, "axis num_axes"},
    {"BNLL", instruction<kSoftplus>},
    {"Clip", [](Call const& c) { return clamp(c[0], c.real("min"), c.real("max")); }, "max min"},
    {"Concat", [](Call const& c) { return ops::concat(c, c.inputs(), axisOf(c, c.integer("concat_dim", 1))); },
     "axis concat_dim"},
    {"Crop", crop, "axis offset"},
    {"Dropout", identity, "dropout_ratio"},
    {"Eltwise", eltwise, "coeff operation stable_prod_grad"},
    {"ELU", [](Call const& c) { return elu(c[0], c.real("alpha", 1)); }, "alpha"},
    {"Exp", [](Call const& c) { return exponential(scaled(affine(c), logOfBase(c))); }, "base scale shift"},
    {"Flatten", [](Call const& c) { return mergeAxes(c, c[0], axisOf(c), axisOf(c, -1, "end_axis") + 1); },
     "axis end_axis"},
    {"InnerProduct", innerProduct, "axis bias_term num_output transpose"},
    {"Log", [](Call const& c) { return scaled(logarithm(affine(c)), 1 / logOfBase(c)); }, "base scale shift"},
    {"MVN", meanVarianceNormalize, "across_channels eps normalize_variance"},
    {"Permute", permute, "order"},
    {"Power", [](Call const& c) { return c.real("power", 1) == 1 ? affine(c) : power(affine(c), c.real("power")); },
     "power scale shift"},
    {"PReLU", [](Call const& c) { return leakyRelu(c[0], alongAxis(c, flatten(c, c.weight(0)), c[0], 1)); },
     "channel_shared"},
    {"Reduction", reduction, "axis coeff operation"},
    {"ReLU", relu, "negative_slope"},
    {"ReLU6", [](Call const& c) { return clamp(c[0], 0, 6); }},
    {"Reshape", reshapeBlob, "axis num_axes shape.dim"},
    {"Scale", scale, "axis bias_term num_axes"},
    {"ShuffleChannel", shuffleChannels, "group"},
    {"Sigmoid", instruction<kSigmoid>},
    {"Silence", [](Call const&) { return Values(); }},
    {"Slice", sliceBlob, "axis slice_dim slice_point"},
    {"Softmax", [](Call const& c) { return ops::softmax(c, c[0], axisOf(c)); }, "axis"},
    {"Split", [](Call const& c) { return Values(c.outputCount(), c[0]); }},
    {"Swish", [](Call const& c) { return c[0] * sigmoid(scaled(c[0], c.real("beta", 1))); }, "beta"},
    {"TanH", instruction<kTanh>},
    {"Threshold", [](Call const& c) { return (c[0] > c.real("threshold", 0)).as(Type::kFloat32); }, "threshold"},
    {"Tile", tileAxis, "axis tiles"},
};

} // namespace

Dialect const& dialect() {
    static Dialect const kDialect{.name = "Caffe",
                                  .pluginDomain = "caffe",
                                  .tables = {kRules, windowRules(), detectionRules()},
                                  .shapesAreHints = true,
                                  .offersEveryNode = true};
    return kDialect;
}

} // namespace kiln::parsers::caffe
