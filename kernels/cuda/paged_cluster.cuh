// Paged attention for tokens that stand alone, as in decoding, in one launch on sm_90.
//
// A cluster takes one group of heads of a token, and its warps take the pages in turn. Their results are added in
// shared memory, first within each block. Bound by latency for few sequences, and by memory for many. With
// a.skipsRuns(), the runs of tokens are left to paged_prompt.cuh.
#pragma once

#include "paged_page.cuh"
#include "tma.cuh"

constexpr int kMostShares = 8;
constexpr int kLaneRows = kGroupHeads > 8 ? 2 : 1;
/// Four features of one head are an item.
constexpr int kHeadItems = kFeatures / 4;
constexpr int kItems = kGroupHeads * kHeadItems;

/// What some of the pages give for an item.
struct alignas(16) Share {
    Pack<float, 4> mixed;
    float greatest;
    float total;
};

/// Likewise for a head.
struct alignas(16) HeadShare {
    float mixed[kFeatures];
    float greatest;
    float total;
};

struct Shared {
    alignas(16) Barrier received;
    /// The blocks of a cluster own the items in turn, and get a share of those from each.
    Share inbox[kItems];
    /// As many as the block has warps.
    HeadShare ofWarps[kMostShares][kGroupHeads];
};

template <typename ShareAt>
__device__ Share addShares(int count, ShareAt shareAt) {
    Share parts[kMostShares];
    Share whole{{}, -infinity(), 0};
#pragma unroll
    for (int index = 0; index < kMostShares; ++index) {
        parts[index] = index < count ? shareAt(index) : Share{{}, -infinity(), 0};
        whole.greatest = fmaxf(whole.greatest, parts[index].greatest);
    }
#pragma unroll
    for (Share const& part : parts) {
        float const factor = quickExp2(part.greatest - shiftFor(whole.greatest));
        whole.total = fmaf(factor, part.total, whole.total);
#pragma unroll
        for (int index = 0; index < 4; ++index) {
            whole.mixed[index] = fmaf(factor, part.mixed[index], whole.mixed[index]);
        }
    }
    return whole;
}

/// What a warp has seen of its token before the previous kernel ended.
struct Guess {
    int sequence = 0;
    int position = 0;
    /// In the first lanes, an entry of the page table and what it held.
    int const* entry = nullptr;
    int entered = 0;
    /// The warp's first, or null for no guess.
    Element const* page = nullptr;
};

struct Cluster {
    Arguments const& a;
    Shared& shared;
    int ranks = clusterSize();
    int rank = clusterRank();
    int warps = blockDim.x / kWarpSize;
    int warp = warpNumber();
    Index group = blockIdx.x / ranks % int(kGroups);

    __device__ int firstPage(Stretch keys) const { return keys.first / 16 + warp * ranks + rank; }

    /// Also brings the warp's first pages to L2. The previous kernel may still write the indices, so they are read past
    /// L1, and trusted no further than to be checked.
    __device__ Guess guessFor(Index token) const {
        constexpr int kEarlyPages = 3;
        auto const peek = [](int const* index) { return *static_cast<int const volatile*>(index); };
        Guess guess{peek(a.sequences().address(token)), max(peek(a.positions().address(token)), 0)};
        int const number = firstPage(keysSeenFrom(guess.position)) + lane() * warps * ranks;
        if (lane() < kEarlyPages && isWithin(guess.sequence, a.sequenceCount()) &&
            isWithin(guess.position / 16, a.sequencePages()) && number <= guess.position / 16) {
            guess.entry = a.pages().address(guess.sequence, number);
            guess.entered = peek(guess.entry);
            if (isWithin(guess.entered, a.cachePages())) {
                guess.page = a.cache().address(guess.entered, 0, group, 0, 0);
            }
        }
        if (guess.page != nullptr && ranks > 1) {
            prefetchToL2(guess.page, 16 * kFeatures * sizeof(Element));
            prefetchToL2(guess.page + kValuesOffset, 16 * kFeatures * sizeof(Element));
        }
        guess.page = shuffleFrom(guess.page, 0);
        return guess;
    }

