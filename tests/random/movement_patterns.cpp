// Views, joins, borders, and tensors that are made from shapes.
#include "tests/random/weaver.h"

#include <kiln/ops/movement.h>

namespace kiln::test {
namespace {

using enum Opcode;

Wire reshaped(Weaver& weaver, Wire x) {
    Shape shape = x.shape();
    int64_t const axis = weaver.axisOf(x);
    if (axis > 0 && weaver.chance(50)) {
        shape[axis - 1] = shape[axis - 1] * shape[axis];
        shape.erase(shape.begin() + axis);
    } else {
        int64_t const factor = isMultipleOf(shape[axis], 2) ? 2 : 1;
        shape[axis] = floorDiv(shape[axis], factor);
        shape.insert(shape.begin() + axis + weaver.between(0, 1), factor);
    }
    return x.reshape(shape);
}

Wire sliced(Weaver& weaver, Wire x) {
    int64_t const axis = weaver.axisOf(x);
    Dim const length = x.dim(axis);
    switch (weaver.between(0, 3)) {
    case 0: return x.slice(axis, length - 1, length, -1);
    case 1: return x.slice(axis, 0, ceilDiv(length, 2), 2);
    case 2: return x.slice(axis, floorDiv(length, 2), length - floorDiv(length, 2));
    default: return x.slice(axis, floorDiv(length, 3), minOf(length, 1));
    }
}

Wire expanded(Weaver& weaver, Wire x) {
    Shape shape(x.rank() + weaver.between(0, 1), 1);
    for (int64_t axis = -1; axis >= -std::ssize(shape); --axis) {
        if ((axis < -x.rank() || x.dim(axis) == 1) && weaver.chance(60)) {
            shape.end()[axis] = weaver.between(2, 3);
        }
    }
    return x.expand(shape);
}

Wire views(Weaver& weaver) {
    Wire x = weaver.pick();
    for (int64_t count = weaver.between(1, 3); count > 0; --count) {
        switch (weaver.between(0, 6)) {
        case 0:
        case 1: x = reshaped(weaver, x); break;
        case 2:
        case 3: x = x.transpose(weaver.permutation(x.rank())); break;
        case 4:
        case 5: x = sliced(weaver, x); break;
        default: x = weaver.chance(85) ? expanded(weaver, x) : weaver.net.node(ops::Convert(), {x});
        }
        x = weaver.twist(x);
    }
    return x;
}

Wire concat(Weaver& weaver) {
    Wire const x = weaver.pick();
    int64_t const axis = weaver.axisOf(x);
    Shape shape = x.shape();
    shape[axis] = weaver.length();
    Wire const other = weaver.pickShaped(shape).expand(shape);
    Wire const joined = weaver.twist(weaver.net.node(ops::Concat{axis}, {x, other.relu()}));
    return weaver.chance(70) ? joined : weaver.net.node(ops::Concat{axis}, {x, joined});
}

/// Rolls between transposes and reshapes, as around shifted windows. Some of them do not keep the rows whole.
Wire rolls(Weaver& weaver) {
    Dim const batch = weaver.length();
    Wire x = weaver.net.in({batch, 4, 6, weaver.oneOf({16, 16, 24, 5})}).relu();
    for (int64_t left = weaver.between(2, 4); left > 0; --left) {
        int64_t const axis = weaver.chance(90) ? weaver.between(1, 2) : 3;
        if (weaver.chance(60)) {
            Dim const shift = weaver.between(1, 3);
            Wire const head = weaver.twist(x.slice(axis, 0, shift));
            Wire const tail = weaver.chance(85) ? x.slice(axis, shift, x.dim(axis) - shift)
                                                : x.slice(axis, x.dim(axis) - 1, x.dim(axis) - shift, -1);
            x = weaver.net.node(ops::Concat{axis}, {tail, head});
        } else {
            Shape const windows{batch, 2, floorDiv(x.dim(1), 2), 2, floorDiv(x.dim(2), 2), x.dim(3)};
            x = x.reshape(windows).transpose({0, 1, 3, 2, 4, 5}).reshape(x.shape());
        }
        x = weaver.twist(x);
    }
    return x;
}

Wire stack(Weaver& weaver) {
    Wire const x = weaver.pick(2, 3, 1);
    Shape shape = x.shape();
    shape.insert(shape.begin() + weaver.between(1, x.rank() - 1), 1);
    Wire const other = weaver.twist(x.relu().reshape(shape));
    return weaver.net.node(ops::Concat{weaver.chance(80) ? x.rank() - 1 : 1}, {x.reshape(shape), other});
}

/// A rotary embedding as exporters write it, or something that only looks like one.
Wire rotation(Weaver& weaver) {
    Dim const batch = weaver.length();
    Wire const x = weaver.net.in({batch, 3, 2, 10}).transpose({0, 2, 1, 3}).slice(3, weaver.between(0, 2), 8);
    auto const half = [&](int64_t start, int percentNegated) {
        Wire const piece = weaver.twist(x.slice(3, weaver.chance(90) ? start : 2, 4));
        return weaver.chance(percentNegated) ? weaver.twist(piece.apply(Opcode::kNegate)) : piece;
    };
    Wire const second = half(4, 75);
    Wire const first = half(0, 25);
    Wire const turned = weaver.twist(weaver.net.node(ops::Concat{3}, {second, first}));
    Wire const along = x * weaver.net.weights({3, 8});
    return along + turned * weaver.net.weights({3, 8});
}

Wire pixelShuffle(Weaver& weaver) {
    Dim const batch = weaver.length();
    Wire const pieces = weaver.net.in({batch, 3, 2, 2, 3, 2}).transpose({0, 1, 4, 2, 5, 3});
    return weaver.twist(weaver.twist(pieces).reshape({batch, 3, 6, 4})).conv(4, 3);
}

Wire border(Weaver& weaver) {
    using enum ops::PadMode;
    Wire const x = weaver.pick(1, 4, 2);
    ops::Pad pad{Shape(x.rank(), 0), Shape(x.rank(), 0), weaver.oneOf({kConstant, kReflect, kEdge, kWrap})};
    for (int64_t axis = std::max<int64_t>(x.rank() - 2, 0); axis < x.rank(); ++axis) {
        pad.before[axis] = weaver.between(x.dim(axis) == 1 ? 0 : -1, 3);
        pad.after[axis] = weaver.between(0, 2);
    }
    return weaver.net.node(pad, {x, weaver.net.number(weaver.mostly(0))});
}

Wire dividedByOwnLength(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick();
    Wire const shape = net.node(ops::Literal{Type::kInt64, {x.rank()}, x.shape()}, {});
    Wire const length = weaver.twist(shape.gather(net.number(static_cast<double>(weaver.axisOf(x)), Type::kInt64)));
    return x / (length + 1).cast(Type::kFloat32);
}

/// Each back end has its own noise, so only what holds for all of it counts.
Wire noise(Weaver& weaver) {
    Wire const x = weaver.pick();
    bool const isNormal = weaver.chance(50);
    Wire const drawn = weaver.net.node(ops::Random{x.shape(), isNormal, weaver.between(0, 9)}, {});
    // FP16 would round the largest uniform numbers up to 1.
    weaver.net.raw().setStorage(drawn.info(), Type::kFloat32);
    return (isNormal ? drawn.apply(kAbs).apply(kLess, 9) : drawn.apply(kFloor).apply(kEqual, 0)).select(x, drawn);
}

} // namespace

std::vector<Pattern> movementPatterns() {
    return {{views, 8},  {stack, 1},  {rotation, 2},           {rolls, 2}, {pixelShuffle, 1},
            {concat, 4}, {border, 2}, {dividedByOwnLength, 1}, {noise, 1}};
}

} // namespace kiln::test
