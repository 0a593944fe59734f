// A block's tile of one channels-last image: kSlice channels, and one of kParts runs of pixels. kAcross threads take
// the slice in packs of kWidth, and kDown such rows of threads take the pixels in turn, kBatch at a time. With kKeeps
// one batch is all, and stays in registers.
//
// A kernel first surveys its tile, then shares what it found among kSharers neighbouring blocks, and then writes the
// tile. The sharers are a cluster; or there are two launches, of which kSurveys and kWrites tell, and the workspace
// lies between them.
#pragma once

#include "tma.cuh"

constexpr int kAcross = kSlice / kWidth;
constexpr bool kIsCluster = kSurveys && kWrites && kSharers > 1;

struct Tile {
    Index image;
    /// The first of the slice, and of this thread's pack.
    Index firstChannel;
    Index channel;
    /// This thread's pixels are kDown apart.
    Index begin;
    Index end;

    __device__ explicit Tile(Arguments const& a) {
        auto const block = UnsignedIndex(blockIdx.x);
        int const row = threadIdx.x / kAcross;
        Index const run = (a.pixels() + Index(kParts) - 1) / Index(kParts);
        Index const first = Index(block % UnsignedIndex(kParts)) * run;
        image = Index(block / UnsignedIndex(kParts * kSlices));
        firstChannel = Index(block / UnsignedIndex(kParts) % UnsignedIndex(kSlices)) * Index(kSlice);
        channel = firstChannel + threadIdx.x % kAcross * Index(kWidth);
        begin = first + row;
        end = row < kDown ? min(first + run, a.pixels()) : 0;
    }

    /// `visit(first)` with the first pixel of each batch.
    template <typename Visit>
    __device__ void forEachBatch(Visit visit) const {
        if constexpr (kKeeps) {
            visit(begin);
        } else {
#pragma unroll 1
            for (Index first = begin; first < end; first += Index(kBatch * kDown)) {
                visit(first);
            }
        }
    }

    /// A pixel that exists, for a load that is made whether or not `slot` is in use. The compiler takes the result of a
    /// load with a condition apart, into a register for each element, and waits for it to do so.
    __device__ Index loadable(Index first, int slot) const {
        return min(first + slot * Index(kDown), max(end, Index(1)) - 1);
    }

    /// `visit(slot, pixel)` for the pixels of a batch.
    template <typename Visit>
    __device__ void forEachPixel(Index first, Visit visit) const {
#pragma unroll
        for (int slot = 0; slot < kBatch; ++slot) {
            if (Index const pixel = first + slot * Index(kDown); pixel < end) {
                visit(slot, pixel);
            }
        }
    }
};

/// The sources of a batch as they were stored. Calling one gives its pack of the image.
struct Batch {
    decltype(static_cast<Arguments*>(nullptr)->source<kWidth>(0, 0, 0)) sources[kBatch];

    __device__ void load(Arguments const& a, Tile const& tile, Index first) {
#pragma unroll
        for (int slot = 0; slot < kBatch; ++slot) {
            sources[slot] = a.source<kWidth>(tile.image, tile.loadable(first, slot), tile.channel);
        }
    }
};

/// a.epilogue(), whose operands are loaded once where they are the same for all pixels. Make it before awaitInputs()
/// if kReadsOnlyConstants, else after.
class TileEpilogue {
public:
    __device__ TileEpilogue(Arguments const& a, Tile const& tile) {
        if constexpr (kWrites && !kEpilogueVaries) {
            mFixed = a.epilogue<kWidth>(tile.image, 0, tile.channel);
        }
    }

    /// `write(pixel, source, epilogue)` for all of this thread's pixels. `batch` is what the survey left.
    template <typename Write>
    __device__ void forEachPixel(Arguments const& a, Tile const& tile, Batch& batch, Write write) const {
        tile.forEachBatch([&](Index first) {
            if constexpr (!kKeeps || !kSurveys) {
                batch.load(a, tile, first);
            }
            // No load can pass a store, so several are issued ahead.
            constexpr int kAhead = 4;
            Epilogue ahead[kAhead];
#pragma unroll
            for (int slot = 0; slot < kBatch; ++slot) {
#pragma unroll
                for (int step = 0; kEpilogueVaries && slot % kAhead == 0 && step < kAhead; ++step) {
                    ahead[step] = a.epilogue<kWidth>(tile.image, tile.loadable(first, slot + step), tile.channel);
                }
                if (Index const pixel = first + slot * Index(kDown); pixel < tile.end) {
                    write(pixel, widen(batch.sources[slot]()), kEpilogueVaries ? ahead[slot % kAhead] : mFixed);
                }
            }
        });
    }

private:
    using Epilogue = decltype(static_cast<Arguments*>(nullptr)->epilogue<kWidth>(0, 0, 0));

