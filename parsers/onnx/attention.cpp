#include "parsers/onnx/attention.h"

#include "core/lowering/checks.h"
#include "core/lowering/control.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/pointwise.h>

namespace kiln::parsers::onnx {

namespace {

/// [batch, head, position, width], with each head repeated until there are `count`.
Value repeatHeads(Call const& call, Value heads, Dim count) {
    Value const repeated =
        tile(call, unsqueeze(call, swapAxes(call, heads, 1, 2), {2}), {1, 1, floorDiv(count, heads.dim(2)), 1, 1});
    return mergeAxes(call, repeated, 1, 3);
}

void applyMask(Call const& call, Attending& parts, Value mask) {
    bool const isFlags = mask.type() == Type::kBool;
    mask = isFlags || isFloat(mask.type()) ? mask : call.emit(Term(mask).as(parts.queries.type()));
    if (call.opset() >= 24) {
        mask = withRank(call, mask, 4);
        mask = padAxis(call, mask, 3, 0, maxOf(parts.keys.dim(1) - mask.dim(3), 0), isFlags ? 0 : -INFINITY);
    }
    isFlags ? parts.showOnly(mask) : parts.addBias(mask);
}

/// The queries stand after the past, or else at the last keys before the padding.
void applyOrder(Call const& call, Attending& parts) {
    Dim const pastLength = call.hasInput(4) ? call[4].dim(2) : 0;
    Term offset = scalarOf(call, pastLength);
    if (call.hasInput(6)) {
        if (call.hasInput(4)) {
            fail("nonpad_kv_seqlen cannot be combined with past_key");
        }
        Value const lengths = unsqueeze(call, checkLengths(call, call[6], parts.keys.dim(1)), {1, 2, 3});
        offset = lengths - scalarOf(call, parts.queries.dim(1));
        parts.showOnly(positions(call, parts.keys.dim(1)) < lengths);
    }
    if (call.flag("is_causal")) {
        call.hasInput(6) ? parts.showOnly(parts.distances(call, offset) >= 0) : parts.hideFuture(call, pastLength);
    }
    for (auto const& [name, sign] : {std::pair{"left_window_size", 1}, std::pair{"right_window_size", -1}}) {
        if (int64_t const size = call.integer(name, -1); size >= 0) {
            parts.showOnly(scaled(parts.distances(call, offset), sign) <= scalarOf(call, size));
        } else if (size != -1) {
            fail("attribute '", name, "' is ", size, ", but must be -1 or more");
        }
    }
}

Values attention(Call const& call) {
    Attending parts{toHeads(call, call[0], "q_num_heads"),
                    afterPast(call, call.optional(4), toHeads(call, call[1], "kv_num_heads")),
                    afterPast(call, call.optional(5), toHeads(call, call[2], "kv_num_heads"))};
    if (call.hasInput(3)) {
        applyMask(call, parts, call[3]);
    }
    applyOrder(call, parts);
    auto const [heads, scores] = call.wants(3) ? parts.attendInSteps(call, call.integer("qk_matmul_output_mode", 0))
                                               : std::pair(parts.attend(call), Value());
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
    int64_t const keyHeads = call.positive("kv_num_heads");
    int64_t const heads = call.integer("v_num_heads", 0) != 0 ? call.positive("v_num_heads") : keyHeads;
    if (heads % keyHeads != 0 || (heads != keyHeads && call.positive("q_num_heads") != keyHeads)) {
        fail("attribute 'v_num_heads' must be a multiple of both other numbers of heads, and those equal");
    }
    auto const rows = [&](size_t index, Dim headCount, Dim rowCount) {
        Value const input = call.emit(Term(call[index]).as(Type::kFloat32));
        requireRank(input, 3, "an input");
        return ops::reshape(
            call, input,
            {input.dim(0), input.dim(1), headCount, rowCount, floorDiv(input.dim(2), headCount * rowCount)});
    };
    auto const forEachState = [&](Value shared) {
        return mergeAxes(call, tile(call, unsqueeze(call, shared, {3}), {1, 1, 1, heads / keyHeads, 1, 1}), 2, 4);
    };
    Value const queries = forEachState(rows(0, keyHeads, call.positive("q_num_heads") / keyHeads));
    Value const keys = forEachState(rows(1, keyHeads, 1));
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
        Values next{state, ops::matmul(step.graph, now(queries), state)};
        if (call.wants(2)) {
            next.push_back(state);
        }
        return next;
    });
    Term const output = mergeAxes(call, swapAxes(call, results[1], 0, 1), 2) * Attending{keys}.scale(call);
    Type const stateType = call[call.hasInput(3) ? 3 : 0].type();
    return {call.emit(output.as(call[0].type())), call.emit(Term(results[0]).as(stateType)),
            call.wants(2) ? call.emit(Term(swapAxes(call, results[2], 0, 1)).as(stateType)) : Value()};
}

