// The attention of the language models that ONNX Runtime's builders export.
#include "parsers/onnx/attention.h"
#include "parsers/onnx/key_value_cache.h"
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

Values groupQueryAttention(Call const& call) {
    refuseInputsFrom(call, kInputs);
    if (!call.flag("causal", true)) {
        unsupported("attention that is not causal is not supported");
    }
    // ONNX Runtime writes these three into every node that it passes to a provider.
    call.position("k_quant_type", {"NONE"});
    call.position("v_quant_type", {"NONE"});
    if (call.flag("qk_output")) {
        unsupported("the scores cannot be an output");
    }
    bool const isWindowed = call.flag("sliding_window_cache");
    if (call.hasInput(kKeyScale) || call.hasInput(kValueScale) || (isWindowed && call.hasInput(kBias))) {
        unsupported("a quantized cache, and a bias with a windowed cache are not supported");
    }
    Values heads = headsOf(call);
    heads[0] = normalized(call, heads[0], kQueryGains, "q_norm_epsilon");
    heads[1] = normalized(call, heads[1], kKeyGains, "k_norm_epsilon");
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
    NewTokens const tokens{heads[1], heads[2], starts, call.emit(ends), total};
    Cache const cache = isWindowed ? slideCache(call, call[kPastKeys], call[kPastValues], tokens)
                                   : extendCache(call, call.optional(kPastKeys), call.optional(kPastValues), tokens);
    Dim const length = cache.seenKeys.dim(2);
    Attending parts{heads[0], swapAxes(call, cache.seenKeys, 1, 2), swapAxes(call, cache.seenValues, 1, 2)};
    Term const distances = parts.distances(call, cache.starts);
    parts.showOnly((distances >= 0) & (positions(call, length) < cache.ends));
    if (int64_t const window = call.integer("local_window_size", -1); window >= 0) {
        parts.showOnly(distances < scalarOf(call, window));
    }
    if (call.hasInput(kBias)) {
        parts.addBias(padAxis(call, call[kBias], -1, 0, length - call[kBias].dim(-1)));
    }
    if (call.hasInput(kSinks) || call.integer("smooth_softmax", 0) > 0) {
        parts.addSinks(call, call.hasInput(kSinks) ? call[kSinks] : call.scalar(0, heads[0].type()));
    }
    return {fromHeads(call, parts.attend(call), 3), cache.presentKeys, cache.presentValues};
}

constexpr Rule kRules[] = {
    {"com.microsoft.GroupQueryAttention", groupQueryAttention,
     "causal do_rotary k_norm_epsilon k_quant_type kv_num_heads local_window_size num_heads q_norm_epsilon "
     "qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
     "Causal. No quantized cache or query_seqlens"},
};

} // namespace

Rules groupQueryAttentionRules() { return kRules; }

} // namespace kiln::parsers::onnx
