// Attention over a paged FP32 cache. A task is one token and one group of heads, whose keys and values it reads from
// memory once. The scores of all its heads lie in scratch memory. Bound by memory for a long sequence.
#pragma once

#include <cstdint>

namespace kiln::cpu {

/// As ops::PagedAttention names them.
struct PagedShape {
    int64_t tokens;
    int64_t heads;
    int64_t groups;
    int64_t features;
    int64_t pageTokens;
    int64_t cachePages;
    int64_t sequences;
    int64_t sequencePages;
    int64_t window;
    float scale;
    /// Of the queries, whose features are adjacent.
    int64_t tokenStride;
    int64_t headStride;

    /// In floats, for each thread.
    int64_t scratchSize() const { return heads / groups * sequencePages * pageTokens; }
};

struct PagedTensors {
    float const* queries;
    float const* cache;
    int32_t const* pages;
    int32_t const* sequences;
    int32_t const* positions;
    float* output;
};

/// False when a sequence, a position or a page was out of range. That token gives zeros.
bool attendToPages(PagedShape const& shape, PagedTensors const& tensors, float* scratch, int threads);

} // namespace kiln::cpu
