// The meaning of the layers that came with version 10.
#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <cmath>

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

/// What attention adds to its scores, or null. `hasCausality` leaves out an upper left one.
Value attentionMask(LayerSite& site, bool hasCausality) {
    Graph const& graph = site.graph;
    Dim const queries = site.input(0).dim(2);
    Dim const keys = site.input(1).dim(2);
    std::optional<Term> mask;
    auto const allow = [&](Term const& isSeen) {
        mask = where(isSeen, mask.value_or(graph.scalar(0, Type::kFloat32)), -HUGE_VAL);
    };
    if (site.hasInput(3)) {
        site.input(3).type() == Type::kBool ? allow(site.input(3)) : void(mask = site.input(3));
    }
    Term count = scalarOf(graph, keys);
    if (site.hasInput(6)) {
        count = Term(ops::reshape(graph, site.input(6), {site.input(6).count(), 1, 1, 1})).as(Type::kInt64);
        allow(positions(graph, keys) < count);
    }
    if (auto const kind = site.choice<CausalMaskKind>(Field::kCausality); kind == CausalMaskKind::kLOWER_RIGHT) {
        allow(positions(graph, keys) <= positions(graph, queries, 2) + count - scalarOf(graph, queries));
    } else if (kind == CausalMaskKind::kUPPER_LEFT && !hasCausality) {
        allow(positions(graph, keys) <= positions(graph, queries, 2));
    }
    return mask ? withRank(graph, emit(graph, *mask), 4) : Value();
}

/// Repeats each head for the queries' heads that share it.
Value forEachHead(Graph const& graph, Value shared, Dim heads) {
    Shape shape = shared.shape();
    shape.insert(shape.begin() + 2, floorDiv(heads, shape[1]));
    return mergeAxes(graph, ops::expand(graph, unsqueeze(graph, shared, {2}), shape), 1, 3);
}

/// For what the attention op cannot do: no softmax, or rounded probabilities.
Value attendInSteps(LayerSite& site, bool hasSoftmax) {
    Graph const& graph = site.graph;
    Dim const heads = site.input().dim(1);
    Value weights = ops::matmul(graph, site.input(), swapAxes(graph, forEachHead(graph, site.input(1), heads), 2, 3));
    if (Value const mask = attentionMask(site, false)) {
        if (!hasSoftmax) {
            fail("a mask needs the softmax");
        }
        weights = emit(graph, weights + mask);
    }
    weights = hasSoftmax ? ops::softmax(graph, weights, -1) : weights;
    if (site.hasInput(4)) {
        Type const type = toType(site.choice<DataType>(Field::kType));
        if ((type != Type::kInt8 && type != Type::kFloat8) || site.input(4).count() != 1) {
            fail("rounding the probabilities needs one scale, and the type kINT8 or kFP8");
        }
        Values operands{weights, ops::reshape(graph, site.input(4), {}), graph.scalar(0, type)};
        operands[0] = graph.add(ops::Quantize(), operands);
        weights = graph.add(ops::Dequantize(), operands);
    }
    return ops::matmul(graph, weights, forEachHead(graph, site.input(2), heads));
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

Values rules::attention(LayerSite& site) {
    if (site.integer(Field::kQueryForm) != 0 || site.integer(Field::kKeyForm) != 0 || site.hasInput(5)) {
        fail("Kiln has attention only in the form kPADDED_BHND, which takes no lengths of the queries");
    }
    for (size_t index = 0; index < 3; ++index) {
        requireRank(site.input(index), 4, "each of query, key and value");
    }
    bool const hasSoftmax =
        site.choice<AttentionNormalizationOp>(Field::kOperation) == AttentionNormalizationOp::kSOFTMAX;
    if (!hasSoftmax || site.hasInput(4)) {
        return {attendInSteps(site, hasSoftmax)};
    }
    Values operands;
    for (size_t index = 0; index < 3; ++index) {
        operands.push_back(swapAxes(site.graph, site.input(index), 1, 2));
    }
    if (Value const mask = attentionMask(site, true)) {
        operands.push_back(mask);
    }
    ops::Attention schema;
    schema.causal = site.choice<CausalMaskKind>(Field::kCausality) == CausalMaskKind::kUPPER_LEFT;
    return {swapAxes(site.graph, site.graph.add(schema, operands), 1, 2)};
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

} // namespace kiln::api
