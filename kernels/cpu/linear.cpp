#include "kernels/cpu/linear.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/block_sums.h"
#include "kernels/cpu/result_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMaxSliceBlocks = 12;
constexpr int64_t kPrefetchFloats = 2560;

void storeColumns(Floats (&sums)[1][2], Destination const& to, int64_t columns) {
    if (columns >= kWidth) {
        return storeTile(Wide(), sums, to, 0, 0);
    }
    storeRagged<1, kWidth>(to, 1, columns,
                           [&](Destination const& whole) HWY_ATTR { storeTile(Wide(), sums, whole, 0, 0); });
}

/// The zeros are taken off each block's sum, so that the sums of a deep row do not grow far beyond the result.
template <Coding kCoding>
HWY_NOINLINE void multiplyToken(LinearWeights const& weights, float const* panel, float const* input,
                                InputBlock const* prepared, Destination const& to, int64_t columns) {
    using Coded = Block<kCoding>;
    Wide const tag;
    WeightRows const rows = weights.rows;
    int64_t const zerosWord = rows.zerosOffset() / 4;
    int64_t const panelFloats = weights.words() * kWidth;
    int64_t const blocks = rows.depth / kBlock;
    int64_t const groupBlocks = rows.group / kBlock;
    Floats totals[1][2] = {{hn::Zero(tag), hn::Zero(tag)}};
    // The fetching runs ahead a little faster than the codes are read, as it also passes their scales and zeros.
    float const* upcoming = panel + kPrefetchFloats;
    int64_t const prefetchStep = panelFloats / blocks;
    for (int64_t block = 0, group = 0, left = groupBlocks; block < blocks; ++block, input += kBlock) {
        float const* const codes = panel + block * Coded::kFloats;
        for (int64_t index = 0; index < prefetchStep; index += kLineFloats) {
            __builtin_prefetch(upcoming + index);
        }
        upcoming += prefetchStep;
        Floats sums[2];
        sumBlock<kCoding>(codes, input, prepared[block], sums);
        KILN_UNROLL for (int vector = 0; vector < 2; ++vector) {
            float const* const lanes = panel + vector * kLanes;
            Floats sum = sums[vector];
            if constexpr (Coded::kHasZeros) {
                sum = hn::NegMulAdd(zerosOf(zerosWord, lanes, group), hn::Set(tag, prepared[block].sum), sum);
            }
            Floats& total = totals[0][vector];
            total = Coded::kHasScales ? hn::MulAdd(sum, scalesOf(rows, lanes, group), total) : sum + total;
        }
        if (--left == 0) {
            left = groupBlocks;
            ++group;
        }
    }
    storeColumns(totals, to, columns);
}

/// Fills a panel of floats from some blocks of a coded one.
template <Coding kCoding>
HWY_NOINLINE void widenSlice(LinearWeights const& weights, float const* panel, Range blocks, float* to) {
    using Coded = Block<kCoding>;
    Wide const tag;
    WeightRows const rows = weights.rows;
    int64_t const zerosWord = rows.zerosOffset() / 4;
    int64_t const panelFloats = weights.words() * kWidth;
    for (int64_t block = blocks.first; block < blocks.last; ++block, to += kBlock * kWidth) {
        for (int64_t index = 0; index < Coded::kFloats; index += kLineFloats) {
            __builtin_prefetch(panel + panelFloats + block * Coded::kFloats + index, 0, 2);
        }
        int64_t const group = block * kBlock / rows.group;
        for (int64_t column = 0; column < kWidth; column += kLanes) {
            Floats const scales = Coded::kHasScales ? scalesOf(rows, panel + column, group) : hn::Set(tag, 1);
            Floats const zeros = Coded::kHasZeros ? zerosOf(zerosWord, panel + column, group) : hn::Zero(tag);
            Coded::forEach([&](int number) HWY_ATTR __attribute__((always_inline)) {
                Floats levels = Coded::levels(panel + block * Coded::kFloats + column, number);
                if constexpr (Coded::kHasZeros) {
                    levels = hn::MulSub(levels, hn::Set(tag, Coded::factorOf(number)), zeros);
                }
                hn::StoreU(Coded::kHasScales ? levels * scales : levels, tag,
                           to + Coded::stepOf(number) * kWidth + column);
            });
        }
    }
}

struct Coder {
    decltype(&multiplyToken<Coding::kInt4>) multiply;
    decltype(&widenSlice<Coding::kInt4>) widen;
};

template <Coding kCoding>
constexpr Coder kCoder{multiplyToken<kCoding>, widenSlice<kCoding>};

