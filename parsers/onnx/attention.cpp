#include "parsers/onnx/attention.h"

#include "core/lowering/control.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>

namespace kiln::parsers::onnx {

namespace {

Term futureBias(Call const& call, Attending const& parts, Dim offset) {
    Term const newest = positions(call, parts.queries.dim(1), 2) + scalarOf(call, offset);
    return where(positions(call, parts.keys.dim(1)) > newest, -INFINITY, 0);
}

/// [batch, head, position, width], with each head repeated until there are `count`.
Value repeatHeads(Call const& call, Value heads, Dim count) {
    Value const repeated =
        tile(call, unsqueeze(call, swapAxes(call, heads, 1, 2), {2}), {1, 1, floorDiv(count, heads.dim(2)), 1, 1});
    return mergeAxes(call, repeated, 1, 3);
}

/// For a cap on the scores, or a look at them. Gives the heads, and the scores at the stage that the node asks for.
std::pair<Value, Value> attendInSteps(Call const& call, Attending parts) {
    if (parts.isCausal) {
        parts.addBias(call, futureBias(call, parts, 0));
    }
    Dim const count = parts.queries.dim(2);
    Value const queries = call.emit(swapAxes(call, parts.queries, 1, 2) * parts.scale(call));
    Values stages{ops::matmul(call, queries, swapAxes(call, repeatHeads(call, parts.keys, count), 2, 3))};
    double const cap = call.real("softcap", 0);
    stages.push_back(cap > 0 ? call.emit(hyperbolicTangent(stages[0] / cap) * cap) : stages[0]);
    stages.push_back(call.emit(plus(stages[1], parts.bias)));
    stages.push_back(ops::softmax(call, stages[2], 3));
    auto const stage = static_cast<size_t>(call.integer("qk_matmul_output_mode", 0));
    if (stage >= stages.size()) {
        unsupported("attribute 'qk_matmul_output_mode' is not from 0 to 3");
    }
    Value const weights = call.emit(Term(stages[3]).as(parts.values.type()));
    Value const result = ops::matmul(call, weights, repeatHeads(call, parts.values, count));
    return {swapAxes(call, call.emit(Term(result).as(queries.type())), 1, 2), stages[stage]};
}

Values attention(Call const& call) {
    Attending parts{toHeads(call, call[0], "q_num_heads"),
                    afterPast(call, call.optional(4), toHeads(call, call[1], "kv_num_heads")),
                    afterPast(call, call.optional(5), toHeads(call, call[2], "kv_num_heads"))};
    Dim const keyCount = parts.keys.dim(1);
    if (Value const mask = call.optional(3)) {
        parts.addBias(call, mask.type() == Type::kBool ? where(mask, 0, -INFINITY) : mask);
        if (call.opset() >= 24) {
            parts.bias = padAxis(call, parts.bias, 3, 0, maxOf(keyCount - parts.bias.dim(3), 0), -INFINITY);
        }
    }
    if (call.hasInput(6)) {
        // ONNX's reference puts the queries at the first keys, and ONNX Runtime at the last ones before the padding.
        if (call.flag("is_causal")) {
            unsupported("attribute 'is_causal' is ambiguous beside nonpad_kv_seqlen; state the order in attn_mask");
        }
        parts.addBias(call, where(positions(call, keyCount) < unsqueeze(call, call[6], {1, 2, 3}), 0, -INFINITY));
    }
    if (call.flag("is_causal")) {
        parts.hideFuture(call, call.hasInput(4) ? call[4].dim(2) : 0);
    }
    bool const inSteps = call.wants(3) || call.real("softcap", 0) > 0 || parts.values.type() != parts.queries.type();
    auto const [heads, scores] = inSteps ? attendInSteps(call, parts) : std::pair(parts.attend(call), Value());
    return {fromHeads(call, heads, call[0].rank()), fromHeads(call, parts.keys, 4), fromHeads(call, parts.values, 4),
            scores};
}

Value rotaryEmbedding(Call const& call) {
    auto const angles = [&](size_t index) {
        return call.hasInput(3) ? ops::checkedGather(call, call[index], call[3], 0) : call[index];
    };
    return fromHeads(call, rotate(call, toHeads(call, call[0], "num_heads"), angles(1), angles(2)), call[0].rank());
}

/// The state is [batch, head, key width, value width]. The inputs are [batch, position, head, row, width].
Values linearAttention(Call const& call) {
    size_t const rule = call.position("update_rule", {"linear", "gated", "delta", "gated_delta"}, 3);
    bool const decays = rule % 2 == 1;
    bool const corrects = rule >= 2;
    if (decays != call.hasInput(4) || corrects != call.hasInput(5)) {
        fail("attribute 'update_rule' does not fit the decay and beta inputs that are given");
    }
    int64_t const heads = call.positive("kv_num_heads");
    auto const rows = [&](size_t index, Dim headCount, Dim rowCount) {
        Value const input = call.emit(Term(call[index]).as(Type::kFloat32));
        requireRank(input, 3, "an input");
        return ops::reshape(
            call, input,
            {input.dim(0), input.dim(1), headCount, rowCount, floorDiv(input.dim(2), headCount * rowCount)});
    };
    Value const queries = rows(0, heads, call.positive("q_num_heads") / heads);
    Value const keys = rows(1, heads, 1);
    Value const values = rows(2, heads, 1);
    Value const decay = decays ? swapAxes(call, rows(4, heads, 1), 3, 4) : Value();
    Value const beta = corrects ? rows(5, call[5].dim(-1), 1) : Value();
    Value const initial = call.hasInput(3)
                              ? call.emit(Term(call[3]).as(Type::kFloat32))
                              : filled(call, {keys.dim(0), heads, keys.dim(4), values.dim(4)}, 0, Type::kFloat32);

    Values const results = repeat(call, keys.dim(1), {initial}, [&](Iteration const& step) {
        auto const now = [&](Value input) { return step.element(input, step.number, 1); };
        Value const key = now(keys);
        Value state = decays ? emit(step.graph, step.state[0] * exponential(now(decay))) : step.state[0];
        Term const value = corrects ? now(beta) * (now(values) - ops::matmul(step.graph, key, state)) : now(values);
        state = emit(step.graph, state + swapAxes(step.graph, key, 2, 3) * value);
        return Values{state, ops::matmul(step.graph, now(queries), state)};
    });
    Term const output = mergeAxes(call, swapAxes(call, results[1], 0, 1), 2) * Attending{keys}.scale(call);
    return {call.emit(output.as(call[0].type())),
            call.emit(Term(results[0]).as(call[call.hasInput(3) ? 3 : 0].type()))};
}

constexpr Rule kRules[] = {
    {"Attention", attention, "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
     "No is_causal with nonpad_kv_seqlen"},
    {"LinearAttention", linearAttention, "chunk_size kv_num_heads q_num_heads scale update_rule",
     "Runs one position at a time"},
    {"RotaryEmbedding", rotaryEmbedding, "interleaved num_heads rotary_embedding_dim"},
};

} // namespace

Value toHeads(Call const& call, Value input, char const* headsAttribute) {
    if (input.rank() == 4) {
        return swapAxes(call, input, 1, 2);
    }
    requireRank(input, 3, "an input of attention");
    int64_t const heads = call.positive(headsAttribute);
    return ops::reshape(call, input, {input.dim(0), input.dim(1), heads, floorDiv(input.dim(2), heads)});
}

Value fromHeads(Call const& call, Value heads, int64_t rank) {
    return rank == 4 ? swapAxes(call, heads, 1, 2) : mergeAxes(call, heads, 2);
}

Value afterPast(Call const& call, Value past, Value heads) {
    return past ? swapAxes(call, ops::concat(call, {past, swapAxes(call, heads, 1, 2)}, 2), 1, 2) : heads;
}

void Attending::addBias(Call const& call, Term const& term) {
    bias = withRank(call, call.emit(plus(term.as(queries.type()), bias)), 4);
}

void Attending::hideFuture(Call const& call, Dim offset) {
    if (offset == 0) {
        isCausal = true;
    } else {
        addBias(call, futureBias(call, *this, offset));
    }
}

double Attending::scale(Call const& call) const {
    double const given = call.real("scale", 0);
    return given != 0 ? given : 1 / std::sqrt(static_cast<double>(toInt(queries.dim(-1))));
}

Value Attending::attend(Call const& call) const {
    Values inputs{queries, keys, values};
    if (bias) {
        inputs.push_back(bias);
    }
    return call.add(ops::Attention{scale(call), isCausal}, inputs);
}

Value rotate(Call const& call, Value heads, Value cosines, Value sines) {
    bool const interleaved = call.flag("interleaved");
    Dim const width =
        call.integer("rotary_embedding_dim", 0) != 0 ? call.integer("rotary_embedding_dim") : heads.dim(3);
    Dim const pairs = floorDiv(width, 2);
    Value const cosine = unsqueeze(call, sliceBetween(call, cosines, -1, 0, pairs), {-2});
    Value const sine = unsqueeze(call, sliceBetween(call, sines, -1, 0, pairs), {-2});
    Value const first = ops::slice(call, heads, 3, 0, pairs, interleaved ? 2 : 1);
    Value const second = ops::slice(call, heads, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
    Values const turned{call.emit(first * cosine - second * sine), call.emit(first * sine + second * cosine)};
    Values pieces = interleaved ? Values{mergeAxes(call, stack(call, turned, 4), 3)} : turned;
    if (pairs * 2 != heads.dim(3)) {
        pieces.push_back(sliceBetween(call, heads, 3, pairs * 2, INT64_MAX));
    }
    return ops::concat(call, pieces, 3);
}

Rules attentionRules() { return kRules; }

} // namespace kiln::parsers::onnx
