// The attention of the language models that ONNX Runtime's builders export, with its cache of keys and values.
#include "parsers/onnx/attention.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

enum Input { kPastKeys = 3, kPastValues, kLastPositions, kTotalLength, kCosines, kSines, kPositions, kBias, kInputs };

Values headsOf(Call const& call) {
    if (call.hasInput(1)) {
        return {toHeads(call, call[0], "num_heads"), toHeads(call, call[1], "kv_num_heads"),
                toHeads(call, call[2], "kv_num_heads")};
    }
    requireRank(call[0], 3, "the packed input");
    Shape const counts{call.positive("num_heads"), call.positive("kv_num_heads"), call.positive("kv_num_heads")};
    Dim const all = counts[0] + counts[1] * 2;
    Shape const shape{call[0].dim(0), call[0].dim(1), all, floorDiv(call[0].dim(2), all)};
    return split(call, ops::reshape(call, call[0], shape), 2, counts);
}

/// [batch, head, `length`, width]: the past up to `starts`, then the new heads, then zeros.
Value cacheWith(Call const& call, Value past, Value heads, Value starts, Dim length) {
    Value const rows = swapAxes(call, heads, 1, 2);
    Dim const batch = rows.dim(0);
    Dim const groups = rows.dim(1);
    Dim const count = rows.dim(2);
    Dim const width = rows.dim(3);
    Values parts{rows, filled(call, {batch, groups, 1, width}, 0, rows.type())};
    if (past) {
        // Exports give the width a name, and what follows needs the number.
        call.require(isEqual(past.dim(3), width),
                     text("the heads of the past, ", past.shape(), ", must have ", width, " features"));
        parts.insert(parts.begin(), ops::slice(call, past, 3, 0, width));
    }
    Value const all = ops::concat(call, parts, 2);
    Term const firstNew = scalarOf(call, all.dim(2) - count - 1);
    Term const places = positions(call, length, 2);
    Term const sources = where(places < starts, places, firstNew + min(places - starts, scalarOf(call, count)));
    Term const firstRows =
        Term(ops::reshape(call, ops::iota(call, batch * groups), {batch, groups, 1, 1})) * scalarOf(call, all.dim(2));
    Value const table = mergeAxes(call, all, 0, 3);
    // A sequence that claims more than the past holds, or than the present has room for, fails the gather's check.
    Term const fits = (Term(starts) >= 0) & (Term(starts) <= min(firstNew, scalarOf(call, length - count)));
    Value const indices = call.emit(where(fits, firstRows + sources, scalarOf(call, table.dim(0))));
    return ops::checkedGather(call, table, squeeze(call, indices, {3}), 0);
}

Value turned(Call const& call, Value heads, Value cosines, Value sines) {
    if (call.flag("rotary_interleaved") || cosines.dim(-1) * 2 != heads.dim(3)) {
        return rotate(call, heads, cosines, sines, call.flag("rotary_interleaved"), cosines.dim(-1) * 2);
    }
    auto const forTokens = [&](Value angles) {
        Value const each =
            ops::expand(call, call.emit(Term(angles).as(Type::kFloat32)), {heads.dim(0), heads.dim(1), angles.dim(-1)});
        return mergeAxes(call, each, 0, 2);
    };
    Value const result = call.add(ops::Rotary{}, {mergeAxes(call, heads, 0, 2), forTokens(cosines), forTokens(sines)});
    return ops::reshape(call, result, heads.shape());
}

Values groupQueryAttention(Call const& call) {
    refuseInputsFrom(call, kInputs);
    if (call.integer("smooth_softmax", 0) > 0 || !call.flag("causal", true)) {
        unsupported("a smooth softmax, and attention that is not causal, are not supported");
    }
    Values heads = headsOf(call);
    Dim const count = heads[0].dim(1);
    Dim const total = call.dim(kTotalLength);
    Term const ends = Term(ops::reshape(call, call[kLastPositions], {heads[0].dim(0), 1, 1, 1})).as(Type::kInt64) + 1;
    // A first prompt is padded on the right. Later tokens follow each sequence's own past.
    Value const starts = call.emit((ends - scalarOf(call, count)) * scalarOf(call, 1 - isEqual(total, count)));
    if (call.flag("do_rotary")) {
        Value const places = call.hasInput(kPositions) ? call[kPositions]
                                                       : call.emit(mergeAxes(call, starts, 1) + positions(call, count));
        Value const cosines = ops::checkedGather(call, call[kCosines], places, 0);
        Value const sines = ops::checkedGather(call, call[kSines], places, 0);
        for (size_t const index : {0, 1}) {
            heads[index] = turned(call, heads[index], cosines, sines);
        }
    }
    // A past that is as long as the total is a buffer with room for the new tokens.
    Dim const length = call.hasInput(kPastKeys) ? maxOf(total, call[kPastKeys].dim(2)) : total;
    Value const keys = cacheWith(call, call.optional(kPastKeys), heads[1], starts, length);
    Value const values = cacheWith(call, call.optional(kPastValues), heads[2], starts, length);

    Attending parts{heads[0], swapAxes(call, keys, 1, 2), swapAxes(call, values, 1, 2)};
    Term const distances = parts.distances(call, starts);
    parts.showOnly((distances >= 0) & (positions(call, length) < ends));
    if (int64_t const window = call.integer("local_window_size", -1); window >= 0) {
        parts.showOnly(distances < scalarOf(call, window));
    }
    if (call.hasInput(kBias)) {
        parts.addBias(padAxis(call, call[kBias], -1, 0, length - call[kBias].dim(-1)));
    }
    return {fromHeads(call, parts.attend(call), 3), keys, values};
}

constexpr Rule kRules[] = {
    {"com.microsoft.GroupQueryAttention", groupQueryAttention,
     "causal do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax softcap",
     "Causal. No sinks, norms or quantized cache"},
};

} // namespace

Rules groupQueryAttentionRules() { return kRules; }

} // namespace kiln::parsers::onnx
