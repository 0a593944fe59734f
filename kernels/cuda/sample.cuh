// A cluster of kRanks blocks draws one row's token, in passes over its logits, which stay in L2. Greedy takes one pass.
// Top-k bisects the logits' bits. Top-p needs no threshold: while the winner is not kept, the draw is repeated among
// the larger logits.
#pragma once

#include "block.cuh"
#include "tma.cuh"

struct ScoredToken {
    float score;
    int token;
};

/// Ordered as the numbers are.
__device__ inline unsigned rankOf(float logit) {
    unsigned const bits = __float_as_uint(logit == 0 ? 0.0F : logit);
    return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

/// As ops::Sample defines it.
__device__ inline float gumbelNoise(UInt64 seed, int token) {
    UInt64 bits = seed + (token + 1ULL) * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return -logf(-logf((float(unsigned((bits ^ bits >> 31) >> 41)) + 0.5F) * 0x1p-23F));
}

__device__ inline float logitOf(Arguments const& a, int token) {
    return fmaxf(a.logits().get(Index(blockIdx.x / int(kRanks)), token), -infinity());
}

/// Combines term(logit, token) over the row.
template <typename T, typename Term, typename Combine>
__device__ T overRow(Arguments const& a, T own, Term term, Combine combine) {
#pragma unroll 16
    for (int token = blockIdx.x % int(kRanks) * kThreads + threadIdx.x; token < kVocabulary;
         token += kRanks * kThreads) {
        own = combine(own, term(logitOf(a, token), token));
    }
    T total = blockScan(own, combine).total;
    if constexpr (kRanks > 1) {
        __shared__ T ofBlock;
        if (threadIdx.x == 0) {
            ofBlock = total;
        }
        shareWithCluster();
        total = *inBlock(0, &ofBlock);
#pragma unroll
        for (int rank = 1; rank < kRanks; ++rank) {
            total = combine(total, *inBlock(rank, &ofBlock));
        }
        shareWithCluster();
    }
    return total;
}

template <typename Term>
__device__ auto sumOverRow(Arguments const& a, Term term) {
    using T = decltype(term(0.0F));
    return overRow(a, T(), [&](float logit, int) { return term(logit); }, [](T left, T right) { return left + right; });
}

template <typename Score>
__device__ ScoredToken bestOfRow(Arguments const& a, Score score) {
    return overRow(
        a, ScoredToken{-infinity(), int(kVocabulary)},
        [&](float logit, int token) { return ScoredToken{score(logit, token), token}; },
        [](ScoredToken left, ScoredToken right) {
            return right.score > left.score || (right.score == left.score && right.token < left.token) ? right : left;
        });
}

/// A rank that the `count` largest logits reach, and their ties, but no other.
__device__ inline unsigned leastRankOfTop(Arguments const& a, int count) {
    unsigned least = 0;
    for (int bit = 31, reached = kVocabulary; bit >= 0 && reached > count; --bit) {
        unsigned const tried = least | 1U << bit;
        if (int const found = sumOverRow(a, [&](float logit) { return int(rankOf(logit) >= tried); }); found >= count) {
            least = tried;
            reached = found;
        }
    }
    return least;
}

KILN_KERNEL(sample) {
    beginKernel();
    Index const row = blockIdx.x / int(kRanks);
    float const temperature = a.temperatures().get(row);
    ScoredToken winner = bestOfRow(a, [](float logit, int) { return logit; });
    if (float const largest = winner.score; temperature > 0 && fabsf(largest) != infinity()) {
        int const topK = a.topK().get(row);
        float const topP = a.topP().get(row);
        UInt64 const seed = a.seeds().get(row);
        auto const massFrom = [&](unsigned rank) {
            return sumOverRow(
                a, [&](float logit) { return rankOf(logit) >= rank ? expf((logit - largest) / temperature) : 0.0F; });
        };
        unsigned least = topK > 0 ? leastRankOfTop(a, topK) : 0;
        float const limit = topP < 1 ? topP * massFrom(least) : 0;
        do {
            winner = bestOfRow(a, [&](float logit, int token) {
                return rankOf(logit) >= least ? (logit - largest) / temperature + gumbelNoise(seed, token)
                                              : -infinity();
            });
            least = rankOf(logitOf(a, winner.token)) + 1;
        } while (topP < 1 && least <= rankOf(largest) && massFrom(least) >= limit);
    }
    if (threadIdx.x == 0 && blockIdx.x % int(kRanks) == 0) {
        a.y().set(winner.token, row);
    }
}
