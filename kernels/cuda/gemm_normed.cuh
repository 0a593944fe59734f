// A norm and the product after it on sm_90a, with the normalised rows in registers.
//
// A persistent block keeps the weights in shared memory, in chunks of kColumns columns. Each of its warpgroups takes
// tiles of 64 rows by itself, so that one's loads and epilogue overlap another's products. Four lanes load a row, 16
// bytes each in turn, and normalise it as normalize.cuh does. The weights' depth is packed in that order, so the
// results are already the left operands of wgmma. Where tiles are few, a.slices() blocks normalise the same ones, and
// share out the chunks. Bound by memory.
#pragma once

#include "gemm_epilogue.cuh"
#include "tma.cuh"
#include "warpgroup.cuh"

constexpr int kWarps = kThreads / kWarpSize;
constexpr int kWidth = 16 / sizeof(Element);
/// Of a row, in one lane.
constexpr int kPacks = (kDepth + 4 * kWidth - 1) / (4 * kWidth);
static_assert(kSlabs == 1 && kWidth == 8);

/// The operands of the norm's epilogue for one pack. The padding gives four lanes banks of their own.
struct alignas(16) Gains {
    normEpilogueFunction<kWidth> apply;
    char padding[16];
};

struct Shared {
    char weights[kChunks][kSteps][kColumns * kStepBytes];
    Gains gains[4 * kPacks];
    Barrier hasChunk[kChunks];
    Barrier hasGains;
};
static_assert(sizeof(Shared) <= kSharedBytes);

__device__ inline int columnOf(int pack) { return (4 * pack + lane() % 4) * kWidth; }
__device__ inline bool hasPack(int pack) { return 4 * (pack + 1) * kWidth <= kDepth || columnOf(pack) < kDepth; }

/// A lane's quarter of a row. What lies past the last row or column repeats that one, so no load has a condition.
class Line {
public:
    using Values = Pack<float, kWidth>;

    __device__ Line(Arguments const& a, Index row) {
#pragma unroll
        for (int pack = 0; pack < kPacks; ++pack) {
            mSources[pack] =
                a.prologue<kWidth>(min(row, a.rows() - 1), hasPack(pack) ? columnOf(pack) : kDepth - kWidth);
        }
    }

    __device__ void runPrologue() {
#pragma unroll
        for (int pack = 0; pack < kPacks; ++pack) {
            mValues[pack] = widen(mSources[pack]());
        }
    }

    /// The four lanes call it together.
    __device__ void measure() {
        mMean = kCentered ? meanOf([](float value) { return value; }) : 0;
        mFactor = rsqrt(meanOf([&](float value) { return (value - mMean) * (value - mMean); }) + float(kEpsilon));
    }

    /// Where the registers have no room for FP32, each pass widens the sources again.
    __device__ Values operator[](int pack) const { return kHoldsFloats ? mValues[pack] : widen(mSources[pack]()); }

    __device__ Values normalized(int pack) const {
        Values values = (*this)[pack];
#pragma unroll
        for (float& value : values.lanes) {
            value = (value - mMean) * mFactor;
        }
        return values;
    }

private:
    template <typename Term>
    __device__ float meanOf(Term term) const {
        float sums[2] = {};
#pragma unroll
        for (int pack = 0; pack < kPacks; ++pack) {
            Values const values = (*this)[pack];
#pragma unroll
            for (int index = 0; index < kWidth; ++index) {
                sums[index % 2] += hasPack(pack) ? term(values[index]) : 0;
            }
        }
        float sum = sums[0] + sums[1];
        sum += __shfl_xor_sync(kWholeWarp, sum, 1);
        sum += __shfl_xor_sync(kWholeWarp, sum, 2);
        return sum / float(kDepth);
    }

    prologueFunction<kWidth> mSources[kPacks];
    Values mValues[kPacks];
    float mMean;
    float mFactor;
};

struct Block {
    /// A warp's 16 normalised rows, in operands that are 32 bytes deep.
    using Rows = Operand16[2 * kPacks];

    Arguments const& a;
    Shared& shared;
    int slices = a.slices();
    int slice = blockIdx.x % slices;
    int firstChunk = kChunks * slice / slices;
    int endChunk = kChunks * (slice + 1) / slices;

