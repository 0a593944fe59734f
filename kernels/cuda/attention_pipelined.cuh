// Flash attention for long sequences on sm_90a, in which the softmax and the products overlap.
//
// A persistent block takes jobs of 16 * kQueryWarps queries of one head. One thread has the TMA fill a ring of
// keys and a ring of values, kWarpKeys at a time. Each warpgroup starts the scores of one step and the weighted values
// of the step before, and computes the new weights while those run. The groups take turns at starting their products,
// so that their exponentials do not fall together either. Heads of up to 64 are bound by the exponentials, and larger
// ones by the tensor cores.
//
// In FP8 the weights are rounded to that too, and the values come as attention_float8.cuh has laid them out.
#pragma once

#include "attention_rows.cuh"
#include "tma.cuh"
#include "warpgroup.cuh"

constexpr int kGroups = kQueryWarps / 4;

/// Of a stage. One product takes 32 bytes of each row of them.
using Weights = Operand16[kWarpKeys * sizeof(Element) / 32];

struct StageValues {
    static constexpr int kPanels = ValueTile::kPanels;
    static constexpr int kPanelBytes = kIsFloat8 ? kPanelKeys * kValueColumns : ValueTile::kPanelBytes;
    static constexpr int kBytes = kIsFloat8 ? kWarpKeys * kValueColumns : ValueTile::kBytes;

    __device__ static UInt64 descriptor(char const* stage, int product) {
        if constexpr (kIsFloat8) {
            int const key = product * 32;
            return Panel<kPanelKeys>(stage).moved(key / kPanelKeys * kPanelBytes + key % kPanelKeys).descriptor();
        } else {
            return Panel<128>(stage, kPanelBytes).moved(product * 16 * 128).descriptor();
        }
    }
};

/// Position n of a ring lies in its stage n % kLength.
template <typename Content, int kLength>
struct Ring {
    char stages[kLength][Content::kBytes];

    struct Barriers {
        Barrier filled[kLength];
        Barrier emptied[kLength];

        __device__ void initialize() {
            for (int stage = 0; stage < kLength; ++stage) {
                filled[stage].initialize(1);
                emptied[stage].initialize(kQueryWarps);
            }
        }
        __device__ void await(unsigned position) { filled[position % kLength].await(position / kLength); }
        __device__ void release(unsigned position) {
            if (lane() == 0) {
                emptied[position % kLength].arrive();
            }
        }
    };

    __device__ char* at(unsigned position) { return stages[position % kLength]; }

    /// Waits until the stage is free, and gives the barrier for its copies.
    __device__ static Barrier& claim(Barriers& barriers, unsigned position) {
        Barrier& filled = barriers.filled[position % kLength];
        barriers.emptied[position % kLength].await(position / kLength - 1);
        filled.arriveExpecting(Content::kBytes);
        return filled;
    }

    __device__ void load(Barriers& barriers, unsigned position, TensorMap const& map, int batch, int head, int token) {
        Barrier& filled = claim(barriers, position);
#pragma unroll
        for (int panel = 0; panel < Content::kPanels; ++panel) {
            copyTokens(at(position) + panel * Content::kPanelBytes, map, batch, head, token, panel * 8 * kChunk,
                       filled);
        }
    }
};

struct Shared {
    Ring<QueryTile, kQueryStages> queries;
    Ring<KeyTile, kStages> keys;
    Ring<StageValues, kStages> values;
    char outputs[kStagesOutput ? OutputTile::kBytes : 8];
    decltype(queries)::Barriers queryBarriers;
    decltype(keys)::Barriers keyBarriers;
    decltype(values)::Barriers valueBarriers;
    float4 settled[kIsFloat8 ? kValueColumns / 8 : 1][kIsFloat8 ? kQueryWarps * kWarpSize : 1];
};
static_assert(sizeof(Shared) <= kSharedBytes);

struct Job {
    Index batch;
    Index head;
    Index firstQuery;
    int steps;
    /// As attention_survey.cuh leaves it.
    int const* list;

