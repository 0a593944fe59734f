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
    /// Added to the scores, [batch, head, query, key]. Null when there is none.
    Value bias;

    void addBias(Call const& call, Term const& term);
    /// Query i sees the keys up to i + `offset`.
    void hideFuture(Call const& call, Dim offset);
    /// The attribute 'scale', or else that of the heads' width.
    double scale(Call const& call) const;
    Value attend(Call const& call) const;

    bool isCausal = false;
};

/// Turns pairs among the first elements of each head. `cosines` and `sines` are [batch, position, pair].
Value rotate(Call const& call, Value heads, Value cosines, Value sines);

} // namespace kiln::parsers::onnx
