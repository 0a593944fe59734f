// The meaning of the layers that came with version 10.
#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <numbers>

namespace kiln::api {

using namespace lowering;

namespace {

Ints constantAxes(LayerSite& site) {
    Shape const axes = site.elements(1);
    if (!isStatic(axes)) {
        fail("its axes must be known at build time");
    }
    return toInts(axes);
}

/// The length of a block along each axis.
Shape blockOf(LayerSite& site) {
    Shape block(site.rank(), 1);
    if (!site.layer.has(Field::kBlockShape)) {
        block[checkedAxes({site.integer(Field::kAxis)}, site.rank())[0]] = site.integer(Field::kCount);
    } else if (block = toShape(site.ints(Field::kBlockShape)); std::ssize(block) != site.rank()) {
        fail("the block's shape ", block, " needs a length for each of the input's axes");
    }
    for (int64_t axis = 0; axis < site.rank(); ++axis) {
        if (block[axis] == -1) {
            block[axis] = site.input().dim(axis);
        } else if (block[axis].value < 1) {
            fail("a block's length must be positive, or -1 for the whole axis, but is ", block[axis]);
        }
    }
    return block;
}

} // namespace

Values rules::squeezeAxes(LayerSite& site) { return {squeeze(site.graph, site.input(), constantAxes(site))}; }
Values rules::unsqueezeAxes(LayerSite& site) { return {unsqueeze(site.graph, site.input(), constantAxes(site))}; }

Values rules::cumulative(LayerSite& site) {
    site.choice<CumulativeOperation>(Field::kOperation);
    Ints const axes = checkedAxes(constantAxes(site), site.rank());
    if (axes.size() != 1) {
        fail("it needs one axis, but has ", axes);
    }
    ops::Scan const scan{ops::Reduction::kSum, axes[0], site.integer(Field::kExclusive) != 0,
                         site.integer(Field::kReverse) != 0};
    return {site.graph.add(scan, {site.input()})};
}

Values rules::rotaryEmbedding(LayerSite& site) {
    Graph const& graph = site.graph;
    Value const input = site.input();
    requireRank(input, 4, "its input");
    Dim const width = site.integer(Field::kCount) != 0 ? Dim(site.integer(Field::kCount)) : input.dim(3);
    Dim const pairs = floorDiv(width, 2);
    auto const table = [&](size_t index) {
        Value const rows =
            site.hasInput(3) ? graph.add(ops::Gather{0, true}, {site.input(index), site.input(3)}) : site.input(index);
        requireRank(rows, 3, "a table, with the positions applied,");
        graph.require(isEqual(rows.dim(2) * 2, width), "a table of the rotary embedding needs an entry for each pair");
        return unsqueeze(graph, rows, {1});
    };
    Value const cosines = table(1);
    Value const sines = table(2);
    bool const isInterleaved = site.integer(Field::kInterleaved) != 0;
    Dim const step = isInterleaved ? 2 : 1;
    Value const first = ops::slice(graph, input, 3, 0, pairs, step);
    Value const second = ops::slice(graph, input, 3, isInterleaved ? Dim(1) : pairs, pairs, step);
    Values const halves{emit(graph, first * cosines - second * sines), emit(graph, second * cosines + first * sines)};
    Value const rotated = isInterleaved ? mergeAxes(graph, stack(graph, halves, 4), 3) : ops::concat(graph, halves, 3);
    return {width == input.dim(3)
                ? rotated
                : ops::concat(graph, {rotated, ops::slice(graph, input, 3, width, input.dim(3) - width, 1)}, 3)};
}

Values rules::dynamicQuantize(LayerSite& site) {
    constexpr double kLargestFloat8 = 448;
    Graph const& graph = site.graph;
    Value const input = site.input();
    auto const scaleType = site.choice<DataType>(Field::kSecondType);
    if (site.choice<DataType>(Field::kType) != DataType::kFP8 || input.type() != Type::kFloat32 ||
        (scaleType != DataType::kFLOAT && scaleType != DataType::kFP8 && scaleType != DataType::kE8M0)) {
        fail("it turns a floating input into kFP8, with scales in kFLOAT, kFP8 or kE8M0");
    }
    if (site.hasInput(1) && (scaleType != DataType::kFP8 || site.input(1).count() != 1)) {
        fail("input 1 is one number, for scales in kFP8");
    }
    Shape const block = blockOf(site);
    Shape blocks;
    Shape parted;
    Ints within;
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        parted.push_back(blocks.emplace_back(floorDiv(input.dim(axis), block[axis])));
        graph.require(isEqual(blocks.back() * block[axis], input.dim(axis)),
                      text("blocks of ", block, " do not divide ", input.shape()));
        if (block[axis] != 1) {
            within.push_back(std::ssize(parted));
            parted.push_back(block[axis]);
        }
    }
    Value const grouped = ops::reshape(graph, input, parted);
    Value const sizes = emit(graph, magnitude(grouped));
    Term wanted = (within.empty() ? sizes : ops::reduce(graph, sizes, ops::Reduction::kMax, within)) / kLargestFloat8;
    if (scaleType == DataType::kE8M0) {
        // The next power of two. The logarithm alone could miss an exact one.
        wanted = max(wanted, 0x1p-126);
        Term const near =
            power(graph.scalar(2, Type::kFloat32), apply(Opcode::kRound, logarithm(wanted) / std::numbers::ln2));
        wanted = where(near < wanted, near * 2, near);
    }
    Value scales = emit(graph, wanted);
    Value divisors = scales;
    Value const one = graph.scalar(1, Type::kFloat32);
    Value const zero = graph.scalar(0, Type::kFloat8);
    if (scaleType == DataType::kFP8) {
        Value const outer = site.hasInput(1) ? ops::reshape(graph, site.input(1), {}) : one;
        scales = graph.add(ops::Quantize(), {scales, outer, zero});
        divisors = graph.add(ops::Dequantize(), {scales, outer, zero});
    }
    Value const scaled = ops::reshape(graph, emit(graph, where(divisors > 0, grouped / divisors, 0)), input.shape());
    site.givesExactTypes = true;
    site.codings = {Coding::kPlain, codingOf(scaleType)};
    return {graph.add(ops::Quantize(), {scaled, one, zero}), ops::reshape(graph, scales, blocks)};
}

} // namespace kiln::api
