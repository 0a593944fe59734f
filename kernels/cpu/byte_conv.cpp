#include "kernels/cpu/byte_conv.h"

#include "kernels/cpu/byte_gemm.h"
#include "kernels/cpu/channelwise.h"
#include "kernels/cpu/gather_windows.h"
#include "kernels/cpu/scratch.h"

namespace kiln::cpu {
namespace {

/// Sums are finished this many columns at a time, so that they are still in the L1 cache.
constexpr int64_t kStripColumns = 64;
/// Likewise for the lines of a depthwise convolution.
constexpr int64_t kBlockSums = 4096;

} // namespace

void ByteResult::finish(SumBlock const& block) const {
    runChain(chain, block);
    if (rest != nullptr) {
        // The map counts from the output's first element, where the block would start if it reached that far.
        int64_t const before = block.rows.first * block.rowStride + block.columns.first;
        ProgramTensors moved = tensors;
        moved.inputs[0] =
            reinterpret_cast<void const*>(reinterpret_cast<uintptr_t>(block.sums) - before * sizeof(float));
        rest->runTile(moved, block.rows, block.columns);
    }
}

bool ByteFilter::isDepthwise() const {
    return groups > 1 && groupInputs == 1 && groupOutputs == 1 && taps <= kMaxByteTaps;
}

int64_t ByteConv::packedSize(ByteFilter const& filter) {
    return filter.groups * (filter.isDepthwise() ? filter.taps : packedByteWords(filter.depth(), filter.groupOutputs));
}

void ByteConv::pack(ByteFilter const& filter, Type inputType, int8_t const* weights, void* packed, int threads) {
    if (filter.isDepthwise()) {
        return copyPlane(weights, {Type::kInt8, 1, filter.taps}, packed, {Type::kFloat32, filter.groups, 1},
                         filter.taps, filter.groups);
    }
    std::vector<int64_t> steps;
    for (int64_t step = 0; step < filter.depth(); ++step) {
        steps.push_back(step % filter.groupInputs * filter.inputStride + step / filter.groupInputs);
    }
    int64_t const width = panelWidth();
    int64_t const panels = divideUp(filter.groupOutputs, width);
    parallelTasks(threads, filter.groups * panels, [&](int64_t panel, int) {
        int64_t const column = panel % panels * width;
        packBytePanel(weights + (panel / panels * filter.groupOutputs + column) * filter.outputStride, steps,
                      filter.outputStride, std::min(width, filter.groupOutputs - column), inputType,
                      static_cast<int32_t*>(packed) + panel * packedByteWords(filter.depth(), width));
    });
}

ByteConv::ByteConv(WindowShape const& window, ByteFilter const& filter, Type inputType, int threads)
    : mWindow(window), mFilter(filter), mInputType(inputType), mThreads(threads),
      mBlocking(filter.isDepthwise() ? 0 : filter.groups, window.outputPixels(), filter.groupOutputs, filter.depth(),
                threads),
      mSumStride(
          roundUp(filter.isDepthwise() ? filter.groups : std::min(filter.groupOutputs, kStripColumns), kChainColumns)) {
    int64_t rows = mBlocking.mostRows();
    int64_t operands = 0;
    if (filter.isDepthwise()) {
        int64_t const width = std::max<int64_t>(window.axes.back().output, 1);
        mBlockLines = std::max<int64_t>(kBlockSums / (width * mSumStride), divideUp(2 * kChainRows, width));
        rows = mBlockLines * width;
    } else {
        mRowStride = spreadStride(wordsFor(filter.depth()));
        operands = rows * (mRowStride + (isPointwise(window) ? 0 : divideUp(filter.depth(), sizeof(float))));
    }
    mSumsSize = roundUp(rows, kChainRows) * mSumStride;
    mWorkerScratch = WorkerScratch::sizeFor(mSumsSize + operands);
}

void ByteConv::run(void const* input, void const* packed, ByteResult const& result, float* scratch) const {
    if (mFilter.isDepthwise()) {
        weighLines(input, static_cast<float const*>(packed), result, scratch);
    } else {
        multiplyWindows(static_cast<uint8_t const*>(input), static_cast<int32_t const*>(packed), result, scratch);
    }
}

void ByteConv::multiplyWindows(uint8_t const* input, int32_t const* packed, ByteResult const& result,
                               float* scratch) const {
    WorkerScratch const parts(scratch, mWorkerScratch, mThreads);
    int64_t const depth = mFilter.depth();
    int64_t const words = wordsFor(depth);
    int64_t const groupWords = packedByteWords(depth, mFilter.groupOutputs);
    int64_t const channels = mWindow.inputChannels;
    parallelTasks(mThreads, mBlocking.count(), [&](int64_t task, int worker) {
        auto const [group, rows, columns] = mBlocking.at(task);
        float* const sums = parts.of(worker);
        auto* const a = reinterpret_cast<int32_t*>(sums + mSumsSize);
        if (parts.needsFilling(worker, group * mWindow.outputPixels() + rows.first)) {
            uint8_t const* const groupInput = input + group * mFilter.groupInputs;
            if (isPointwise(mWindow)) {
                prepareBytes(groupInput + rows.first * channels, channels, mInputType, rows.size(), depth, a,
                             mRowStride);
            } else {
                auto* const windows = reinterpret_cast<uint8_t*>(a + rows.size() * mRowStride);
                gatherWindows(mWindow, mFilter.groupInputs, groupInput, rows, windows, depth);
                prepareBytes(windows, depth, mInputType, rows.size(), depth, a, mRowStride);
            }
        }
        for (int64_t column = columns.first; column < columns.last; column += kStripColumns) {
            int64_t const channel = group * mFilter.groupOutputs + column;
            SumBlock const block{
                sums, mSumStride, rows, {channel, channel + std::min(kStripColumns, columns.last - column)}};
            multiplyBytes({a, mRowStride, packed + group * groupWords + column * (words + 1), words}, block);
            result.finish(block);
        }
    });
}

void ByteConv::weighLines(void const* input, float const* weights, ByteResult const& result, float* scratch) const {
    WorkerScratch const parts(scratch, mWorkerScratch, mThreads);
    int64_t const width = mWindow.axes.back().output;
    parallelTasks(mThreads, divideUp(mWindow.outputLines(), mBlockLines), [&](int64_t task, int worker) {
        Range const lines{task * mBlockLines, std::min((task + 1) * mBlockLines, mWindow.outputLines())};
        Destination const sums{parts.of(worker), mSumStride};
        for (int64_t line = lines.first; line < lines.last; ++line) {
            weighByteLine(mWindow, mInputType, input, weights, line, sums.from((line - lines.first) * width, 0));
        }
        result.finish({sums.data, mSumStride, {lines.first * width, lines.last * width}, {0, mFilter.groups}});
    });
}

} // namespace kiln::cpu
