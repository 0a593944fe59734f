// The sizes of an inverted bottleneck, and its weights as kernels/cuda/inverted_bottleneck.cuh reads them.
#pragma once

#include "backends/cuda/product.h"

#include <kiln/ops/inverted_bottleneck.h>

namespace kiln::cuda {

struct BottleneckNode {
    /// The wide channels of one warp.
    static constexpr int kSlabChannels = 16;
    /// The depth of one product on the tensor cores.
    static constexpr int kStepBytes = 32;
    static constexpr int kWordBytes = 4;

    Task task;
    ops::InvertedBottleneck block;
    /// The widening convolution. Only its input and its element hold.
    Product first;
    /// The depthwise weights.
    Value taps;

    /// Nothing for a node that the kernel cannot take.
    static std::optional<BottleneckNode> of(Task const& task);

    int64_t window() const { return toInt(taps.dim(2)); }
    int64_t stride() const { return block.strides[0]; }
    bool hasByteWindow() const { return taps.type() == Type::kInt8; }
    /// Of one line of the window.
    int64_t tapWords() const { return hasByteWindow() ? ceilDiv(window(), kWordBytes).value : window(); }
    int64_t slabs() const { return ceilDiv(block.groups, kSlabChannels).value; }
    int64_t depthBytes() const { return first.channels() * first.elementBytes(); }
    int64_t steps() const { return ceilDiv(depthBytes(), kStepBytes).value; }
    /// Of the input, in one copy.
    int pieceBytes() const;

    Type widenedType() const;
    Type filteredType() const;

    Value projectingWeights() const { return task.input(block.projectingWeights()); }
    int64_t columns() const { return toInt(projectingWeights().dim(0)); }
    /// The type in which the projection multiplies the depthwise results.
    Type middle() const;
    int64_t projectionSteps() const;

    /// The widening weights, the taps, and the projecting weights if there are any.
    std::vector<WeightLoader> loaders() const;
    /// Names the way in which they are all packed.
    std::string packing() const;
};

} // namespace kiln::cuda
