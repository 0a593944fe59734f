// Gathers, scatters, searches, and work along an axis.
#include "tests/random/weaver.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/normed_matmul.h>

namespace kiln::test {
namespace {

using ops::Reduction;

Wire alongAxis(Weaver& weaver) {
    Wire const x = weaver.pick();
    int64_t const axis = weaver.axisOf(x);
    if (weaver.chance(25)) {
        bool const multiplies = weaver.chance(25);
        return weaver.net.node(
            ops::Scan{multiplies ? Reduction::kProduct : Reduction::kSum, axis, weaver.chance(50), weaver.chance(50)},
            {multiplies ? x.apply(Opcode::kTanh) : x});
    }
    if (rangeOf(x.dim(axis)).min == 0) {
        return x.reduce(Reduction::kSum, {axis});
    }
    if (weaver.chance(20)) {
        return weaver.net.node(ops::TopK{axis, minOf(x.dim(axis), 2), weaver.chance(50)}, {x});
    }
    Ints axes;
    for (int64_t other = 0; other < x.rank(); ++other) {
        if (other == axis || (rangeOf(x.dim(other)).min > 0 && weaver.chance(20))) {
            axes.push_back(other);
        }
    }
    return weaver.chance(10)
               ? x.apply(Opcode::kTanh).reduce(Reduction::kProduct, axes)
               : x.reduce(weaver.oneOf({Reduction::kSum, Reduction::kMean, Reduction::kMin, Reduction::kMax}), axes);
}

Wire positionsOfExtremes(Weaver& weaver) {
    int64_t const axis = weaver.between(0, 1);
    Shape shape(2, weaver.oneOf({1, 5, 37}));
    shape[1 - axis] = weaver.length();
    // Few values, so that there are ties.
    Wire const x = weaver.exact(shape, 4).apply(Opcode::kRound);
    if (weaver.chance(50)) {
        ops::Reduce const search{weaver.oneOf({Reduction::kArgMin, Reduction::kArgMax}), {axis}, weaver.chance(50)};
        return weaver.net.node(search, {x}).cast(Type::kFloat32) / 32;
    }
    Node const top = weaver.net.addNode(ops::TopK{axis, minOf(x.dim(axis), 3), weaver.chance(50)}, {x});
    weaver.net.out(top.output(1));
    return {weaver.net, top.output(0)};
}

/// Often past either end, and sometimes as far as their type goes.
Wire wildIndices(Weaver& weaver, Shape const& shape) {
    Wire const drawn = weaver.exact(shape, weaver.oneOf({2.0, 4.0, 16.0, 0x1p32, 0x1p64}));
    return drawn.cast(weaver.oneOf({Type::kInt64, Type::kInt32}));
}

/// Some are negative or out of range.
Wire indices(Weaver& weaver) {
    Net& net = weaver.net;
    switch (weaver.between(0, 4)) {
    case 0: return net.number(static_cast<double>(weaver.between(-2, 3)), Type::kInt64);
    case 1: return net.weights({2}, -2, 4, Type::kInt32);
    case 2: return net.in({weaver.length()}, Type::kInt64).expand({2, 1});
    case 3: return wildIndices(weaver, {weaver.length()});
    default: {
        Dim const length = weaver.length();
        Wire const counted = net.positions(length, weaver.between(1, 2)) + weaver.oneOf({0, 0, 1, -1});
        if (weaver.chance(25)) {
            return counted * weaver.oneOf({2, 2, 3}) + net.positions(counted.rank());
        }
        return weaver.chance(30) ? counted.expand({2, 1, 1}) : counted;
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
    if (weaver.chance(30)) {
        return net.node(ops::GatherNd(), {x, wildIndices(weaver, {weaver.length(), weaver.between(1, 2)})});
    }
    bool const isSwapped = weaver.chance(25);
    Shape const grid{x.dim(isSwapped), weaver.chance(80) ? x.dim(!isSwapped) : 2, 1};
    Wire const rows = net.positions(grid[0], 3).expand(grid);
    Wire const columns = net.positions(grid[1], 2).expand(grid);
    return net.node(ops::GatherNd(),
                    {x, net.node(ops::Concat{2}, {isSwapped ? columns : rows, isSwapped ? rows : columns})});
}

Wire elementsAndScatters(Weaver& weaver) {
    using enum ops::Combine;
    Net& net = weaver.net;
    Wire const x = weaver.pick(1, 4, 4);
    int64_t const axis = weaver.axisOf(x);
    if (weaver.chance(30)) {
        // One row, as the order of repeated replacements is open.
        ops::ScatterNd const scatter{weaver.oneOf({kReplace, kReplace, kAdd, kMax})};
        return net.node(scatter, {x, wildIndices(weaver, {1, 1}), x.slice(0, 0, 1) * 2});
    }
    Wire const places = wildIndices(weaver, x.shape());
    if (weaver.chance(40)) {
        return net.node(ops::GatherElements{axis}, {x, places});
    }
    return net.node(ops::ScatterElements{axis, weaver.oneOf({kAdd, kMultiply, kMin, kMax})},
                    {x, places, x.apply(Opcode::kTanh)});
}

Wire embedding(Weaver& weaver) {
    int64_t const columns = weaver.oneOf({5, 8, 24});
    Wire const table = weaver.chance(50) ? weaver.net.weights({3, columns}) : weaver.net.in({weaver.length(), columns});
    Wire const rows = indices(weaver);
    if (weaver.chance(25)) {
        return weaver.net.node(ops::GatherNormalize{{rows.rank(), 0.01}, {0}}, {table, rows});
    }
    if (rows.rank() > 0 && weaver.chance(25)) {
        Values const inputs{table, rows, weaver.net.weights({columns, 16}, -0.3, 0.3)};
        return {weaver.net, weaver.net.addNode(ops::NormedMatMul{{{rows.rank(), 0.01}, {0}}}, inputs).output(1)};
    }
    Wire const found = weaver.twist(table.gather(rows));
    return withTail(weaver, (weaver.chance(70) ? weaver.twist(found + weaver.operandFor(found)) : found).normalize());
}

} // namespace

std::vector<Pattern> indexingPatterns() {
    return {{embedding, 2}, {alongAxis, 4}, {positionsOfExtremes, 1},
            {gather, 4},    {gatherNd, 2},  {elementsAndScatters, 2}};
}

} // namespace kiln::test