    __device__ void fetchWeights() const {
        auto const* const weights = reinterpret_cast<char const*>(a.weights().data);
#pragma unroll 1
        for (int chunk = firstChunk; chunk < endChunk; ++chunk) {
            shared.hasChunk[chunk].arriveExpecting(sizeof shared.weights[0]);
#pragma unroll
            for (int step = 0; step < kSteps; ++step) {
                copyBytes(shared.weights[chunk][step],
                          weights + (step * kPackedColumns + chunk * kColumns) * kStepBytes, kColumns * kStepBytes,
                          shared.hasChunk[chunk]);
            }
        }
    }

    __device__ void fetchGains() const {
#pragma unroll
        for (int pack = lane(); pack < 4 * kPacks; pack += kWarpSize) {
            shared.gains[pack].apply = a.normEpilogue<kWidth>(0, min(pack * kWidth, int(kDepth - kWidth)));
        }
        shared.hasGains.arrive();
    }

    __device__ bool stores(Index row) const { return slice == 0 && row < a.rows(); }

    __device__ void storeInput(Line const& line, Index row) const {
        if (kGivesInput && stores(row)) {
#pragma unroll
            for (int pack = 0; pack < kPacks; ++pack) {
                if (hasPack(pack)) {
                    a.copy().store(line[pack], row, columnOf(pack));
                }
            }
        }
    }

    __device__ void normalize(Rows& rows, Index firstRow) const {
        Line lines[kLines] = {{a, firstRow}, {a, firstRow + 8}};
#pragma unroll
        for (int line = 0; line < kLines; ++line) {
            lines[line].runPrologue();
            storeInput(lines[line], firstRow + line * 8);
            lines[line].measure();
        }
        shared.hasGains.await(0);
#pragma unroll
        for (int item = 0; item < kPacks * kLines; ++item) {
            int const pack = item / kLines;
            int const line = item % kLines;
            Index const row = firstRow + line * 8;
            auto const normal = a.narrowing()(shared.gains[4 * pack + lane() % 4].apply(lines[line].normalized(pack)));
            if (kGivesNormal && stores(row) && hasPack(pack)) {
                a.normal().store(normal, row, columnOf(pack));
            }
            unsigned words[4];
            memcpy(words, &normal, sizeof words);
#pragma unroll
            for (int word = 0; word < 4; ++word) {
                rows[2 * pack + word / 2][word % 2 * 2 + line] = hasPack(pack) ? words[word] : 0;
            }
        }
    }

    __device__ void multiply(Sums& sums, Rows const& rows, int chunk) const {
        Panel<kStepBytes> const weights(shared.weights[chunk][0]);
        Fragment<kColumns, int> bits;
        shared.hasChunk[chunk].await(0);
        fenceProducts();
#pragma unroll
        for (int depth = 0; depth < kPacks * 64; depth += 32) {
            auto const place = weights.moved(kColumns * kStepBytes, depth / kStepBytes).moved(depth % kStepBytes);
            startProduct(bits, rows[depth / 32], place.descriptor(), depth > 0);
        }
        commitProducts();
        awaitProducts<0>();
        pin(bits);
        memcpy(sums, bits, sizeof bits);
    }

    __device__ void runTile(Index row) const {
        auto const rowOf = [&](int line) { return row + line * 8; };
        Rows rows;
        normalize(rows, row);
#pragma unroll 1
        for (int chunk = firstChunk; chunk < endChunk; ++chunk) {
            Epilogue epilogue(a, rowOf, chunk * kColumns, a.columns());
            Sums sums;
            multiply(sums, rows, chunk);
            epilogue.store(sums);
        }
    }

    __device__ void run() const {
        int const warp = warpNumber();
        if (warp == kWarps - 1) {
            fetchGains();
        } else if (warp == kWarps - 2 && isElected()) {
            fetchWeights();
        }
        awaitInputs();
        Index const blocks = gridDim.x / slices;
#pragma unroll 1
        for (Index tile = blockIdx.x / slices + warp / 4 * blocks; tile < a.rowTiles(); tile += kWarps / 4 * blocks) {
            runTile(tile * 64 + warp % 4 * 16 + lane() / 4);
        }
    }
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) gemm_normed(__grid_constant__ Arguments const a) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    releaseDependents();
    for (int chunk = threadIdx.x; chunk < kChunks; chunk += kThreads) {
        shared.hasChunk[chunk].initialize(1);
    }
    if (threadIdx.x == 0) {
        shared.hasGains.initialize(kWarpSize);
    }
    Barrier::publish();
    __syncthreads();
    Block{a, shared}.run();
}
