// The attention of the language models that ONNX Runtime's builders export, with its cache of keys and values.
#include "parsers/onnx/attention.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/generation.h>
#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

enum Input {
    kPastKeys = 3,
    kPastValues,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryGains,
    kKeyGains,
    kInputs
};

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

/// The rows of each head of `cache` at `places`, [batch, 1, row, 1]. The run fails for a sequence that `fits` denies.
Value rowsAt(Call const& call, Value cache, Term const& places, Term const& fits) {
    Value const table = mergeAxes(call, cache, 0, 3);
    Value const heads =
        ops::reshape(call, ops::iota(call, cache.dim(0) * cache.dim(1)), {cache.dim(0), cache.dim(1), 1, 1});
    Term const rows = Term(heads) * scalarOf(call, cache.dim(2)) + places;
    return ops::checkedGather(call, table,
                              squeeze(call, call.emit(where(fits, rows, scalarOf(call, table.dim(0)))), {3}), 0);
}

/// [batch, head, `length`, width]: the past up to `starts`, then the new heads, then zeros.
Value cacheWith(Call const& call, Value past, Value heads, Value starts, Dim length) {
    Value const rows = swapAxes(call, heads, 1, 2);
    Dim const count = rows.dim(2);
    Dim const width = rows.dim(3);
    Values parts{rows, filled(call, {rows.dim(0), rows.dim(1), 1, width}, 0, rows.type())};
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
    // A sequence cannot have more than the past holds, or than the present has room for.
    return rowsAt(call, all, sources,
                  (Term(starts) >= 0) & (Term(starts) <= min(firstNew, scalarOf(call, length - count))));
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

Value normalized(Call const& call, Value heads, Input gains, char const* epsilonAttribute) {
    double const epsilon = call.real(epsilonAttribute, call.real("qk_norm_epsilon", 1e-6));
    return call.hasInput(gains) ? call.emit(Term(normalize(call, heads, -1, epsilon, false)) * call[gains]) : heads;
}

/// How many of a sequence's first `tokens` a windowed cache has dropped. When it is full, it drops all that lie outside
/// the next token's window.
Value droppedOf(Call const& call, Term const& tokens) {
    Dim const capacity = call[kPastKeys].dim(2);
    Dim const atOnce = capacity - call.positive("local_window_size") + 1;
    call.require(isLess(0, atOnce), "with sliding_window_cache, the past must be at least as long as the window");
    Term const step = scalarOf(call, maxOf(atOnce, 1));
    return call.emit((max(tokens - scalarOf(call, capacity), 0) + step - 1) / step * step);
}

/// The rows of `cache` from `first` on, as many as the past has. Those after its end repeat its last.
Value windowOf(Call const& call, Value cache, Term const& first) {
    Term const places = min(first + positions(call, call[kPastKeys].dim(2), 2), scalarOf(call, cache.dim(2) - 1));
    return rowsAt(call, cache, places, first >= 0);
}

Values groupQueryAttention(Call const& call) {
    refuseInputsFrom(call, kInputs);
    if (call.integer("smooth_softmax", 0) > 0 || !call.flag("causal", true)) {
        unsupported("a smooth softmax, and attention that is not causal, are not supported");
    }
    // ONNX Runtime writes these three into every node that it passes to a provider.
    call.position("k_quant_type", {"NONE"});
    call.position("v_quant_type", {"NONE"});
    if (call.flag("qk_output")) {
        unsupported("the scores cannot be an output");
    }
    bool const isWindowed = call.flag("sliding_window_cache");
    if (call.hasInput(kSinks) || call.hasInput(kKeyScale) || call.hasInput(kValueScale) ||
        (isWindowed && call.hasInput(kBias))) {
        unsupported("sinks, a quantized cache, and a bias with a windowed cache are not supported");
    }
    Values heads = headsOf(call);
    heads[0] = normalized(call, heads[0], kQueryGains, "q_norm_epsilon");
    heads[1] = normalized(call, heads[1], kKeyGains, "k_norm_epsilon");
    Dim const count = heads[0].dim(1);
    Dim const total = call.dim(kTotalLength);
    Term ends = Term(ops::reshape(call, call[kLastPositions], {heads[0].dim(0), 1, 1, 1})).as(Type::kInt64) + 1;
    // A first prompt is padded on the right. Later tokens follow each sequence's own past.
    Value starts = call.emit((ends - scalarOf(call, count)) * scalarOf(call, 1 - isEqual(total, count)));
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
    Dim length = call.hasInput(kPastKeys) ? maxOf(total, call[kPastKeys].dim(2)) : total;
    Value shift;
    if (isWindowed) {
        // From here on, positions count from the past's first row, and the step's own drops wait until its end.
        Value const dropped = droppedOf(call, starts);
        shift = call.emit(Term(droppedOf(call, ends)) - dropped);
        starts = call.emit(Term(starts) - dropped);
        ends = ends - dropped;
        length = call[kPastKeys].dim(2) + count;
    }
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
    Value const result = fromHeads(call, parts.attend(call), 3);
    return isWindowed ? Values{result, windowOf(call, keys, shift), windowOf(call, values, shift)}
                      : Values{result, keys, values};
}

constexpr Rule kRules[] = {
    {"com.microsoft.GroupQueryAttention", groupQueryAttention,
     "causal do_rotary k_norm_epsilon k_quant_type kv_num_heads local_window_size num_heads q_norm_epsilon "
     "qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
     "Causal. No sinks, quantized cache or query_seqlens"},
};

} // namespace

Rules groupQueryAttentionRules() { return kRules; }

} // namespace kiln::parsers::onnx