    /// False when the block has no job in this round.
    __device__ bool find(Arguments const& a, int round) {
        constexpr bool kIsUneven = kCausal || kIsSurveyed;
        Index const tiles = (a.queries() + kBlockQueries - 1) / kBlockQueries;
        Index const planes = a.batches() * a.heads();
        // Uneven jobs are dealt back and forth, the longest first. A section's planes are few enough to share their
        // keys through L2.
        Index const number =
            Index(round) * gridDim.x + (kIsUneven && round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
        if (number >= tiles * planes) {
            return false;
        }
        Index const section = kIsUneven ? kSectionPlanes : 1;
        Index const firstPlane = number / (section * tiles) * section;
        Index const width = min(section, planes - firstPlane);
        Index const within = number - firstPlane * tiles;
        Index const plane = firstPlane + within % width;
        Index const tile = tiles - 1 - within / width;
        batch = plane / a.heads();
        head = plane % a.heads();
        firstQuery = tile * kBlockQueries;
        if constexpr (kIsSurveyed) {
            list = a.lists().address({{batch, tile, 0}});
            steps = list[0];
        } else {
            steps = ((kCausal ? min(a.keys(), firstQuery + kBlockQueries) : a.keys()) + kWarpKeys - 1) / kWarpKeys;
        }
        return true;
    }

    /// Twice the number of a step's tile of keys, plus 1 if the mask counts there.
    __device__ int entry(int step) const { return kIsSurveyed ? list[1 + step] : 2 * step + kHasMask; }
};

__device__ inline void produce(Arguments const& a, Shared& shared, TensorMap const& queries, TensorMap const& keys,
                               TensorMap const& values) {
    unsigned jobs = 0;
    unsigned position = 0;
    Job job;
#pragma unroll 1
    for (int round = 0; job.find(a, round); ++round) {
        int const group = job.head / a.headsPerGroup();
#pragma unroll 1
        for (int step = 0; step < job.steps; ++step, ++position) {
            int const firstKey = job.entry(step) / 2 * kWarpKeys;
            shared.keys.load(shared.keyBarriers, position, keys, job.batch, group, firstKey);
            if (step == 0) {
                shared.queries.load(shared.queryBarriers, jobs++, queries, job.batch, job.head, job.firstQuery);
            }
            if constexpr (kIsFloat8) {
                copyBytes(shared.values.at(position),
                          a.packedValues().address({{job.batch, group, firstKey / kPanelKeys, 0}}), StageValues::kBytes,
                          shared.values.claim(shared.valueBarriers, position));
            } else {
                shared.values.load(shared.valueBarriers, position, values, job.batch, group, firstKey);
            }
        }
    }
}

/// Tensor cores cut each FP8 product off at 2^-13 of the sum so far, which would lose 3% over 4,096 keys. So after
/// every kSteps steps, a thread moves its sums into shared memory and starts again from zero.
struct SettledSums {
    static constexpr int kSteps = 1024 / kWarpKeys;

    Shared& shared;
    /// Of each row, since the last move.
    float decay[2] = {1, 1};

    __device__ float4 total(Fragment<kValueColumns> const& sums, int eight, bool hasEarlier) const {
        float4 const earlier = hasEarlier ? shared.settled[eight][threadIdx.x] : float4{};
        return {sums[eight][0] + earlier.x * decay[0], sums[eight][1] + earlier.y * decay[0],
                sums[eight][2] + earlier.z * decay[1], sums[eight][3] + earlier.w * decay[1]};
    }

    __device__ void addTo(Fragment<kValueColumns>& sums) const {
#pragma unroll
        for (int eight = 0; eight < kValueColumns / 8; ++eight) {
            float4 const whole = total(sums, eight, true);
            memcpy(sums[eight], &whole, sizeof whole);
        }
    }

    /// For each step after the first, once `sums` have had its decay.
    __device__ void follow(int step, Pack<float, 2> latest, Fragment<kValueColumns>& sums) {
        decay[0] *= latest[0];
        decay[1] *= latest[1];
        if (step % kSteps != 0) {
            return;
        }
#pragma unroll
        for (int eight = 0; eight < kValueColumns / 8; ++eight) {
            shared.settled[eight][threadIdx.x] = total(sums, eight, step > kSteps);
        }
        memset(sums, 0, sizeof sums);
        decay[0] = decay[1] = 1;
    }
};

struct Consumer {
    Arguments const& a;
    Shared& shared;
    int warp;
    unsigned jobs = 0;
    unsigned position = 0;

    __device__ void awaitTurn() const { asm volatile("bar.sync %0, 256;" ::"r"(1 + warp / 4) : "memory"); }

    __device__ void passTurn() const {
        asm volatile("bar.arrive %0, 256;" ::"r"(1 + (warp / 4 + 1) % kGroups) : "memory");
    }

    __device__ void startScores(Fragment<kWarpKeys>& scores) const {
        Panel<128> const queries(shared.queries.at(jobs) + warp / 4 * 64 * 128);
        Panel<128> const keys(shared.keys.at(position));
        fenceProducts();
#pragma unroll
        for (int step = 0; step < kHeadColumns / (2 * kChunk); ++step) {
            startScoring(scores, queries.moved(step / 4 * QueryTile::kPanelBytes + step % 4 * 32).descriptor(),
                         keys.moved(step / 4 * KeyTile::kPanelBytes + step % 4 * 32).descriptor(), step > 0);
        }
        commitProducts();
    }