Coder coderOf(LinearWeights const& weights) {
    WeightRows const& rows = weights.rows;
    return rows.bits == 4                    ? kCoder<Coding::kInt4>
           : rows.float8                     ? kCoder<Coding::kFloat8>
           : rows.bits == 8                  ? kCoder<Coding::kInt8>
           : weights.type == Type::kBFloat16 ? kCoder<Coding::kBFloat16>
           : weights.type == Type::kFloat16  ? kCoder<Coding::kFloat16>
                                             : kCoder<Coding::kFloat32>;
}

} // namespace

int64_t floatsOfAnInputBlock() { return sizeof(InputBlock) / sizeof(float); }

void prepareBlocks(float const* input, int64_t blocks, void* prepared) {
    for (int64_t block = 0; block < blocks; ++block) {
        prepareBlock(input + block * kBlock, static_cast<InputBlock*>(prepared)[block]);
    }
}

void multiplyFew(LinearWeights const& weights, float const* panels, float const* input, void const* prepared,
                 int64_t tokens, Range columns, Destination const& to) {
    Coder const coder = coderOf(weights);
    int64_t const depth = weights.rows.depth;
    int64_t const words = weights.words();
    for (int64_t column = columns.first; column < columns.last; column += kWidth) {
        for (int64_t token = 0; token < tokens; ++token) {
            coder.multiply(weights, panels + column * words, input + token * depth,
                           static_cast<InputBlock const*>(prepared) + token * depth / kBlock, to.from(token, column),
                           columns.last - column);
        }
    }
}

void multiplyMany(LinearWeights const& weights, float const* panels, float const* input, Range tokens, Range columns,
                  Destination const& to) {
    Coder const coder = coderOf(weights);
    int64_t const depth = weights.rows.depth;
    int64_t const slices = divideUp(depth / kBlock, kMaxSliceBlocks);
    HWY_ALIGN float widened[kMaxSliceBlocks * kBlock * kWidth];
    for (int64_t index = 0; index < slices; ++index) {
        Range const blocks = partOf(depth / kBlock, slices, index);
        int64_t const steps = blocks.size() * kBlock;
        for (int64_t column = columns.first; column < columns.last; column += kWidth) {
            coder.widen(weights, panels + column * weights.words(), blocks, widened);
            multiply({input + tokens.first * depth + blocks.first * kBlock, depth, widened, steps, tokens.size(),
                      std::min(kWidth, columns.last - column), steps},
                     forSlice(to.from(tokens.first, column), index, slices));
        }
    }
}

} // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

/// Up to here, widening the weights for each token is faster than storing them widened.
constexpr int64_t kFewTokens = 4;

} // namespace

HWY_EXPORT(floatsOfAnInputBlock);
HWY_EXPORT(prepareBlocks);
HWY_EXPORT(multiplyFew);
HWY_EXPORT(multiplyMany);

void packRows(LinearWeights const& weights, void const* rows, float* panels, int threads) {
    int64_t const width = panelWidth();
    int64_t const words = weights.words();
    parallelRanges(threads, divideUp(weights.columns, width), words * width, [&](Range range) {
        int64_t const first = range.first * width;
        packPanels(static_cast<char const*>(rows) + first * words * 4, {Type::kFloat32, 1, words}, words,
                   std::min(range.last * width, weights.columns) - first, panels + first * words, words);
    });
}

int64_t linearScratchSize(LinearWeights const& weights) {
    return kFewTokens * weights.rows.depth / WeightRows::kBlock * HWY_DYNAMIC_DISPATCH(floatsOfAnInputBlock)();
}

void multiplyByRows(LinearWeights const& weights, float const* panels, float const* input, int64_t tokens,
                    Result const& result, float* scratch, int threads) {
    int64_t const depth = weights.rows.depth;
    if (tokens > kFewTokens) {
        Blocking const blocking(1, tokens, weights.columns, depth, threads);
        parallelTasks(threads, blocking.count(), [&](int64_t task, int) {
            Blocking::Block const block = blocking.at(task);
            HWY_DYNAMIC_DISPATCH(multiplyMany)(weights, panels, input, block.rows, block.columns, result.destination);
            result.finish(block.rows, block.columns);
        });
    } else if (tokens > 0) {
        int64_t const width = panelWidth();
        HWY_DYNAMIC_DISPATCH(prepareBlocks)(input, tokens * depth / WeightRows::kBlock, scratch);
        parallelRanges(threads, divideUp(weights.columns, width), depth * width / 8, [&](Range range) {
            Range const columns{range.first * width, std::min(range.last * width, weights.columns)};
            HWY_DYNAMIC_DISPATCH(multiplyFew)(weights, panels, input, scratch, tokens, columns, result.destination);
            result.finish({0, tokens}, columns);
        });
    }
}

} // namespace kiln::cpu
#endif
