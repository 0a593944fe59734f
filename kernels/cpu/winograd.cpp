#include "kernels/cpu/winograd.h"

#include "kernels/cpu/scratch.h"

#include <kiln/sdk/half.h>

namespace kiln::cpu {
namespace {

constexpr int64_t kBlockChannels = 64;
constexpr int64_t kBlockTiles = 30;
constexpr int kMaxSpan = 6;

constexpr int64_t pointsOf(int tile) { return int64_t{tile + 2} * (tile + 2); }

using FilterTransform = std::vector<std::array<double, 3>>;

/// A row evaluates the filter at one point, and divides by what Lagrange's interpolation will multiply it with.
FilterTransform filterTransform(int tile) {
    std::vector<double> const points =
        tile == 2 ? std::vector{0.0, 1.0, -1.0} : std::vector<double>{0, kNear, -kNear, kFar, -kFar};
    FilterTransform rows;
    for (double const point : points) {
        double divisor = 1;
        for (double const other : points) {
            divisor *= other == point ? 1 : point - other;
        }
        rows.push_back({1 / divisor, point / divisor, point * point / divisor});
    }
    rows.push_back({0, 0, 1});
    return rows;
}

void transformFilter(FilterTransform const& transform, float const* taps, float* points, int64_t pointStride) {
    for (auto const& down : transform) {
        double row[3];
        for (int x = 0; x < 3; ++x) {
            row[x] = down[0] * taps[x] + down[1] * taps[3 + x] + down[2] * taps[6 + x];
        }
        for (auto const& across : transform) {
            *points = static_cast<float>(across[0] * row[0] + across[1] * row[1] + across[2] * row[2]);
            points += pointStride;
        }
    }
}

Range channelBlock(int64_t index, int64_t channels) {
    return {index * kBlockChannels, std::min((index + 1) * kBlockChannels, channels)};
}

} // namespace

int64_t WinogradConv::packedSize(FilterShape const& filter, int tile) {
    return pointsOf(tile) * cpu::packedSize(filter.groupInputs, filter.groupOutputs) + GemmConv::packedSize(filter);
}

void WinogradConv::pack(FilterShape const& filter, int tile, void const* weights, float* packed, int threads) {
    FilterTransform const transform = filterTransform(tile);
    int64_t const width = panelWidth();
    int64_t const depth = filter.groupInputs;
    GemmConv::pack(filter, weights, packed + pointsOf(tile) * cpu::packedSize(depth, filter.groupOutputs), threads);
    parallelTasks(threads, divideUp(filter.groupOutputs, width), [&](int64_t panel, int) {
        Range const block = channelBlock(panel * width / kBlockChannels, filter.groupOutputs);
        int64_t const pointStride = cpu::packedSize(depth, block.size());
        float* const first = packed + (block.first * pointsOf(tile) + panel * width - block.first) * depth;
        for (int64_t input = 0; input < depth; ++input) {
            // Whole rows of a panel are written at once: the points lie too far apart for the cache.
            constexpr int64_t kMaxWidth = 32;
            float rows[kMaxSpan * kMaxSpan][kMaxWidth] = {};
            for (int64_t lane = 0; lane < std::min(width, filter.groupOutputs - panel * width); ++lane) {
                float taps[9];
                for (int tap = 0; tap < 9; ++tap) {
                    int64_t const index = ((panel * width + lane) * depth + input) * 9 + tap;
                    taps[tap] = loadElement<float>(weights, filter.type, index);
                }
                transformFilter(transform, taps, &rows[0][lane], kMaxWidth);
            }
            for (int64_t point = 0; point < pointsOf(tile); ++point) {
                std::copy_n(rows[point], width, first + point * pointStride + input * width);
            }
        }
    });
}

WinogradConv::WinogradConv(WindowShape const& window, int tile, int threads)
    : mWindow(window), mPlain(window, 1, 1), mTile(tile), mThreads(threads),
      mTilesDown(divideUp(window.axes[1].output, tile)), mTilesAcross(divideUp(window.axes[2].output, tile)),
      mZeros(window.inputChannels) {
    int64_t const tiles = window.images * mTilesDown * mTilesAcross;
    mTileBlocks = divideUp(tiles, kBlockTiles);
    if (mTileBlocks * divideUp(window.outputChannels, kBlockChannels) < threads || mTileBlocks > threads) {
        mTileBlocks = std::min(roundUp(mTileBlocks, threads), tiles);
    }
    int64_t const mostTiles = divideUp(tiles, std::max<int64_t>(mTileBlocks, 1));
    mInputStride = spreadStride(mostTiles * window.inputChannels);
    mSumStride = spreadStride(mostTiles * kBlockChannels);
    mFlagsSize = roundUp(mostTiles, kLineFloats);
    mWorkerScratch =
        WorkerScratch::sizeFor(pointsOf(tile) * (mInputStride + mSumStride) + mFlagsSize + tile * mPlain.rowStride());
}

WinogradConv::Origin WinogradConv::originOf(int64_t tile) const {
    return {tile / mTilesAcross / mTilesDown, tile / mTilesAcross % mTilesDown * mTile, tile % mTilesAcross * mTile};
}

TileExtent WinogradConv::extentAt(Origin origin) const {
    return {std::min<int64_t>(mTile, mWindow.axes[1].output - origin.y),
            std::min<int64_t>(mTile, mWindow.axes[2].output - origin.x)};
}

void WinogradConv::transformInputs(float const* input, Range tiles, Work const& work) const {
    auto const& [depth, height, width] = mWindow.axes;
    int64_t const channels = mWindow.inputChannels;
    for (int64_t tile = tiles.first; tile < tiles.last; ++tile) {
        Origin const origin = originOf(tile);
        float const* pixels[kMaxSpan * kMaxSpan];
        float const** next = pixels;
        for (int64_t y = origin.y - height.padBefore; y < origin.y - height.padBefore + mTile + 2; ++y) {
            for (int64_t x = origin.x - width.padBefore; x < origin.x - width.padBefore + mTile + 2; ++x) {
                bool const isInside = y >= 0 && y < height.input && x >= 0 && x < width.input;
                *next++ =
                    isInside ? input + ((origin.image * height.input + y) * width.input + x) * channels : mZeros.data();
            }
        }
        int64_t const number = tile - tiles.first;
        work.isEven[number] =
            transformInputTile(mTile, pixels, extentAt(origin), channels, work.points + number * channels, mInputStride)
                ? 1
                : 0;
    }
}

void WinogradConv::storeTiles(float const* input, float const* plainWeights, Range tiles, Range channels,
                              Work const& work, Result const& result) const {
    int64_t const height = mWindow.axes[1].output;
    int64_t const width = mWindow.axes[2].output;
    int64_t unfinished = originOf(tiles.first).x;
    for (int64_t tile = tiles.first; tile < tiles.last; ++tile) {
        Origin const origin = originOf(tile);
        int64_t const line = (origin.image * height + origin.y) * width;
        OutputTile const output{extentAt(origin), result.destination.from(line + origin.x, channels.first), width};
        int64_t const end = origin.x + output.width;
        if (work.isEven[tile - tiles.first] != 0) {
            transformSumTile(mTile, work.sums + (tile - tiles.first) * kBlockChannels, mSumStride, channels.size(),
                             output);
        } else {
            for (int64_t y = 0; y < output.height; ++y) {
                mPlain.runBlock(input, plainWeights, {line + y * width + origin.x, line + y * width + end}, channels,
                                result.destination, work.windows);
            }
        }
        if (end == width || tile + 1 == tiles.last) {
            for (int64_t y = 0; y < output.height; ++y) {
                result.finish({line + y * width + unfinished, line + y * width + end}, channels);
            }
            unfinished = 0;
        }
    }
}

void WinogradConv::run(float const* input, float const* packed, Result const& result, float* scratch) const {
    WorkerScratch const transformed(scratch, mWorkerScratch, mThreads);
    int64_t const depth = mWindow.inputChannels;
    int64_t const channelBlocks = divideUp(mWindow.outputChannels, kBlockChannels);
    float const* const plainWeights = packed + pointsOf(mTile) * cpu::packedSize(depth, mWindow.outputChannels);
    parallelTasks(mThreads, mTileBlocks * channelBlocks, [&](int64_t task, int worker) {
        Range const tiles = partOf(mWindow.images * mTilesDown * mTilesAcross, mTileBlocks, task / channelBlocks);
        Range const channels = channelBlock(task % channelBlocks, mWindow.outputChannels);
        float* const points = transformed.of(worker);
        float* const sums = points + pointsOf(mTile) * mInputStride;
        float* const flags = sums + pointsOf(mTile) * mSumStride;
        Work const work{points, sums, flags, flags + mFlagsSize};
        if (transformed.needsFilling(worker, tiles.first)) {
            transformInputs(input, tiles, work);
        }
        float const* panels = packed + channels.first * pointsOf(mTile) * depth;
        for (int64_t point = 0; point < pointsOf(mTile); ++point) {
            multiply({points + point * mInputStride, depth, panels, depth, tiles.size(), channels.size(), depth},
                     {sums + point * mSumStride, kBlockChannels});
            panels += cpu::packedSize(depth, channels.size());
        }
        storeTiles(input, plainWeights, tiles, channels, work, result);
    });
}

} // namespace kiln::cpu
