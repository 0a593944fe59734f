// Fused attention. Q, K and V are read where they lie, such as in one packed projection.
//
// A task is a block of up to 48 queries of one head. Its worker packs that head's K and V once, multiplies the
// block into scores that stay in the cache, takes their softmax and multiplies them by V. A causal block skips the
// keys after it. The two products bound the speed, or with small heads the exponentials. A single query
// packs nothing, and is bound by memory.
#pragma once

#include <cstdint>

namespace kiln::cpu {

/// In elements. The features of Q and of the output are contiguous.
struct AttentionStrides {
    int64_t batch;
    int64_t position;
    int64_t head;
    /// In the mask, from one key to the next: 0 or 1.
    int64_t feature;
};

struct AttentionShape {
    int64_t batch;
    int64_t queries;
    int64_t keys;
    int64_t heads;
    int64_t groups;
    int64_t keySize;
    int64_t valueSize;
    AttentionStrides q;
    AttentionStrides k;
    AttentionStrides v;
    AttentionStrides mask;
    float scale;
    bool causal;
    bool zeroesNan;
    bool zeroesMaskedRows;
    /// Entries of the mask up to this one take the place of their scores. NaN when none does.
    float replacingMask;
};

struct AttentionTensors {
    float const* q;
    float const* k;
    float const* v;
    /// May be null.
    float const* mask;
    /// Row-major [batch, queries, heads, valueSize].
    float* output;
};

/// In floats.
int64_t attentionScratchSize(AttentionShape const& shape, int threads);

void attend(AttentionShape const& shape, AttentionTensors const& tensors, float* scratch, int threads);

} // namespace kiln::cpu
