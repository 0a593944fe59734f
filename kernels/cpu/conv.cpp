#include "kernels/cpu/conv.h"

#include "kernels/cpu/gather_windows.h"
#include "kernels/cpu/scratch.h"

#include <kiln/sdk/type.h>

namespace kiln::cpu {

int64_t GemmConv::packedSize(FilterShape const& filter) {
    return filter.groups * cpu::packedSize(filter.taps * filter.groupInputs, filter.groupOutputs);
}

void GemmConv::pack(FilterShape const& filter, void const* weights, float* packed, int threads) {
    int64_t const depth = filter.taps * filter.groupInputs;
    int64_t const width = panelWidth();
    int64_t const panels = divideUp(filter.groupOutputs, width);
    Plane const source = filter.isTransposed ? Plane{filter.type, filter.groupOutputs * filter.taps, filter.taps}
                                             : Plane{filter.type, filter.taps, depth};
    parallelTasks(threads, filter.groups * panels, [&](int64_t panel, int) {
        int64_t const column = panel % panels * width;
        int64_t const start = panel / panels * depth * filter.groupOutputs + column * source.columnStride;
        for (int64_t tap = 0; tap < filter.taps; ++tap) {
            packPanels(static_cast<char const*>(weights) + (start + tap) * sizeOf(filter.type), source,
                       filter.groupInputs, std::min(width, filter.groupOutputs - column),
                       packed + (panel * depth + tap * filter.groupInputs) * width, depth);
        }
    });
}

GemmConv::GemmConv(WindowShape const& window, int64_t groups, int threads)
    : mWindow(window), mGroupInputs(window.inputChannels / groups), mGroupOutputs(window.outputChannels / groups),
      mDepth(window.taps() * mGroupInputs), mRowStride(spreadStride(mDepth)), mThreads(threads),
      mBlocking(groups, window.outputPixels(), mGroupOutputs, mDepth, threads), mReadsInPlace(isPointwise(window)),
      mWorkerScratch(mReadsInPlace ? 0 : WorkerScratch::sizeFor(mBlocking.mostRows() * mRowStride)) {}

void GemmConv::runBlock(float const* input, float const* packed, Range pixels, Range channels,
                        Destination const& destination, float* scratch) const {
    gatherWindows(mWindow, mGroupInputs, input, pixels, scratch, mRowStride);
    multiply({scratch, mRowStride, packed + channels.first * mDepth, mDepth, pixels.size(), channels.size(), mDepth},
             destination.from(pixels.first, channels.first));
}

void GemmConv::run(float const* input, float const* packed, Result const& result, float* scratch) const {
    WorkerScratch const gathered(scratch, mWorkerScratch, mThreads);
    int64_t const channels = mWindow.inputChannels;
    int64_t const groupSize = cpu::packedSize(mDepth, mGroupOutputs);
    parallelTasks(mThreads, mBlocking.count(), [&](int64_t task, int worker) {
        auto const [group, rows, columns] = mBlocking.at(task);
        float const* const groupInput = input + group * mGroupInputs;
        if (!mReadsInPlace && gathered.needsFilling(worker, group * mWindow.outputPixels() + rows.first)) {
            gatherWindows(mWindow, mGroupInputs, groupInput, rows, gathered.of(worker), mRowStride);
        }
        int64_t const channel = group * mGroupOutputs + columns.first;
        multiply({.a = mReadsInPlace ? groupInput + rows.first * channels : gathered.of(worker),
                  .aRowStride = mReadsInPlace ? channels : mRowStride,
                  .panels = packed + group * groupSize + columns.first * mDepth,
                  .panelDepth = mDepth,
                  .rows = rows.size(),
                  .columns = columns.size(),
                  .depth = mDepth},
                 result.destination.from(rows.first, channel));
        result.finish(rows, {channel, channel + columns.size()});
    });
}

} // namespace kiln::cpu
