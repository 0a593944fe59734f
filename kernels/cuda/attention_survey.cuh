// Reads a mask that all heads share, and lists for attention_pipelined.cuh the tiles of keys that it must visit.
//
// A block takes one tile of queries. Its list is a count, and then for each tile of keys twice its number, plus 1
// unless the mask is all zeros there. A tile that the mask hides whole is left out, provided that every query sees some
// key clearly: else the hidden keys are all that this query has. Bound by the instructions for each element.
#pragma once

/// The lowest number of FP16, at which any lower mask is stored there.
constexpr float kHiding = -65504;
constexpr float kClear = kHiding / 4;
constexpr int kShown = 2;
constexpr int kMixed = 1;

constexpr int kRows = kMaskRows > 1 || kCausal ? kBlockQueries : 1;
/// Threads across the keys. Each takes every kRowGroups-th row.
constexpr int kAcross = 256;
constexpr int kRowGroups = kThreads / kAcross;
constexpr int kThreadRows = (kRows + kRowGroups - 1) / kRowGroups;
static_assert(kThreadRows <= 64);

KILN_KERNEL(attention_survey) {
    __shared__ UInt64 clearRows[kRowGroups];
    beginKernel();
    Index const tiles = a.lists().dims[1];
    Index const batch = blockIdx.x / tiles;
    Index const firstQuery = blockIdx.x % tiles * kBlockQueries;
    Index const keys = kCausal ? min(a.keys(), firstQuery + kBlockQueries) : a.keys();
    int const keyTiles = (keys + kWarpKeys - 1) / kWarpKeys;
    int* const list = a.lists().address({{batch, Index(blockIdx.x % tiles), 0}});
    for (int tile = threadIdx.x; tile < keyTiles; tile += kThreads) {
        list[1 + tile] = 0;
    }
    if (threadIdx.x < kRowGroups) {
        clearRows[threadIdx.x] = 0;
    }
    __syncthreads();

    int const group = threadIdx.x / kAcross;
    UInt64 clear = 0;
    for (Index key = threadIdx.x % kAcross * kSurveyWidth; key < keys; key += kAcross * kSurveyWidth) {
        int found = 0;
#pragma unroll 8
        for (int row = 0; row < kThreadRows; ++row) {
            Index const query = min(firstQuery + row * kRowGroups + group, a.queries() - 1);
            auto const terms = convertPack<float>(a.mask().load<kSurveyWidth>(batch, 0, query, key));
            float highest = terms[0];
            float lowest = terms[0];
#pragma unroll
            for (int index = 1; index < kSurveyWidth; ++index) {
                asm("max.NaN.f32 %0, %0, %1;" : "+f"(highest) : "f"(terms[index]));
                lowest = fminf(lowest, terms[index]);
            }
            found |= (highest <= kHiding ? 0 : kShown) | (highest == 0 && lowest == 0 ? 0 : kMixed);
            clear |= UInt64(highest > kClear && (!kCausal || key + kSurveyWidth <= query + 1)) << row;
        }
        atomicOr(&list[1 + key / kWarpKeys], found);
    }
    clear = __reduce_or_sync(kWholeWarp, unsigned(clear)) | UInt64(__reduce_or_sync(kWholeWarp, unsigned(clear >> 32)))
                                                                << 32;
    if (threadIdx.x % kWarpSize == 0) {
        atomicOr(&clearRows[group], clear);
    }
    __syncthreads();

    if (threadIdx.x < kWarpSize) {
        bool const skips = __all_sync(kWholeWarp, __popcll(clearRows[threadIdx.x % kRowGroups]) == kThreadRows);
        int count = 0;
        for (int first = 0; first < keyTiles; first += kWarpSize) {
            int const tile = first + threadIdx.x;
            int const found = tile < keyTiles ? __ldcg(&list[1 + tile]) : 0;
            bool const isVisited = tile < keyTiles && (!skips || (found & kShown) != 0);
            unsigned const visited = __ballot_sync(kWholeWarp, isVisited);
            if (isVisited) {
                list[1 + count + __popc(visited & ((1U << threadIdx.x) - 1))] = 2 * tile + (found & kMixed);
            }
            count += __popc(visited);
        }
        if (threadIdx.x == 0) {
            list[0] = count;
        }
    }
}
