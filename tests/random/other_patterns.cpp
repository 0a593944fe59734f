// An op that decides something, such as a rounding or an order, only gets inputs of the graph to decide on.
#include "tests/random/weaver.h"

#include <kiln/ops/control.h>
#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/sampling.h>

namespace kiln::test {
namespace {

using enum Opcode;
using ops::Reduction;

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
        default: x = expanded(weaver, x);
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

Wire pool(Weaver& weaver) {
    Wire const x = weaver.pick(4, 4, 3);
    int64_t const before = weaver.between(1, 2);
    bool const averages = weaver.chance(50);
    Wire const padded = x.pad(before, 1, averages || weaver.chance(50) ? weaver.mostly(0) : -INFINITY);
    int64_t const stride = weaver.between(1, 2);
    return padded.pool(averages, 3, stride, weaver.between(0, 1)).apply(kMax, -9);
}

Wire alongAxis(Weaver& weaver) {
    Wire const x = weaver.pick();
    int64_t const axis = weaver.axisOf(x);
    if (weaver.chance(25)) {
        return weaver.net.node(ops::Scan{Reduction::kSum, axis, weaver.chance(50), weaver.chance(50)}, {x});
    }
    if (rangeOf(x.dim(axis)).min == 0) {
        return x.reduce(Reduction::kSum, {axis});
    }
    if (weaver.chance(20)) {
        return weaver.net.node(ops::TopK{axis, minOf(x.dim(axis), 2), weaver.chance(50)}, {x});
    }
    return x.reduce(weaver.oneOf({Reduction::kSum, Reduction::kMean, Reduction::kMin, Reduction::kMax}), {axis});
}

/// Some are negative or out of range.
Wire indices(Weaver& weaver) {
    Net& net = weaver.net;
    switch (weaver.between(0, 3)) {
    case 0: return net.number(static_cast<double>(weaver.between(-2, 3)), Type::kInt64);
    case 1: return net.weights({2}, -2, 4, Type::kInt32);
    case 2: return net.in({weaver.length()}, Type::kInt64).expand({2, 1});
    default: {
        Dim const length = weaver.length();
        Wire const counted = net.positions(length, weaver.between(1, 2)) + weaver.oneOf({0, 0, 1, -1});
        if (weaver.chance(25)) {
            return counted * weaver.oneOf({2, 2, 3}) + net.positions(counted.rank());
        }
        return weaver.chance(30) ? expanded(weaver, counted) : counted;
    }
    }
}

Wire gather(Weaver& weaver) {
    Wire const x = weaver.pick(1, 3);
    int64_t const axis = weaver.axisOf(x);
    return x.gather(indices(weaver), axis);
}

Wire gatherNd(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick(2, 3);
    bool const isSwapped = weaver.chance(25);
    Shape const grid{x.dim(isSwapped), weaver.chance(80) ? x.dim(!isSwapped) : 2, 1};
    Wire const rows = net.positions(grid[0], 3).expand(grid);
    Wire const columns = net.positions(grid[1], 2).expand(grid);
    return net.node(ops::GatherNd(),
                    {x, net.node(ops::Concat{2}, {isSwapped ? columns : rows, isSwapped ? rows : columns})});
}

Wire elementsAndScatters(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick(1, 4, 4);
    int64_t const axis = weaver.axisOf(x);
    Wire const places = net.in(x.shape(), Type::kInt64);
    switch (weaver.between(0, 2)) {
    case 0: return net.node(ops::GatherElements{axis}, {x, places});
    case 1: return net.node(ops::ScatterElements{axis, ops::Combine::kAdd}, {x, places, x.relu()});
    default: return net.node(ops::ScatterNd(), {x, net.in({1, 1}, Type::kInt64), x.slice(0, 0, 1) * 2});
    }
}

Wire resampled(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick(4, 4, 4);
    auto const interpolation = weaver.oneOf({ops::Interpolation::kNearest, ops::Interpolation::kLinear});
    switch (weaver.between(0, 3)) {
    case 0: return net.node(ops::GridSample(), {x, net.in({x.dim(0), 2, 3, 2})});
    case 1:
        return net.node(ops::RoiAlign{2, 2, 2}, {x, net.tensor(floatsOf({1, 4}, {0.2, 0.1, 1.3, 0.9})),
                                                 net.tensor(integersOf(Type::kInt64, {1}, {0}))});
    default:
        return net.node(ops::Resize{{x.dim(0), x.dim(1), x.dim(2) * 2, weaver.between(1, 9)}, {}, interpolation}, {x});
    }
}

Wire quantized(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const scale = net.number(weaver.oneOf({0.015625, -0.0078125}));
    Wire const zero = weaver.chance(50) ? net.number(0, Type::kInt8) : net.number(128, Type::kUInt8);
    Wire const x = weaver.chance(50) ? net.in({weaver.length(), 8}) : net.weights({3, 8});
    return net.node(ops::Dequantize(), {weaver.twist(net.node(ops::Quantize(), {x, scale, zero})), scale, zero});
}

Wire sizedByData(Weaver& weaver) {
    Net& net = weaver.net;
    if (weaver.chance(30)) {
        return net.node(ops::Nms(), {net.in({1, 6, 4}), net.in({1, 2, 6}), net.number(3, Type::kInt64),
                                     net.number(0.25), net.number(0)});
    }
    Wire const found = net.node(ops::NonZero(), {net.in({weaver.length()}, Type::kBool)});
    return weaver.pick(1, 2).gather(found.reshape({found.dim(1)})).relu().reduce(Reduction::kSum, {0});
}

Wire controlFlow(Weaver& weaver) {
    Net& net = weaver.net;
    Wire const x = weaver.pick();
    bool const loops = weaver.chance(40);
    auto const body = [&](Opcode opcode) {
        Graph const graph = net.subgraph();
        if (loops) {
            graph.input("iteration", Type::kInt64, {});
            graph.output(graph.scalar(1, Type::kBool), "again");
        }
        Value const halved =
            ops::compute(graph, kMultiply, {graph.input("x", x.type(), x.shape()), graph.scalar(0.5, x.type())});
        graph.output(ops::compute(graph, opcode, {halved}), "y");
        return &graph.raw();
    };
    Wire const condition = weaver.chance(50) ? net.in({}, Type::kBool) : net.number(weaver.chance(50), Type::kBool);
    return loops ? net.node(ops::Loop{body(kSin), 1}, {net.number(2, Type::kInt64), condition, x})
                 : net.node(ops::If{body(kTanh), body(kRelu)}, {condition, x});
}

} // namespace

std::vector<Pattern> otherPatterns() {
    return {{views, 14},
            {concat, 4},
            {pool, 3},
            {alongAxis, 4},
            {gather, 4},
            {gatherNd, 2},
            {resampled, 1},
            {quantized, 1},
            {sizedByData, 1},
            {controlFlow, 2},
            {elementsAndScatters, 1}};
}

} // namespace kiln::test
