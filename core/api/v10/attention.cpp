// Attention, and the update of its cache of keys and values.
#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/reduction.h>

#include <algorithm>
#include <cmath>

namespace kiln::api {

using namespace lowering;

namespace {

bool isPacked(LayerSite const& site, Field form) {
    return site.choice<AttentionIOForm>(form) == AttentionIOForm::kPACKED_NHD;
}

/// Either form as one long sequence: [1, heads, tokens, width].
Value inOneRow(Graph const& graph, Value tensor, bool packed) {
    requireRank(tensor, packed ? 3 : 4,
                packed ? "a tensor in the form kPACKED_NHD" : "a tensor in the form kPADDED_BHND");
    Value const headsFirst = swapAxes(graph, tensor, 0, 1);
    return unsqueeze(graph, packed ? headsFirst : mergeAxes(graph, headsFirst, 1, 3), {0});
}

/// For each token of such a row. One past the last sequence has a position that is not below its length.
struct Tokens {
    Value sequence;
    Value position;
    Value length;
    Dim sequences;
};

Tokens tokensOf(LayerSite& site, size_t tensorInput, size_t lengthsInput, bool packed) {
    Graph const& graph = site.graph;
    Value const tensor = site.input(tensorInput);
    Value const lengths = site.hasInput(lengthsInput)
                              ? ops::cast(graph, flatten(graph, site.input(lengthsInput)), Type::kInt64)
                              : Value();
    auto const at = [&](Value numbers, Term const& index) {
        return graph.add(ops::Gather{0, false}, {numbers, emit(graph, index)});
    };
    if (!packed) {
        Value const token = positions(graph, tensor.dim(0) * tensor.dim(2));
        Value const width = scalarOf(graph, tensor.dim(2));
        Value const sequence = emit(graph, token / width);
        return {sequence, emit(graph, token - sequence * width),
                lengths ? at(lengths, sequence) : ops::expand(graph, unsqueeze(graph, width, {0}), token.shape()),
                tensor.dim(0)};
    }
    if (!lengths) {
        fail("the form kPACKED_NHD needs its lengths");
    }
    Dim const count = lengths.dim(0) - 1;
    Value const token = positions(graph, tensor.dim(0));
    Term const isAfter = ops::slice(graph, lengths, 0, 1, count, 1) <= positions(graph, tensor.dim(0), 2);
    Value const sequence =
        flatten(graph, ops::reduce(graph, emit(graph, isAfter.as(Type::kInt64)), ops::Reduction::kSum, {1}));
    Value const start = at(lengths, sequence);
    return {sequence, emit(graph, token - start), emit(graph, at(lengths, sequence + 1) - start), count};
}

/// The [heads, queries, keys] of one row, from a mask for the padded form. `places` are along its other three axes.
Value pickFromMask(Graph const& graph, Value mask, Term const& isSeen, Values const& places) {
    Value const byHead = swapAxes(graph, withRank(graph, mask, 4), 0, 1);
    Term index = graph.scalar(0, Type::kInt64);
    Term fits = graph.scalar(1, Type::kBool);
    for (int64_t axis = 0; axis < 3; ++axis) {
        Term const length = scalarOf(graph, byHead.dim(axis + 1));
        Term const place = where(isSeen & (length > 1), places[axis], 0);
        index = index * length + place;
        fits = fits & (place < length);
    }
    Value const checked = emitChecked(graph, index, fits, "the mask is smaller than the batch or than a sequence");
    return graph.add(ops::Gather{1, false}, {mergeAxes(graph, byHead, 1, 4), checked});
}

/// Lets a query of the one row see only the keys of its own sequence.
Value maskForOneRow(LayerSite& site) {
    Graph const& graph = site.graph;
    bool const areQueriesPacked = isPacked(site, Field::kQueryForm);
    Tokens const queries = tokensOf(site, 0, areQueriesPacked ? 5 : SIZE_MAX, areQueriesPacked);
    Tokens const keys = tokensOf(site, 1, 6, isPacked(site, Field::kKeyForm));
    graph.require(isEqual(queries.sequences, keys.sequences), "the queries and the keys are of different batches");
    auto const down = [&](Value numbers) { return unsqueeze(graph, numbers, {1}); };
    Term isSeen = equal(down(queries.sequence), keys.sequence) & (keys.position < keys.length);
    if (auto const kind = site.choice<CausalMaskKind>(Field::kCausality); kind != CausalMaskKind::kNONE) {
        Term const last = down(queries.position);
        isSeen = isSeen & (keys.position <=
                           (kind == CausalMaskKind::kLOWER_RIGHT ? last + keys.length - down(queries.length) : last));
    }
    Term added = graph.scalar(0, Type::kFloat32);
    if (site.hasInput(3)) {
        Value const given =
            pickFromMask(graph, site.input(3), isSeen, {down(queries.sequence), down(queries.position), keys.position});
        given.type() == Type::kBool ? void(isSeen = isSeen & given) : void(added = given);
    }
    return withRank(graph, emit(graph, where(isSeen, added, -HUGE_VAL)), 4);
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
Value attendInSteps(LayerSite& site, Values const& heads, Value mask, bool hasSoftmax) {
    Graph const& graph = site.graph;
    Dim const count = heads[0].dim(1);
    Value weights = ops::matmul(graph, heads[0], swapAxes(graph, forEachHead(graph, heads[1], count), 2, 3));
    if (mask) {
        weights = emit(graph, hasSoftmax ? weights + mask : where(equal(mask, -HUGE_VAL), 0, weights + mask));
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
    return ops::matmul(graph, weights, forEachHead(graph, heads[2], count));
}

} // namespace

Values rules::attention(LayerSite& site) {
    Graph const& graph = site.graph;
    bool const areQueriesPacked = isPacked(site, Field::kQueryForm);
    bool const areKeysPacked = isPacked(site, Field::kKeyForm);
    bool const isOneRow = areQueriesPacked || areKeysPacked;
    Values heads;
    for (size_t index = 0; index < 3; ++index) {
        Value const given = site.input(index);
        heads.push_back(isOneRow ? inOneRow(graph, given, index == 0 ? areQueriesPacked : areKeysPacked) : given);
        requireRank(heads.back(), 4, "each of query, key and value");
    }
    bool const hasSoftmax =
        site.choice<AttentionNormalizationOp>(Field::kOperation) == AttentionNormalizationOp::kSOFTMAX;
    bool const isFused = hasSoftmax && !site.hasInput(4);
    Value const mask = isOneRow ? maskForOneRow(site) : attentionMask(site, isFused);
    Value result;
    if (isFused) {
        Values operands;
        std::ranges::transform(heads, std::back_inserter(operands),
                               [&](Value each) { return swapAxes(graph, each, 1, 2); });
        if (mask) {
            operands.push_back(mask);
        }
        ops::Attention schema;
        schema.causal = !isOneRow && site.choice<CausalMaskKind>(Field::kCausality) == CausalMaskKind::kUPPER_LEFT;
        result = swapAxes(graph, graph.add(schema, operands), 1, 2);
    } else {
        result = attendInSteps(site, heads, mask, hasSoftmax);
    }
    if (!isOneRow) {
        return {result};
    }
    Value const query = site.input();
    Shape const tokens = areQueriesPacked ? Shape{query.dim(0)} : Shape{query.dim(0), query.dim(2)};
    return {
        swapAxes(graph, ops::reshape(graph, result, joined(joined({result.dim(1)}, tokens), {result.dim(3)})), 0, 1)};
}

Values rules::cacheUpdate(LayerSite& site) {
    Graph const& graph = site.graph;
    site.choice<KVCacheMode>(Field::kMode);
    bool const packed = isPacked(site, Field::kKeyForm);
    Value const cache = site.input();
    requireRank(cache, 4, "the cache");
    // The program may give the input and the output one address, and no order of the steps is promised.
    TensorImpl const* const source = site.layer.inputs[0];
    for (LayerImpl const& other : site.layer.network.layers) {
        if (source->producer == nullptr && &other != &site.layer && other.type != LayerType::kSHAPE &&
            std::ranges::count(other.inputs, source) > 0) {
            fail("it changes the input '", source->name, "' in place, so ", other.label(),
                 " must read its output instead");
        }
    }
    requireRank(site.input(2), 1, "the positions to write at");
    Value const rows = squeeze(graph, inOneRow(graph, site.input(1), packed), {0});
    Tokens const tokens = tokensOf(site, 1, packed ? 3 : SIZE_MAX, packed);
    graph.require(isEqual(tokens.sequences, cache.dim(0)) * isEqual(site.input(2).dim(0), cache.dim(0)) *
                      isEqual(rows.dim(0), cache.dim(1)),
                  "the cache, the update and the positions differ in their batch or their heads");
    Term const room = scalarOf(graph, cache.dim(2));
    Term const place =
        Term(graph.add(ops::Gather{0, false}, {site.input(2), tokens.sequence})).as(Type::kInt64) + tokens.position;
    // A token past the last sequence gets a row past the end, and is dropped.
    Term const isReal = tokens.position < tokens.length;
    Value const checked =
        emitChecked(graph, place, ~(isReal & ~((place >= 0) & (place < room))), "the update reaches outside the cache");
    Term const row =
        (tokens.sequence * scalarOf(graph, cache.dim(1)) + positions(graph, cache.dim(1), 2)) * room + checked;
    Value const updated =
        graph.add(ops::ScatterNd(), {mergeAxes(graph, cache, 0, 3), unsqueeze(graph, emit(graph, row), {2}), rows});
    return {ops::reshape(graph, updated, cache.shape())};
}

} // namespace kiln::api