    Epilogue mFixed = {};
};

/// A number for each row of threads and each channel of the slice, in shared memory.
struct ByChannel {
    float numbers[kWidth][kThreads + 4];

    __device__ void put(Pack<float, kWidth> const& pack) {
#pragma unroll
        for (int lane = 0; lane < kWidth; ++lane) {
            numbers[lane][threadIdx.x] = pack[lane];
        }
    }
    __device__ float get(int row, int channel) const {
        return numbers[channel % kWidth][row * kAcross + channel / kWidth];
    }
};

/// The block as kCount teams, each within a warp, for kItems items of work each. Spare threads follow the last team,
/// and must also call sum().
template <int kCount, int kItems>
struct Teams {
    static __device__ constexpr int size(int members = 1) {
        return members < kItems && members < kWarpSize && 2 * members * kCount <= kThreads ? size(2 * members)
                                                                                           : members;
    }
    static constexpr int kSize = size();
    static constexpr int kTurns = (kItems + kSize - 1) / kSize;

    static __device__ int number() { return threadIdx.x / kSize; }
    /// For loads that spare threads make too.
    static __device__ int existingNumber() { return min(number(), kCount - 1); }
    static __device__ int itemAt(int turn) { return turn * kSize + threadIdx.x % kSize; }
    static __device__ bool leads() { return number() < kCount && threadIdx.x % kSize == 0; }

    /// `visit(turn, item)` for this member's items.
    template <int kUnrolled = 8, typename Visit>
    static __device__ void forEachItem(Visit visit) {
#pragma unroll kUnrolled
        for (int turn = 0; turn < kTurns; ++turn) {
            if (int const item = itemAt(turn); number() < kCount && item < kItems) {
                visit(turn, item);
            }
        }
    }

    static __device__ float sum(float value) {
#pragma unroll
        for (int distance = 1; distance < kSize; distance *= 2) {
            value += __shfl_xor_sync(kWholeWarp, value, distance);
        }
        return value;
    }
};

/// kCount findings of each sharer, which are made of floats. It lives in shared memory.
template <typename Finding, int kCount>
struct Findings {
    Barrier arrival;
    Finding inbox[kSurveys && kWrites ? kSharers : 1][kCount];

    /// All threads call it first. It touches no tensor.
    __device__ void open() {
        if constexpr (kIsCluster) {
            if (threadIdx.x == 0) {
                arrival.initialize(1);
                arrival.arriveExpecting(sizeof inbox);
                Barrier::publish();
            }
            __syncthreads();
            syncCluster();
        }
    }

    __device__ void put(Arguments const& a, int number, Finding finding) {
        if constexpr (kIsCluster) {
#pragma unroll
            for (int sharer = 0; sharer < kSharers; ++sharer) {
                send(sharer, inbox[clusterRank()][number], finding);
            }
        } else {
            (kWrites ? inbox[0] : inWorkspace(a, blockIdx.x))[number] = finding;
        }
    }

    /// All threads call it between put() and get().
    __device__ void await() {
        if constexpr (kIsCluster) {
            arrival.await(0);
        } else if constexpr (kSurveys) {
            __syncthreads();
        }
    }

    __device__ Finding get(Arguments const& a, int sharer, int number) const {
        return (kSurveys ? inbox[sharer] : inWorkspace(a, blockIdx.x / kSharers * kSharers + sharer))[number];
    }

private:
    __device__ static Finding* inWorkspace(Arguments const& a, Int64 block) {
        return reinterpret_cast<Finding*>(a.findings().data) + block * kCount;
    }

    __device__ void send(int sharer, Finding& to, Finding finding) {
        float numbers[sizeof finding / sizeof(float)];
        memcpy(numbers, &finding, sizeof finding);
#pragma unroll
        for (int index = 0; index < sizeof finding / sizeof(float); ++index) {
            asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                             clusterAddress(&to, sharer) + unsigned(index * sizeof(float))),
                         "f"(numbers[index]), "r"(clusterAddress(&arrival, sharer))
                         : "memory");
        }
    }
};
