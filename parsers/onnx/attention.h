// The parts of attention that ONNX's operators and com.microsoft's share. Heads are [batch, position, head, width].
#pragma once

#include "parsers/common/rules.h"

namespace kiln::parsers::onnx {

/// From [batch, position, heads * width], with `heads` in the attribute so named, or from [batch, head, position,
/// width].
Value toHeads(Call const& call, Value input, char const* headsAttribute);
/// Back to the form that had `rank` axes.
Value fromHeads(Call const& call, Value heads, int64_t rank);
/// Puts `past`, [batch, head, position, width] or null, before `heads`.
Value afterPast(Call const& call, Value past, Value heads);

struct Attending {
    Value queries;
    Value keys;
    Value values;
    /// Both broadcast to [batch, head, query, key]: what is added to the scores, and which of them count at all.
    std::optional<Term> bias;
    std::optional<Term> visible;
    bool isCausal = false;

    void addBias(Term const& term);
    void showOnly(Term const& condition);
    /// How far each key lies before each query, where query i stands at the position i + `offset`.
    Term distances(Call const& call, Term const& offset) const;
    /// Query i sees the keys up to i + `offset`.
    void hideFuture(Call const& call, Dim offset);
    /// Gives each query one more key, whose value is zero and whose score is its head's among `scores`. It comes after
    /// a mask that varies along the keys.
    void addSinks(Call const& call, Value scores);
    /// The attribute 'scale', or else that of the heads' width.
    double scale(Call const& call) const;
    /// A query that sees no key gives zeros. The attribute 'softcap' bounds the scores.
    Value attend(Call const& call) const;
    /// The same, and the scores as they are after `stage` of scaling, capping, masking and softmax.
    std::pair<Value, Value> attendInSteps(Call const& call, size_t stage) const;

private:
    /// Null when there is none.
    Value mask(Call const& call) const;
};

/// Turns pairs among the first `width` elements of each head. `cosines` and `sines` are [batch, position, pair].
Value rotate(Call const& call, Value heads, Value cosines, Value sines, bool interleaved, Dim width);
/// The same, as the attributes 'interleaved' and 'rotary_embedding_dim' say.
Value rotate(Call const& call, Value heads, Value cosines, Value sines);

} // namespace kiln::parsers::onnx
