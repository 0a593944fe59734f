// Paged attention for the runs of tokens that prompts make, as flash attention on sm_90a.
//
// A block's 64 rows are one group's heads of kRunTokens tokens. For each run of two or more among those, it streams
// that sequence's keys and values through two buffers in shared memory, four pages at a time. Bound by L2 and by the
// softmax between the products, for which the blocks of a multiprocessor take turns.
#pragma once

constexpr int kQueryWarps = 4;
constexpr int kKeyWarps = 1;
constexpr int kWarpKeys = 64;
constexpr int kHeadColumns = kFeatures;
constexpr int kValueColumns = kFeatures;
constexpr bool kAligned = true;
constexpr bool kHasMask = false;
constexpr bool kZeroesMaskedRows = true;
/// Scores are scaled before the softmax sees them.
constexpr float kScale = 1;

#include "attention_softmax.cuh"
#include "attention_wgmma.cuh"
#include "paged.cuh"

constexpr int kStageBytes = KeyTile::kBytes + ValueTile::kBytes;

struct Block {
    Arguments const& a;
    char* memory;
    Index firstToken;
    Index group;
    WgmmaProducts products;

    /// Of a lane's two rows, among the block's tokens.
    __device__ static int offsetOf(int row) { return placeOf(row) / int(kGroupHeads); }
    __device__ Index headOf(int row) const { return group * int(kGroupHeads) + placeOf(row) % int(kGroupHeads); }
    __device__ static int placeOf(int row) { return threadIdx.x / kWarpSize * 16 + row * 8 + lane() / 4; }

    __device__ void takeQueries() {
#pragma unroll
        for (int item = 0; item < kFeatures / 4; ++item) {
            Index const token = min(firstToken + offsetOf(item % 2), a.tokens() - 1);
            auto const pair =
                convertPack<Element>(a.q().load<2>(token, headOf(item % 2), item / 2 * 8 + lane() % 4 * 2));
            memcpy(&products.queries[item / 4][item % 4], &pair, sizeof pair);
        }
    }

    /// Those that no token sees may hold NaN, which a weight of zero would not hide, so they become zeros.
    __device__ void startLoading(char* stage, int sequence, int start, Stretch keys) const {
#pragma unroll
        for (int place = threadIdx.x / 8, part = 0; part < kWarpKeys / 16; ++part, place += 16) {
            Element const* const page =
                keys.has(start + place) ? keysOf(a, sequence, start / 16 + part, group) : nullptr;
            Element const* const key = (page != nullptr ? page : a.cache().data) + place % 16 * kFeatures;
#pragma unroll
            for (int chunk = threadIdx.x % 8, panel = 0; panel < KeyTile::kPanels; ++panel, chunk += 8) {
                char* const to = KeyTile{stage}.at(place, threadIdx.x % 8) + panel * kWarpKeys * 128;
                copyChunk(to, key + chunk * 8, page != nullptr);
                copyChunk(to + KeyTile::kBytes, key + kValuesOffset + chunk * 8, page != nullptr);
            }
        }
        commitCopies();
    }

    /// `position` is that of the block's first token, had the run begun there.
    __device__ static void hideUnseen(Fragment<kWarpKeys>& scores, int start, int position) {
#pragma unroll
        for (int index = 0; index < kWarpKeys / 2; ++index) {
            if (!keysSeenFrom(position + offsetOf(index / 2 % 2))
                     .has(start + index / 4 * 8 + lane() % 4 * 2 + index % 2)) {
                scores[index / 4][index % 4] = -infinity();
            }
        }
    }

    __device__ void attend(Stretch run) const {
        int const sequence = a.sequences().get(firstToken + run.first);
        int const position = a.positions().get(firstToken + run.first);
        int const lastPosition = position + (run.end - run.first - 1);
        Stretch const keys = checkedKeys(a, sequence, position, lastPosition);
        Stretch const seenByAll{keysSeenFrom(lastPosition).first, position + 1};
        RunningSoftmax softmax;
        startLoading(memory, sequence, keys.first / 16 * 16, keys);
#pragma unroll 1
        for (int start = keys.first / 16 * 16, buffer = 0; start < keys.end; start += kWarpKeys, buffer ^= 1) {
            awaitCopies<0>();
            WgmmaProducts::publishCopies();
            __syncthreads();
            if (start + kWarpKeys < keys.end) {
                startLoading(memory + (buffer ^ 1) * kStageBytes, sequence, start + kWarpKeys, keys);
            }
            char* const stage = memory + buffer * kStageBytes;
            Fragment<kWarpKeys> scores = {};
            products.score<kWarpKeys>(KeyTile{stage}, scores);
#pragma unroll
            for (int index = 0; index < kWarpKeys / 2; ++index) {
                scores[index / 4][index % 4] *= float(kScoreScale);
            }
            if (!seenByAll.has(start) || !seenByAll.has(start + kWarpKeys - 1)) {
                hideUnseen(scores, start, position - run.first);
            }
            softmax.weigh<kWarpKeys>(scores);
            products.accumulate<kWarpKeys>(scores, ValueTile{stage + KeyTile::kBytes}, softmax.sums);
        }
        softmax.finish(false);
#pragma unroll
        for (int item = 0; item < kFeatures / 4; ++item) {
            float const* const pair = softmax.sums[item / 2] + item % 2 * 2;
            if (run.has(offsetOf(item % 2))) {
                a.y().store(Pack<float, 2>{{pair[0], pair[1]}}, firstToken + offsetOf(item % 2), headOf(item % 2),
                            item / 2 * 8 + lane() % 4 * 2);
            }
        }
        awaitCopies<0>();
        __syncthreads();
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, kFeatures <= 128 ? 3 : 1)
    paged_prompt(__grid_constant__ Arguments const a) {
    extern __shared__ __align__(1024) char memory[];
    // Blocks start in order, so the last tokens, which see the most keys, go first.
    Block block{a, memory, Index((gridDim.x - 1 - blockIdx.x) / int(kGroups)) * int(kRunTokens),
                Index(blockIdx.x % int(kGroups))};
    beginKernel();
    auto const linksFrom = [&](int offset) -> UInt64 {
        return __ballot_sync(kWholeWarp,
                             offset + lane() < kRunTokens && continuesRun(a, block.firstToken + offset + lane()));
    };
    // A bit for each token that goes on from the one before it.
    UInt64 links = linksFrom(0) | linksFrom(32) << 32;
    if (links != 0) {
        block.takeQueries();
    }
#pragma unroll 1
    while (links != 0) {
        // Adding the lowest bit carries over its run.
        UInt64 const carried = links + (links & -links);
        block.attend({__ffsll(links) - 2, carried == 0 ? 64 : __ffsll(carried) - 1});
        links &= carried;
    }
}
