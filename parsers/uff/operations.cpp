// UFF's operations. Tensors keep TensorFlow's axis order; windows are transposed to and from Kiln's.
#include "parsers/formats.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/window.h>

#include <algorithm>

namespace kiln::parsers::uff {

namespace {

using enum Opcode;
using ops::Reduction;

/// In an order: the axes count up from the one before, as far as the rank leaves room.
constexpr int64_t kIncrement = INT32_MAX;

/// For each axis of `value`, which of Kiln's it is.
Ints orderOf(Call const& call, Value value, char const* name, Ints const& otherwise) {
    Ints order = call.integers(name, otherwise);
    auto const run = std::ranges::find(order, kIncrement);
    if (run != order.end() && run != order.begin() && run[-1] >= 0 && run[-1] < kMaxRank) {
        Ints const counted = axesBetween(run[-1], run[-1] + value.rank() + 2 - std::ssize(order));
        order.insert(order.erase(run - 1, run + 1), counted.begin(), counted.end());
    }
    requireRank(value, std::ssize(order), "an input");
    return checkedAxes(order, value.rank());
}

Ints dataOrder(Call const& call) { return orderOf(call, call[0], "order0", {0, 2, kIncrement, 1}); }

Value toKilnOrder(Call const& call, Value value, Ints const& order) {
    Ints inverse(order.size());
    for (int64_t axis = 0; axis < std::ssize(order); ++axis) {
        inverse[order[axis]] = axis;
    }
    return ops::transpose(call, value, inverse);
}

Value dataInput(Call const& call) { return toKilnOrder(call, call[0], dataOrder(call)); }
Value dataOutput(Call const& call, Value result) { return ops::transpose(call, result, dataOrder(call)); }
Value kernelInput(Call const& call) {
    return toKilnOrder(call, call[1], orderOf(call, call[1], "order1", {2, kIncrement, 1, 0}));
}

/// The strides, dilations and pads of a window over `lengths`.
ops::Conv geometry(Call const& call, Shape const& lengths, Ints const& window) {
    Ints const ones(window.size(), 1);
    Shape const pads = toShape(call.integers("padding", Ints(window.size(), 0)));
    ops::Conv conv{call.integers("strides", ones), call.integers("dilation", ones), pads, pads};
    if (call.position("implicit_padding", {"valid", "same"}) == 1) {
        Padding const padding = samePadding(lengths, window, conv.strides, conv.dilations);
        conv.padsBefore = padding.before;
        conv.padsAfter = padding.after;
    }
    return conv;
}

Value conv(Call const& call) {
    Value const input = dataInput(call);
    Value const kernel = kernelInput(call);
    return dataOutput(
        call, call.add(geometry(call, part(input.shape(), 2), toInts(part(kernel.shape(), 2))), {input, kernel}));
}

/// The gradient of the convolution from the given output shape to the input's.
Value convTranspose(Call const& call) {
    Value const input = dataInput(call);
    Value const kernel = toKilnOrder(call, call[1], orderOf(call, call[1], "", {2, kIncrement, 1, 0}));
    Ints const order = dataOrder(call);
    Shape const wanted = call.dims(2);
    if (wanted.size() != order.size() || kernel.rank() != input.rank()) {
        fail("the output shape ", wanted, " or the kernel does not fit the input's rank");
    }
    Shape lengths(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) {
        lengths[order[axis]] = wanted[axis];
    }
    ops::Deconv schema{geometry(call, part(lengths, 2), toInts(part(kernel.shape(), 2)))};
    schema.padsAfter.assign(schema.padsAfter.size(), 0);
    Shape const uncut = call.add(schema, {input, kernel}).shape();
    for (size_t axis = 2; axis < order.size(); ++axis) {
        schema.padsAfter[axis - 2] = uncut[axis] - lengths[axis];
    }
    return dataOutput(call, call.add(schema, {input, kernel}));
}

Value pool(Call const& call) {
    Value const input = dataInput(call);
    Ints const window = call.attribute("kernel").integers;
    ops::Conv const shape = geometry(call, part(input.shape(), 2), window);
    auto const kind = call.choice<ops::Pooling>("func", {{"max", ops::Pooling::kMax}, {"avg", ops::Pooling::kAverage}});
    return dataOutput(
        call,
        call.add(ops::Pool{kind, window, shape.strides, shape.dilations, shape.padsBefore, shape.padsAfter}, {input}));
}

Value fullyConnected(Call const& call) {
    Value const weights = call.integers("order1") == Ints{0, 1} ? swapAxes(call, call[1], 0, 1) : call[1];
    return matrixProduct(call, call[0].dim(-1) == weights.dim(0) ? call[0] : mergeAxes(call, call[0], 1), weights);
}

/// TensorFlow's: the window's size is a radius, and alpha scales the sum.
Value localResponseNorm(Call const& call) {
    int64_t const size = 2 * call.positive("window_size") + 1;
    double const alpha = call.real("alpha") * static_cast<double>(size);
    return dataOutput(call,
                      normalizeAcrossChannels(call, dataInput(call), size, alpha, call.real("beta"), call.real("k")));
}

Value batchNorm(Call const& call) {
    return dataOutput(
        call, batchNormalize(call, dataInput(call), {call[1], call[2], call[3], call[4], call.real("epsilon", 0)}));
}

Term binary(Call const& call) {
    return apply(call.choice<Opcode>("func", {{"add", kAdd},
                                              {"sub", kSubtract},
                                              {"mul", kMultiply},
                                              {"div", kDivide},
                                              {"min", kMin},
                                              {"max", kMax},
                                              {"pow", kPower}}),
                 call[0], call[1]);
}

Term unary(Call const& call) {
    std::string const function = call.string("func");
    if (function == "square" || function == "rsqrt") {
        return function == "square" ? call[0] * call[0] : 1 / squareRoot(call[0]);
    }
    return apply(call.choice<Opcode>("func", {{"neg", kNegate},
                                              {"exp", kExp},
                                              {"log", kLog},
                                              {"abs", kAbs},
                                              {"sqrt", kSqrt},
                                              {"sin", kSin},
                                              {"cos", kCos},
                                              {"tan", kTan},
                                              {"sinh", kSinh},
                                              {"cosh", kCosh},
                                              {"asin", kAsin},
                                              {"acos", kAcos},
                                              {"atan", kAtan},
                                              {"asinh", kAsinh},
                                              {"acosh", kAcosh},
                                              {"atanh", kAtanh},
                                              {"ceil", kCeil},
                                              {"floor", kFloor}}),
                 call[0]);
}

Term activation(Call const& call) {
    Term const x = call[0];
    return call.choice<Term>("func", {{"relu", apply(kRelu, x)},
                                      {"relu6", clamp(x, 0, 6)},
                                      {"sigmoid", sigmoid(x)},
                                      {"tanh", hyperbolicTangent(x)},
                                      {"elu", elu(x, 1)},
                                      {"selu", elu(x, kSeluAlpha) * kSeluGain},
                                      {"softsign", softsign(x)},
                                      {"softplus", apply(kSoftplus, x)}});
}

Value reduce(Call const& call) {
    auto const kind = call.choice<Reduction>("func", {{"sum", Reduction::kSum},
                                                      {"mean", Reduction::kMean},
                                                      {"prod", Reduction::kProduct},
                                                      {"max", Reduction::kMax},
                                                      {"min", Reduction::kMin}});
    return reduceAxes(call, call[0], kind, call.integers("axes"), call.flag("keepdims"));
}

template <Reduction kKind>
Term position(Call const& call) {
    return Term(reduceAxes(call, call[0], kKind, {call.integer("axis", 0)}, false)).as(Type::kInt32);
}

Value squeezeAxes(Call const& call) {
    Ints single = axesBetween(1, call[0].rank());
    std::erase_if(single, [&](int64_t axis) { return call[0].dim(axis) != 1; });
    return squeeze(call, call[0], call.integers("axes", single));
}

Value stridedSlice(Call const& call) {
    Shape const starts = call.dims(1);
    Shape const ends = call.dims(2);
    Shape const steps = call.dims(3);
    Value result = call[0];
    if (ends.size() != starts.size() || steps.size() != starts.size() || std::ssize(starts) > result.rank()) {
        fail("the starts ", starts, ", ends ", ends, " and steps ", steps, " do not fit the shape ", result.shape());
    }
    if (call.flag("ellipsis_mask") || call.flag("new_axis_mask")) {
        unsupported("attribute 'ellipsis_mask' or 'new_axis_mask' is set");
    }
    for (int64_t axis = std::ssize(starts); axis-- > 0;) {
        auto const isSet = [&](char const* mask) { return (call.integer(mask, 0) >> axis & 1) != 0; };
        bool const backward = toInt(steps[axis]) < 0;
        Dim const start = isSet("begin_mask") ? (backward ? INT64_MAX : 0) : starts[axis];
        Dim const end = isSet("end_mask") ? (backward ? INT64_MIN : INT64_MAX) : ends[axis];
        result = isSet("shrink_axis_mask")
                     ? pick(call, result, axis, starts[axis] + isLess(starts[axis], 0) * result.dim(axis))
                     : sliceBetween(call, result, axis, start, end, steps[axis]);
    }
    return result;
}

Value pad(Call const& call) {
    Shape const amounts = call.dims(1);
    ops::Pad schema;
    for (size_t index = 0; index < amounts.size(); ++index) {
        (index % 2 == 0 ? schema.before : schema.after).push_back(amounts[index]);
    }
    return call.add(schema, {call[0], call.scalar(0, call[0].type())});
}

/// The axis is counted without the batch, which a constant does not have.
Value gather(Call const& call) {
    int64_t const axis = call.integer("axis", 0);
    return ops::checkedGather(call, call[0], call[1],
                              axis < 0 || call[0].isConstant() ? axis : static_cast<int64_t>(call[0].axis(axis)) + 1);
}

constexpr char const* kUnconfirmed = "Untested on a real file";

constexpr Rule kRules[] = {
    {"Activation", activation, "func"},
    {"ArgMax", position<Reduction::kArgMax>, "axis", kUnconfirmed},
    {"ArgMin", position<Reduction::kArgMin>, "axis", kUnconfirmed},
    {"BatchNorm", batchNorm, "epsilon order0", kUnconfirmed},
    {"Binary", binary, "func"},
    {"Concat", [](Call const& c) { return ops::concat(c, c.inputs(), c.integer("axis", 0)); }, "axis"},
    {"Conv", conv, "dilation implicit_padding order0 order1 padding strides", "No groups"},
    {"ConvTranspose", convTranspose, "implicit_padding order0 order1 order2 padding strides", kUnconfirmed},
    {"ExpandDims", [](Call const& c) { return unsqueeze(c, c[0], {c.integer("axis", 0)}); }, "axis"},
    {"Flatten", [](Call const& c) { return mergeAxes(c, c[0], 1); }},
    {"FullyConnected", fullyConnected, "order0 order1"},
    {"Gather", gather, "indices_dtype params_dtype validate_indices", kUnconfirmed},
    {"GatherV2", gather, "axis indices_dtype params_dtype", kUnconfirmed},
    {"Identity", identity},
    {"LeakyRelu", [](Call const& c) { return leakyRelu(c[0], c.real("alpha")); }, "alpha"},
    {"LRN", localResponseNorm, "alpha beta k order0 window_size", kUnconfirmed},
    {"MarkOutput", identity},
    {"Pad", pad, "", kUnconfirmed},
    {"Pool", pool, "func implicit_padding kernel order0 padding strides"},
    {"Reduce", reduce, "axes func keepdims"},
    {"Reshape", [](Call const& c) { return reshapeWithWildcards(c, c[0], c.dims(1), true, c[1]); }},
    {"Shape", [](Call const& c) { return shapeOf(c, c[0].shape(), Type::kInt32); }},
    {"Softmax", [](Call const& c) { return ops::softmax(c, c[0], -1); }, "axis order0", "Always over the last axis"},
    {"Squeeze", squeezeAxes, "axes"},
    {"Stack", [](Call const& c) { return stack(c, c.inputs(), c.integer("axis", 0)); }, "axis"},
    {"StridedSlice", stridedSlice, "begin_mask ellipsis_mask end_mask new_axis_mask shrink_axis_mask",
     "No ellipsis or new axis"},
    {"Transpose", [](Call const& c) { return ops::transpose(c, c[0], c.integers("permutation")); }, "permutation"},
    {"Unary", unary, "func"},
};

} // namespace

Dialect const& dialect() {
    static Dialect const kDialect{
        .name = "UFF", .pluginDomain = "uff", .tables = {kRules}, .shapesAreHints = true, .customPrefix = "_"};
    return kDialect;
}

} // namespace kiln::parsers::uff
