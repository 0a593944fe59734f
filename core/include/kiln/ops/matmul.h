#pragma once

#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (a [..., M, K], b [..., K, N], epilogue operands...) -> [..., M, N]. Both have one type and at least
/// two axes; the leading ones broadcast. A transposed operand is a view.
struct MatMul {
    Program epilogue;
    KILN_SCHEMA("matmul", KILN_FIELD(epilogue))
};

/// So low that any ordinary score vanishes in the sum with it.
constexpr float kReplacingMask = -1e20F;

/// (q [B, Q, H, D], k [B, K, G, D], v [B, K, G, E], optional mask) -> [B, Q, H, E]:
/// softmax(scale * q . k + mask) . v for each head. Head h uses group h / (H / G).
/// The mask is floating, has four axes and broadcasts to [B, H, Q, K].
struct Attention {
    double scale = 1;
    /// Query i sees the keys up to i.
    bool causal = false;
    /// Probabilities that are NaN, as in a row masked with minus infinity, count as zero.
    bool zeroesNan = false;
    /// It has no operands.
    Program epilogue;
    /// A row whose scores are all minus infinity gives zeros. NaN from any other cause stays.
    bool zeroesMaskedRows = false;
    /// An entry of the mask up to kReplacingMask takes the place of its score, which may then be NaN or infinite.
    bool maskReplaces = false;
    KILN_SCHEMA("attention", KILN_FIELD(scale), KILN_FIELD(causal), KILN_FIELD(zeroesNan), KILN_FIELD(epilogue),
                KILN_FIELD(zeroesMaskedRows), KILN_FIELD(maskReplaces))
};

inline Value matmul(Graph const& graph, Value left, Value right) { return graph.add(MatMul(), {left, right}); }

} // namespace ops
} // namespace kiln