    /// With a right guess, all that the first page needs takes one trip to L2 instead of three.
    __device__ void attendAsWarp(Index token, Guess guess) const {
        Page page;
        if (guess.page != nullptr) {
            page.load(guess.page);
        }
        int const sequence = a.sequences().get(token);
        int const position = a.positions().get(token);
        int const entered = guess.entry != nullptr ? *guess.entry : 0;
        auto const headOf = [](int row) { return row * 8 + lane() / 4; };
        Rows<kLaneRows> rows;
#pragma unroll
        for (int row = 0; row < kLaneRows; ++row) {
            rows.takeQuery(row, a, token, group * int(kGroupHeads) + min(headOf(row), int(kGroupHeads) - 1));
        }
        rows.seen[0] = rows.seen[kLaneRows - 1] = keysSeenFrom(position);
        Stretch const keys = checkedKeys(a, sequence, position, position);
        auto const pageAt = [&](int number) {
            return number < (keys.end + 15) / 16 ? keysOf(a, sequence, number, group) : nullptr;
        };
        Element const* next = guess.page;
        if (!__all_sync(kWholeWarp, next != nullptr && sequence == guess.sequence && position == guess.position &&
                                        entered == guess.entered)) {
            next = pageAt(firstPage(keys));
            if (next != nullptr) {
                page.load(next);
            }
        }
#pragma unroll 1
        for (int number = firstPage(keys); next != nullptr; number += warps * ranks) {
            next = pageAt(number + warps * ranks);
            rows.attend(page, number * 16, keys, next);
        }
#pragma unroll
        for (int row = 0; row < kLaneRows; ++row) {
            float const total = rows.totalOf(row);
            if (headOf(row) < kGroupHeads) {
                HeadShare& share = shared.ofWarps[warp][headOf(row)];
                rows.giveMixed(row, [&](int feature, auto const& sums) { storePack(share.mixed + feature, sums); });
                if (lane() % 4 == 0) {
                    share.greatest = rows.greatest[row];
                    share.total = total;
                }
            }
        }
    }

    __device__ void store(Share whole, Index token, int item) const {
#pragma unroll
        for (float& mixed : whole.mixed.lanes) {
            mixed = whole.total == 0 ? 0 : __fdividef(mixed, whole.total);
        }
        a.y().store(whole.mixed, token, group * int(kGroupHeads) + item / kHeadItems, item % kHeadItems * 4);
    }

    __device__ void send(Share const& share, int item) const {
        uint4 words[2];
        memcpy(words, &share, sizeof share);
        int const owner = item & (ranks - 1);
        auto* const to = reinterpret_cast<uint4*>(&shared.inbox[item - owner + rank]);
        sendToBlock(owner, to, words[0], shared.received);
        sendToBlock(owner, to + 1, {words[1].x, words[1].y, 0, 0}, shared.received);
    }

    /// A cluster of several blocks has only one token.
    __device__ void attend(Index token, Guess guess) const {
        attendAsWarp(token, guess);
        __syncthreads();
        for (int item = threadIdx.x; item < kItems; item += blockDim.x) {
            Share const ofBlock = addShares(warps, [&](int index) {
                HeadShare const& head = shared.ofWarps[index][item / kHeadItems];
                return Share{loadPack<4>(head.mixed + item % kHeadItems * 4), head.greatest, head.total};
            });
            ranks == 1 ? store(ofBlock, token, item) : send(ofBlock, item);
        }
        if (ranks == 1) {
            return __syncthreads();
        }
        shared.received.await(0);
        for (int first = threadIdx.x * ranks; first < kItems; first += blockDim.x * ranks) {
            store(addShares(ranks, [&](int index) { return shared.inbox[first + index]; }), token, first + rank);
        }
    }

    __device__ void openInbox() const {
        if (threadIdx.x == 0) {
            shared.received.initialize(1);
            Barrier::publish();
            shared.received.arriveExpecting(sizeof shared.inbox);
        }
        __syncthreads();
        syncCluster();
    }
};

KILN_KERNEL(paged_cluster) {
    extern __shared__ __align__(16) char memory[];
    Cluster const cluster{a, *reinterpret_cast<Shared*>(memory)};
    // A cluster looks at up to 32 tokens, so that a long prompt does not launch blocks that have nothing to do.
    Index const first = blockIdx.x / cluster.ranks / int(kGroups);
    Index const stride = gridDim.x / cluster.ranks / int(kGroups);
    releaseDependents();
    Guess guess = a.skipsRuns() ? Guess() : cluster.guessFor(first);
    if (cluster.ranks > 1) {
        cluster.openInbox();
    }
    awaitInputs();
    Index const own = first + lane() * stride;
    bool const isDue = own < a.tokens() && !(a.skipsRuns() && (continuesRun(a, own) || continuesRun(a, own + 1)));
#pragma unroll 1
    for (unsigned due = __ballot_sync(kWholeWarp, isDue); due != 0; due &= due - 1, guess = {}) {
        cluster.attend(first + (__ffs(due) - 1) * stride, guess);
    }
}
