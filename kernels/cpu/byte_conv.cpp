#include "kernels/cpu/byte_conv.h"

#include "kernels/cpu/byte_gemm.h"
#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/gather_windows.h"
#include "kernels/cpu/scratch.h"

#include <kiln/sdk/type.h>

namespace kiln::cpu {
namespace {

/// Sums are finished this many columns at a time, so that they are still in the L1 cache.
constexpr int64_t kStripColumns = 32;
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

std::vector<int32_t> ByteConv::pack(ByteFilter const& filter, Type inputType, int8_t const* weights, int threads) {
    if (filter.isDepthwise()) {
        std::vector<int32_t> words(depthwiseSize(filter.groups, filter.taps));
        packDepthwise(weights, Type::kInt8, filter.groups, filter.taps, reinterpret_cast<float*>(words.data()));
        return words;
    }
    std::vector<int64_t> steps;
    for (int64_t step = 0; step < filter.depth(); ++step) {
        steps.push_back(step % filter.groupInputs * filter.inputStride + step / filter.groupInputs);
    }
    std::vector<ByteColumns> panels;
    for (int64_t group = 0; group < filter.groups; ++group) {
        for (int64_t column = 0; column < filter.groupOutputs; column += panelWidth()) {
            panels.push_back({weights + (group * filter.groupOutputs + column) * filter.outputStride, steps,
                              filter.outputStride, std::min(panelWidth(), filter.groupOutputs - column)});
        }
    }
    return packBytePanels(panels, inputType, threads);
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
        mBlockLines = std::max<int64_t>(kBlockSums / (width * mSumStride), 1);
        rows = mBlockLines * width;
    } else if (ByteFormat const format = byteFormat();
               !isPointwise(window) || !format.takes(inputType) || filter.depth() % format.stepsOfAWord() != 0) {
        int64_t const words = spreadStride(format.wordsFor(filter.depth()));
        mRowStride = words * int64_t{sizeof(float)};
        operands = rows * (words + (format.isWidened() ? divideUp(filter.depth(), sizeof(float)) : 0));
    }
    mSumsSize = rows * mSumStride;
    mWorkerScratch = WorkerScratch::sizeFor(mSumsSize + operands);
}

void ByteConv::run(void const* input, void const* packed, ByteResult const& result, float* scratch) const {
    if (mFilter.isDepthwise()) {
        weighLines(input, static_cast<float const*>(packed), result, scratch);
    } else {
        multiplyWindows(static_cast<uint8_t const*>(input), static_cast<BytePanel const*>(packed), result, scratch);
    }
}

void ByteConv::makeRows(uint8_t const* input, Range pixels, uint8_t* rows) const {
    ByteFormat const format = byteFormat();
    int64_t const depth = mFilter.depth();
    if (int64_t const channels = mWindow.inputChannels; isPointwise(mWindow) && !format.takes(mInputType)) {
        return prepareBytes(input + pixels.first * channels, channels, mInputType, pixels.size(), depth, rows,
                            mRowStride);
    }
    uint8_t* const windows = format.isWidened() ? rows + pixels.size() * mRowStride : rows;
    int64_t const stride = format.isWidened() ? depth : mRowStride;
    gatherWindows(mWindow, mFilter.groupInputs, input, pixels, windows, stride);
    if (!format.takes(mInputType)) {
        prepareBytes(windows, stride, mInputType, pixels.size(), depth, rows, mRowStride);
    }
}

void ByteConv::multiplyWindows(uint8_t const* input, BytePanel const* panels, ByteResult const& result,
                               float* scratch) const {
    WorkerScratch const parts(scratch, mWorkerScratch, mThreads);
    int64_t const width = panelWidth();
    auto const resultBytes = static_cast<int64_t>(sizeOf(result.type));
    int64_t const groupPanels = divideUp(mFilter.groupOutputs, width);
    parallelTasks(mThreads, mBlocking.count(), [&](int64_t task, int worker) {
        auto const [group, rows, columns] = mBlocking.at(task);
        float* const sums = parts.of(worker);
        uint8_t const* const groupInput = input + group * mFilter.groupInputs;
        ByteProduct product{groupInput + rows.first * mWindow.inputChannels,
                            mWindow.inputChannels,
                            nullptr,
                            nullptr,
                            resultBytes,
                            resultBytes * result.chain.rowStride};
        if (mRowStride != 0) {
            auto* const made = reinterpret_cast<uint8_t*>(sums + mSumsSize);
            if (parts.needsFilling(worker, group * mWindow.outputPixels() + rows.first)) {
                makeRows(groupInput, rows, made);
            }
            product.a = made;
            product.aRowStride = mRowStride;
        }
        for (int64_t column = columns.first; column < columns.last; column += kStripColumns) {
            int64_t const channel = group * mFilter.groupOutputs + column;
            SumBlock const block{
                sums, mSumStride, rows, {channel, channel + std::min(kStripColumns, columns.last - column)}};
            product.panels = panels + group * groupPanels + column / width;
            product.results = static_cast<char const*>(result.tensors.output) + rows.first * product.resultStride +
                              channel * resultBytes;
            multiplyBytes(product, block);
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
            int64_t const lineBytes = width * mFilter.groups * static_cast<int64_t>(sizeOf(result.type));
            prefetchToWrite(static_cast<char const*>(result.tensors.output) + line * lineBytes, lineBytes);
            weighLine(mWindow, mInputType, input, weights, line, sums.from((line - lines.first) * width, 0));
        }
        result.finish({sums.data, mSumStride, {lines.first * width, lines.last * width}, {0, mFilter.groups}});
    });
}

} // namespace kiln::cpu
