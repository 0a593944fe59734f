// The ops of text generation. Their tokens are a flat list from any number of sequences, and lengths are data.
//
// A cache is [pages, 2, G, L, D]: each page has the keys and then the values of L tokens, for G heads of D features.
// Slot s is token s % L of page s / L. All indices are int32, and one that is out of range fails the run.
#pragma once

#include <kiln/abi/state.h>
#include <kiln/ops/schema.h>

namespace kiln {
namespace ops {

/// (next, input) -> next; see kStateOp.
struct State {
    KILN_EMPTY_SCHEMA(kStateOp)
};

/// (x [T, H, D], float32 cosines [T, D / 2], sines likewise) -> x, with features i and i + D / 2 of each head
/// turned by angle i of their token.
struct Rotary {
    KILN_EMPTY_SCHEMA("rotary")
};

/// (cache, keys [T, G, D], values likewise, slots [T]) -> the cache with each token's keys and values in its slot.
/// A token with a negative slot is left out. The other slots differ from each other.
struct CacheWrite {
    KILN_EMPTY_SCHEMA("cacheWrite")

    static char const* fault() { return "a slot is past the end of the cache"; }
};

/// (q [T, H, D], cache, pages [S, W], sequences [T], positions [T]) -> [T, H, D]: softmax(scale * q . k) . v.
/// Token t sees the tokens of row sequences[t] of `pages`, up to and including number positions[t]. One with a negative
/// position gives zeros. Head h uses group h / (H / G). What no token sees may hold anything.
struct PagedAttention {
    double scale = 1;
    /// Unless 0, a token sees only so many, itself included.
    int64_t window = 0;
    KILN_SCHEMA("pagedAttention", KILN_FIELD(scale), KILN_FIELD(window))

    static char const* fault() { return "a token's sequence, position or page is out of range"; }
};

/// (logits [S, V], float32 temperatures [S], int32 topK [S], float32 topP [S], int64 seeds [S]) -> int32 [S].
/// At a temperature of 0, the first of the largest logits. Above it, a draw from softmax(logits / temperature) over
/// the tokens that are kept. With topK above 0, a token is dropped if that many have a larger logit. Of the rest, one
/// is dropped if those with a larger logit have at least topP of the rest's probability. NaN counts as minus infinity.
///
/// The draw is the largest (logit - the largest logit) / temperature - log(-log(u)). For token i, u is (n + 0.5) /
/// 2^23, where n is the top 23 bits of output i, counted from 0, of SplitMix64 with the row's seed.
struct Sample {
    KILN_EMPTY_SCHEMA("sample")
};

} // namespace ops
} // namespace kiln
