// The ways to cut a channels-last image into the tiles of kernels/cuda/image_tile.cuh, for a kernel that surveys an
// image and then writes it.
#pragma once

#include "backends/cuda/tactic.h"

namespace kiln::cuda {

/// What such a kernel asks of its tiles.
struct ImageKernel {
    char const* name;
    /// Of the node's first inputs, whose result is the image.
    Program source;
    /// It takes `results` inputs from the kernel, and then the node's inputs from `firstEpilogueOperand` on.
    Program epilogue;
    size_t firstEpilogueOperand;
    size_t results = 1;
    /// A slice holds whole runs of so many channels. A block has a thread for each channel of its slice.
    int64_t run = 1;
    /// With 0 the blocks of a slice share three floats for each run. Else all blocks of an image share this many
    /// floats, and a block has a thread for each.
    int64_t imageFindings = 0;
    /// What a block loads for each channel of its slice, beside the image.
    int64_t weightBytes = 0;
    /// Of one multiprocessor: how many elements it finishes, and how many threads its registers hold.
    double elementsPerMicrosecond;
    int residentThreads;
};

class ImageTiles {
public:
    /// The image has the shape of output 0, with constant channels.
    ImageTiles(Task const& task, ImageKernel kernel);

    /// Images, pixels and channels.
    Space const& space() const { return mSpace; }

    /// The most promising tilings, in the formats of `proposal`.
    Proposals offer(Proposal proposal) const;
    /// `describe` adds what the kernel needs beyond image_tile.cuh and a.y().
    KernelPtr create(std::string const& variant, std::function<void(Generator&)> const& describe) const;

private:
    struct Tiling {
        int64_t slice;
        int64_t parts;
        /// Rows of threads.
        int64_t down;
        int threads;
        bool launchesTwice;

        std::string variant() const;
    };

    std::vector<Tiling> tilings() const;
    void addTilings(int64_t slice, int64_t parts, std::vector<Tiling>& tilings) const;
    int64_t slices(Tiling const& tiling) const { return mChannels / tiling.slice; }
    int64_t sharers(Tiling const& tiling) const;
    Dim blocks(Tiling const& tiling) const { return mSpace.length(0) * slices(tiling) * tiling.parts; }
    int64_t findingsOfBlock(Tiling const& tiling) const;
    Dim findingFloats(Tiling const& tiling) const;
    /// The pixels of a thread, at most; 0 where they do not fit its registers.
    int64_t keptPixels(Tiling const& tiling) const;
    double microseconds(Tiling const& tiling) const;
    Dispatch compile(Tiling const& tiling, bool surveys, bool writes,
                     std::function<void(Generator&)> const& describe) const;

    Task mTask;
    ImageKernel mKernel;
    Space mSpace;
    int64_t mChannels;
    int mWidth;
    /// Of one element of all sources.
    int64_t mSourceBytes = 0;
};

} // namespace kiln::cuda