    /// Of the step before `position`.
    __device__ void startValues(Weights const& weights, Fragment<kValueColumns>& sums) const {
        char const* const values = shared.values.at(position - 1);
        shared.valueBarriers.await(position - 1);
        fenceProducts();
#pragma unroll
        for (int step = 0; step < kWarpKeys / (2 * kChunk); ++step) {
            startWeighting(sums, weights[step], StageValues::descriptor(values, step), true);
        }
        commitProducts();
    }

    /// Once a step's scores are there: gives up its keys, turns the scores into weights, and awaits the next keys.
    __device__ Pack<float, 2> weigh(QueryRows& rows, Fragment<kWarpKeys>& scores, int entry, bool isLast) {
        pin(scores);
        shared.keyBarriers.release(position);
        if (isLast) {
            shared.queryBarriers.release(jobs++);
        }
        Index const firstKey = Index(entry / 2) * kWarpKeys;
        bool const isMasked = kHasMask && entry % 2 != 0;
        if (isMasked) {
#pragma unroll
            for (int key = 0; key < kWarpKeys; key += 16) {
                MaskPart<16> mask;
                mask.load(rows, firstKey + key);
                mask.apply<16>(scores + key / 8);
            }
        }
        rows.hideUnseen<kWarpKeys>(scores, firstKey);
        Pack<float, 2> const decay = rows.softmax.weighLazily<kWarpKeys>(scores, isMasked ? 1 : kScale);
        pin(scores);
        // Waiting here also keeps the compiler from moving the wait for the values ahead of the exponentials.
        if (!isLast) {
            shared.keyBarriers.await(position + 1);
        }
        return decay;
    }

    __device__ void attend(Job const& job, QueryRows& rows) {
        Fragment<kWarpKeys> scores;
        Weights weights;
        [[maybe_unused]] SettledSums settled{shared};
        int entry = job.entry(0);
        shared.queryBarriers.await(jobs);
        shared.keyBarriers.await(position);
        awaitTurn();
        startScores(scores);
        passTurn();
        awaitProducts<0>();
        weigh(rows, scores, entry, job.steps == 1);
        ++position;
#pragma unroll 1
        for (int step = 1; step < job.steps; ++step, ++position) {
            entry = job.entry(step);
            narrow<kWarpKeys>(scores, weights);
            pin(weights);
            pin(rows.softmax.sums);
            awaitTurn();
            startScores(scores);
            startValues(weights, rows.softmax.sums);
            passTurn();
            awaitProducts<1>();
            Pack<float, 2> const decay = weigh(rows, scores, entry, step + 1 == job.steps);
            awaitProducts<0>();
            pin(rows.softmax.sums);
            shared.valueBarriers.release(position - 1);
            if (__any_sync(kWholeWarp, decay[0] != 1 || decay[1] != 1)) {
                rows.softmax.decaySums(0, decay[0]);
                rows.softmax.decaySums(1, decay[1]);
            }
            if constexpr (kIsFloat8) {
                settled.follow(step, decay, rows.softmax.sums);
            }
        }
        narrow<kWarpKeys>(scores, weights);
        pin(weights);
        pin(rows.softmax.sums);
        startValues(weights, rows.softmax.sums);
        awaitProducts<0>();
        pin(rows.softmax.sums);
        shared.valueBarriers.release(position - 1);
        if (kIsFloat8 && job.steps > SettledSums::kSteps) {
            settled.addTo(rows.softmax.sums);
        }
    }

    __device__ void run() {
        if (warp / 4 == kGroups - 1) {
            passTurn();
        }
        Job job;
#pragma unroll 1
        for (int round = 0; job.find(a, round); ++round) {
            QueryRows rows{a, job.batch, job.head, job.firstQuery + warp * 16};
            if (job.steps > 0) {
                attend(job, rows);
            }
            rows.softmax.finish(kZeroesNan || a.keys() == 0);
            if constexpr (kStagesOutput) {
                rows.store<decltype(a.y())::Stored>(OutputTile{shared.outputs}.from(warp * 16));
            } else {
                rows.storeFromRegisters();
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    attention_pipelined(__grid_constant__ Arguments const a, __grid_constant__ TensorMap const queries,
                        __grid_constant__ TensorMap const keys, __grid_constant__ TensorMap const values) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    releaseDependents();
    if (threadIdx.x == 0) {
        shared.queryBarriers.initialize();
        shared.keyBarriers.initialize();
        shared.valueBarriers.initialize();
        Barrier::publish();
    }
    __syncthreads();
    awaitInputs();
    if (int const warp = warpNumber(); warp >= kQueryWarps) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(int(kProducerRegisters)));
        if (warp == kQueryWarps && isElected()) {
            produce(a, shared, queries, keys, values);
        }
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(int(kConsumerRegisters)));
        Consumer{a, shared, warp}.run();
    }
}