constexpr Rule kRules[] = {
    {"Attention", attention,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"LinearAttention", linearAttention, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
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

void Attending::addBias(Term const& term) {
    Type const type = !bias || bias->type() == term.type() ? term.type() : wideFloat(queries.type());
    bias = bias ? bias->as(type) + term.as(type) : term;
}

void Attending::showOnly(Term const& condition) { visible = visible ? *visible & condition : condition; }

Term Attending::distances(Call const& call, Term const& offset) const {
    return positions(call, queries.dim(1), 2) + offset - positions(call, keys.dim(1));
}

void Attending::hideFuture(Call const& call, Dim offset) {
    if (offset == 0) {
        isCausal = true;
    } else {
        showOnly(distances(call, scalarOf(call, offset)) >= 0);
    }
}

void Attending::addSinks(Call const& call, Value scores) {
    Dim const length = keys.dim(1);
    bias = where(positions(call, length + 1) < scalarOf(call, length), padAxis(call, mask(call), -1, 0, 1),
                 ops::reshape(call, scores, {scores.count(), 1, 1}));
    visible.reset();
    keys = padAxis(call, keys, 1, 0, 1);
    values = padAxis(call, values, 1, 0, 1);
}

Value Attending::mask(Call const& call) const {
    Term const added = bias.value_or(Term(0).as(queries.type()));
    return bias || visible ? withRank(call, call.emit(visible ? where(*visible, added, -INFINITY) : added), 4)
                           : Value();
}

double Attending::scale(Call const& call) const {
    double const given = call.real("scale", 0);
    return given != 0 ? given : 1 / std::sqrt(static_cast<double>(toInt(queries.dim(-1))));
}

Value Attending::attend(Call const& call) const {
    if (call.real("softcap", 0) > 0 || values.type() != queries.type()) {
        return attendInSteps(call, 0).first;
    }
    Values inputs{queries, keys, values};
    if (Value const added = mask(call)) {
        inputs.push_back(added);
    }
    ops::Attention schema{scale(call), isCausal};
    schema.zeroesMaskedRows = schema.maskReplaces = inputs.size() > 3;
    return call.add(schema, inputs);
}

std::pair<Value, Value> Attending::attendInSteps(Call const& call, size_t stage) const {
    Attending spelledOut = *this;
    if (isCausal) {
        spelledOut.showOnly(distances(call, 0) >= 0);
    }
    Dim const count = queries.dim(2);
    Value const scaledQueries = call.emit(swapAxes(call, queries, 1, 2) * scale(call));
    Values stages{ops::matmul(call, scaledQueries, swapAxes(call, repeatHeads(call, keys, count), 2, 3))};
    double const cap = call.real("softcap", 0);
    stages.push_back(cap > 0 ? call.emit(hyperbolicTangent(stages[0] / cap) * cap) : stages[0]);
    Value const added = spelledOut.mask(call);
    Term const term = added ? Term(added).as(queries.type()) : 0;
    stages.push_back(added ? call.emit(where(equal(term, -INFINITY), term, stages[1] + term)) : stages[1]);
    Value const shares = ops::softmax(call, stages[2], 3);
    Term const isMasked = equal(ops::reduce(call, stages[2], ops::Reduction::kMax, {3}), -INFINITY);
    stages.push_back(added ? call.emit(where(isMasked, 0, shares)) : shares);
    if (stage >= stages.size()) {
        unsupported("attribute 'qk_matmul_output_mode' is not from 0 to 3");
    }
    Value const weights = call.emit(Term(stages[3]).as(values.type()));
    Value const result = ops::matmul(call, weights, repeatHeads(call, values, count));
    return {swapAxes(call, call.emit(Term(result).as(queries.type())), 1, 2), stages[stage]};
}

Value rotate(Call const& call, Value heads, Value cosines, Value sines) {
    int64_t const width = call.integer("rotary_embedding_dim", 0);
    return rotate(call, heads, cosines, sines, call.flag("interleaved"), width != 0 ? width : heads.dim(3));
}

Value rotate(Call const& call, Value heads, Value cosines, Value sines, bool interleaved, Dim width) {
    Dim const pairs = floorDiv(width, 2);
    // A pair gets an axis of its own. In reverse, that is a view of each element's partner, so all is one pass.
    int64_t const axis = interleaved ? -1 : -2;
    auto const forHeads = [&](Value angles) {
        return unsqueeze(call, unsqueeze(call, sliceBetween(call, angles, -1, 0, pairs), {-2}), {axis});
    };
    Shape const shape = joined(part(heads.shape(), 0, 3), interleaved ? Shape{pairs, 2} : Shape{2, pairs});
    Value const own = ops::reshape(call, ops::slice(call, heads, 3, 0, pairs * 2), shape);
    Value const partners = ops::slice(call, own, axis, 1, 2, -1);
    Value const signs = call.constant(Type::kFloat32, interleaved ? Shape{2} : Shape{2, 1}, std::vector<float>{-1, 1});
    Term const across = partners * call.evaluate(ops::cast(call, signs, own.type()));
    Value const turned = call.emit(own * forHeads(cosines) + across * forHeads(sines));
    Values pieces{mergeAxes(call, turned, 3)};
    if (pairs * 2 != heads.dim(3)) {
        pieces.push_back(sliceBetween(call, heads, 3, pairs * 2, INT64_MAX));
    }
    return ops::concat(call, pieces, 3);
}

Rules attentionRules() { return kRules; }

} // namespace kiln::parsers::onnx
