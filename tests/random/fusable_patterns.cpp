// What the rewrites look for, and what they must not mistake for it.
#include "tests/random/weaver.h"

#include <kiln/ops/image_statistics.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/repeated_mask.h>
#include <kiln/ops/window.h>

#include <cfloat>

namespace kiln::test {
namespace {

using enum Opcode;
using ops::Reduction;

Wire combined(Weaver& weaver, Wire x, Opcode opcode) {
    Wire const operand = weaver.operandFor(x);
    return weaver.twist(weaver.chance(30) ? operand.apply(opcode, x) : x.apply(opcode, operand));
}

Wire gelu(Weaver& weaver, Wire x) {
    Wire gate;
    if (weaver.chance(50)) {
        gate = weaver.twist(x / weaver.mostly(1.41421356)).apply(kErf);
    } else {
        Wire const cubic = x.apply(kPower, 3) * weaver.mostly(0.044715);
        gate = (weaver.twist(x + cubic) * 0.79788456).apply(kTanh);
    }
    Wire const factor = weaver.twist(gate + weaver.mostly(1));
    double const half = weaver.mostly(0.5);
    return weaver.chance(50) ? x * factor * half : x * half * factor;
}

Wire activated(Weaver& weaver, Wire x) {
    switch (weaver.between(0, 7)) {
    case 0: return gelu(weaver, x);
    case 1: return x * weaver.twist(x.apply(kSigmoid));
    case 2: return weaver.twist(x.apply(kMax, 0)).apply(kMin, weaver.oneOf<double>({0.5, 6, INFINITY}));
    case 3: return x.apply(kLess, 0).select(x * 0.1, x);
    case 4: return x.apply(weaver.oneOf({kTanh, kSigmoid, kGelu, kGeluTanh, kSoftplus, kAbs, kNegate, kSin}));
    default: return x.relu();
    }
}

Wire arithmetic(Weaver& weaver) { return withTail(weaver, weaver.pick(0)); }

Wire convolution(Weaver& weaver) {
    int64_t const rank = weaver.oneOf({3, 4, 4, 4});
    Wire x = weaver.pick(rank, rank, rank - 1);
    if (weaver.chance(25)) {
        int64_t const before = weaver.between(0, 2);
        x = weaver.twist(x.pad(before, 1, weaver.mostly(0)));
    }
    int64_t const groups = weaver.chance(25) ? toInt(x.dim(1)) : 1;
    int64_t const channels = groups * (groups > 1 ? weaver.between(1, 2) : weaver.oneOf({1, 3, 4, 8, 16}));
    int64_t const stride = weaver.oneOf({1, 1, 2});
    if (weaver.chance(85)) {
        return withTail(weaver, x.conv(channels, weaver.oneOf({1, 2, 3}), stride, groups));
    }
    Ints shape{toInt(x.dim(1)), channels / groups};
    shape.resize(rank, 2);
    ops::Deconv const deconv{
        {Ints(rank - 2, stride), Ints(rank - 2, 1), Shape(rank - 2, 0), Shape(rank - 2, 1), groups}};
    return withTail(weaver, weaver.net.node(deconv, {x, weaver.net.weights(shape, -0.5, 0.5)}));
}

Wire projections(Weaver& weaver) {
    Wire const x = weaver.pick(2, 4, 1);
    auto const project = [&] {
        int64_t const columns = weaver.oneOf({1, 3, 8, 8, 8, 16});
        Shape const transposed{columns, x.dim(-1)};
        switch (weaver.between(0, 4)) {
        case 0: return x.matmul(weaver.net.weights(toInts(transposed)).transpose({1, 0}));
        case 1: return x.matmul(weaver.pickShaped({x.dim(-1), columns}));
        default: return x.linear(columns);
        }
    };
    while (weaver.chance(40)) {
        weaver.net.out(project().softmax());
    }
    return withTail(weaver, project());
}

Wire gatedProjection(Weaver& weaver) {
    Wire const both = weaver.twist(weaver.pick(2, 4, 1).linear(16));
    Wire const gate = weaver.twist(both.slice(both.rank() - 1, weaver.oneOf({0, 8, 8, 4}), 8));
    Wire const opened = activated(weaver, gate);
    return opened * (weaver.chance(85) ? both.slice(both.rank() - 1, 0, 8) : both.slice(both.rank() - 1, 15, 8, -1));
}

/// As PyTorch exports it. Some of the groups do not hold whole channels.
Wire groupNorm(Weaver& weaver) {
    Dim const batch = weaver.length();
    int64_t const groups = weaver.oneOf({1, 2, 3, 4, 6});
    Wire const image = weaver.pickShaped({batch, 6, 2, 3}).expand({batch, 6, 2, 3});
    Wire normal = weaver.twist(image.reshape({batch, groups, 36 / groups}).normalize(weaver.chance(90) ? 2 : 1));
    if (weaver.chance(50)) {
        normal = normal * weaver.net.weights({groups, weaver.chance(80) ? 1 : 36 / groups});
    }
    return withTail(weaver, weaver.twist(normal.reshape(image.shape())) * weaver.net.weights({6, 1, 1}));
}

Wire norm(Weaver& weaver) {
    Wire x = weaver.pick(1, 4, 1);
    if (weaver.chance(50)) {
        x = combined(weaver, x, kAdd);
    }
    int64_t const axis = weaver.chance(70) ? x.rank() - 1 : weaver.axisOf(x);
    if (weaver.chance(40)) {
        return withTail(weaver, x.normalize(axis));
    }
    if (weaver.chance(70)) {
        x = weaver.twist(x - x.reduce(Reduction::kMean, {weaver.chance(90) ? axis : weaver.axisOf(x)}));
    }
    Wire const square = weaver.twist(weaver.chance(50) ? x * x : x.apply(kPower, 2));
    Wire const variance = square.reduce(weaver.chance(90) ? Reduction::kMean : Reduction::kSum, {axis});
    Wire const root = weaver.twist(variance + 0.01).apply(kSqrt);
    return withTail(weaver, weaver.chance(50) ? x / root : root.apply(kReciprocal) * x);
}

Wire softmax(Weaver& weaver) {
    Wire const x = weaver.pick(1, 4, 4);
    int64_t const axis = weaver.axisOf(x);
    if (weaver.chance(40)) {
        return weaver.net.node(ops::Softmax{axis, weaver.chance(30)}, {x});
    }
    Wire const exponential = weaver.twist((x - x.reduce(Reduction::kMax, {axis})).apply(kExp));
    return exponential / exponential.reduce(Reduction::kSum, {weaver.chance(85) ? axis : weaver.axisOf(x)});
}

Wire maskedScores(Weaver& weaver, Wire scores, double fill) {
    Net& net = weaver.net;
    Wire visible;
    if (weaver.chance(50)) {
        Wire const rows = net.positions(scores.dim(-2), 2) + weaver.oneOf({0, 0, 0, 1, -1});
        visible = net.positions(scores.dim(-1)).apply(weaver.oneOf({kLessEqual, kLessEqual, kLess}), rows);
    } else {
        Shape shape = scores.shape();
        for (Dim& dim : shape) {
            dim = weaver.chance(50) || (!dim.isConstant() && dim != weaver.dynamic) ? 1 : dim;
        }
        visible = net.in(shape, Type::kBool);
    }
    if (weaver.chance(20)) {
        visible = visible.expand(scores.shape());
    }
    switch (weaver.between(0, 3)) {
    case 0: return visible.select(scores, net.number(fill));
    case 1: return visible.apply(kNot).select(net.number(fill), scores);
    default: return scores + visible.select(net.number(0), net.number(fill));
    }
}

Wire attention(Weaver& weaver) {
    Wire const x = weaver.pick(3, 3, 1);
    Wire const memory =
        weaver.chance(70) ? x : weaver.pickShaped({x.dim(0), weaver.length(), 3}).expand({x.dim(0), 1, 1});
    int64_t const heads = weaver.oneOf({1, 2, 4});
    int64_t const groups = heads == 4 && weaver.chance(50) ? weaver.between(1, 2) : heads;
    int64_t const size = weaver.oneOf({3, 8, 16, 32});
    bool const mergesHeads = weaver.chance(20);
    auto const project = [&](Wire from, int64_t count) {
        Dim const batch = from.dim(0);
        Dim const length = from.dim(1);
        Wire split =
            weaver.twist(from.linear(count * size)).reshape({batch, length, count, size}).transpose({0, 2, 1, 3});
        if (count != heads) {
            split = split.reshape({batch, count, 1, length, size}).expand({heads / count, 1, 1});
        }
        return split.reshape(mergesHeads ? Shape{batch * heads, length, size} : Shape{batch, heads, length, size});
    };
    Wire const plain = project(x, heads);
    Wire const q = weaver.chance(40) ? plain * weaver.oneOf({0.5, -0.5}) : plain;
    Wire const k = project(memory, groups).transpose(mergesHeads ? Ints{0, 2, 1} : Ints{0, 1, 3, 2});
    Wire scores = weaver.twist(q.matmul(k));
    // A row that is all minus infinity is NaN, so it is only made where a guard follows.
    bool const isGuarded = weaver.chance(40);
    for (int64_t count = weaver.between(0, 2); count > 0; --count) {
        scores = weaver.chance(60) ? scores / weaver.oneOf({2.0, 4.0, -4.0}) : scores + weaver.operandFor(scores);
    }
    if (weaver.chance(65)) {
        scores = maskedScores(weaver, scores, weaver.oneOf<double>({-3, -FLT_MAX, isGuarded ? -INFINITY : -1e30}));
    }
    Wire weights = scores.softmax(weaver.chance(92) ? -1 : -2);
    if (isGuarded) {
        weights = weights.apply(kIsNan).select(weaver.net.number(weaver.mostly(0)), weights);
    }
    Wire const v = project(memory, groups);
    if (weights.dim(-1) != v.dim(-2)) {
        return weights;
    }
    Wire const mixed = weaver.twist(weights).matmul(v);
    return mergesHeads ? mixed
                       : mixed.transpose({0, 2, 1, 3}).reshape({mixed.dim(0), mixed.dim(2), mixed.dim(1) * size});
}

/// As a model with an operator of its own for it gives it.
Wire wholeAttention(Weaver& weaver) {
    Wire const q = weaver.pick(4, 4, 2);
    Wire const k = weaver.pickShaped({q.dim(0), weaver.oneOf({1, 5, 18}), weaver.chance(70) ? q.dim(2) : 1, q.dim(3)});
    Wire const memory = k.expand({q.dim(0), 1, 1, 1});
    return withTail(weaver, weaver.net.node(ops::Attention{0.25, weaver.chance(40)}, {q, memory, memory.apply(kTanh)}));
}

Wire betweenTransposes(Weaver& weaver) {
    Wire const x = weaver.pick(2, 4, 2);
    Ints const order = weaver.permutation(x.rank());
    Wire const moved = weaver.twist(x.transpose(order));
    int64_t const axis = weaver.axisOf(x);
    Wire const middle = weaver.chance(50)   ? combined(weaver, moved, kMultiply)
                        : weaver.chance(50) ? moved.softmax(axis)
                                            : moved.normalize(axis);
    Ints back(order.size());
    for (int64_t position = 0; position < x.rank(); ++position) {
        back[order[position]] = position;
    }
    return middle.transpose(weaver.chance(80) ? back : order);
}

/// With convolutions or with matmuls, or something that only looks like it.
Wire excitation(Weaver& weaver) {
    int64_t const channels = weaver.oneOf({3, 8, 12});
    Shape shape{weaver.length(), 3};
    shape.resize(weaver.between(3, 5), 3);
    Wire const x = weaver.net.in(shape).conv(channels, 1);
    Ints axes = axisOrder(Layout::kLinear, x.rank());
    axes.erase(axes.begin(), axes.begin() + (weaver.chance(92) ? 2 : x.rank() - 1));
    Wire const mean = weaver.twist(x.reduce(weaver.chance(92) ? ops::Reduction::kMean : ops::Reduction::kMax, axes));
    bool const usesMatMuls = volume(mean.shape(), 2) == 1 && weaver.chance(50);
    auto const multiply = [&](Wire from, int64_t outputs) {
        return usesMatMuls ? from.linear(outputs) : from.conv(outputs, weaver.chance(92) ? 1 : 3).batchNorm();
    };
    Wire const hidden = multiply(usesMatMuls ? mean.reshape({x.dim(0), channels}) : mean, weaver.oneOf({1, 4, 6}));
    Wire const gate = multiply(weaver.twist(hidden.relu()), channels).apply(Opcode::kSigmoid).reshape(mean.shape());
    return withTail(weaver, weaver.chance(50) ? x * weaver.twist(gate) : gate * x);
}

/// As the rewrites for CUDA leave them.
Wire fusedStatistics(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = net.in({weaver.length(), 6, 3, 5});
    if (weaver.chance(50)) {
        return withTail(weaver, net.node(ops::GroupNormalize{weaver.oneOf({1, 2, 6}), 0.01}, {x}));
    }
    ProgramBuilder product;
    int32_t const element = product.input(0, Type::kFloat32);
    Program const scaling = product.finish(product.apply(Opcode::kMultiply, element, product.input(1, Type::kFloat32)));
    return withTail(
        weaver, net.node(ops::Excite{.epilogue = scaling}, {x, net.weights({2, 6, 1, 1}), net.weights({6, 2, 1, 1})}));
}

/// A block of a Swin transformer, whose windows may be shifted and masked.
Wire windowedBlock(Weaver& weaver) {
    Net& net = weaver.net;
    Dim const batch = weaver.length();
    Wire const x = net.in({batch, 4, 4, 16});
    bool const shifts = weaver.chance(50);
    auto const rolled = [&](Wire image, int64_t shift) {
        return shifts ? net.node(ops::Concat{1}, {image.slice(1, shift, 4 - shift), image.slice(1, 0, shift)}) : image;
    };
    auto const regrouped = [&](Wire rows, Shape const& shape) {
        return weaver.twist(rows.reshape({batch, 2, 2, 2, 2, 16}).transpose({0, 1, 3, 2, 4, 5})).reshape(shape);
    };
    Wire const normal = weaver.twist(x.normalize() * net.weights({weaver.chance(90) ? 1 : 4, 16}));
    Wire const windows = regrouped(rolled(normal, 1), {batch * 4, 4, 2, 8});
    Wire const mask = net.weights({4, weaver.between(1, 2), 4, 4});
    Wire mixed;
    if (weaver.chance(25)) {
        mixed = net.node(ops::RepeatedMaskAttention{{0.25}}, {windows, windows, windows, mask});
    } else {
        Wire const heads = windows.transpose({0, 2, 1, 3});
        Wire const scores = heads.matmul(heads.transpose({0, 1, 3, 2})) * 0.25 + net.weights({2, 4, 4});
        Wire const masked = (scores.reshape({batch, 4, 2, 4, 4}) + mask).reshape(scores.shape());
        mixed = masked.softmax().matmul(heads).transpose({0, 2, 1, 3});
    }
    Wire const sum = weaver.twist(x + rolled(regrouped(mixed, x.shape()), 3)).reshape({batch, 16, 16});
    return withTail(weaver, sum + weaver.twist(sum.normalize()).relu());
}

} // namespace

Wire withTail(Weaver& weaver, Wire x) {
    x = weaver.twist(x);
    for (int64_t count = weaver.between(0, 4); count > 0; --count) {
        switch (weaver.between(0, 6)) {
        case 0: x = x.rank() > 1 && x.dim(1).isConstant() ? weaver.twist(x.batchNorm()) : x; break;
        case 1: x = combined(weaver, x, weaver.oneOf({kMultiply, kMultiply, kSubtract, kMax})); break;
        case 2:
        case 3: x = combined(weaver, x, kAdd); break;
        case 4:
            x = weaver.chance(50) ? x.transpose(weaver.permutation(x.rank()))
                                  : x.reshape({volume(x.shape(), 0, 2), volume(x.shape(), 2)});
            break;
        default: x = weaver.twist(activated(weaver, x));
        }
    }
    return x;
}

std::vector<Pattern> fusablePatterns() {
    return {{arithmetic, 8},       {convolution, 8},     {excitation, 1},    {fusedStatistics, 1},
            {projections, 8},      {gatedProjection, 2}, {groupNorm, 2},     {norm, 6},
            {softmax, 3},          {attention, 7},       {windowedBlock, 1}, {wholeAttention, 1},
            {betweenTransposes, 3}};
}

} // namespace kiln::test
