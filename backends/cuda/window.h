// What pooling and direct convolution share, over [N, C, spatial...].
#pragma once

#include "backends/cuda/tactic.h"

#include <kiln/ops/window.h>

namespace kiln::cuda {

/// Positions, then channels.
inline Space channelSpace(Shape const& shape) {
    return {shape, {without(axesBetween(0, std::ssize(shape)), {1}), {1}}};
}

inline int channelWidth(Operand const& operand) { return packWidth(operand, channelSpace(operand.shape)); }

inline Layout windowLayout(Operand const& input) {
    return contiguousAxis(input) == 1 ? Layout::kChannelsLast : Layout::kLinear;
}

/// The pixels of a thread along a line of `length`: as many threads as `most` gives, but with even shares.
inline int evenShare(Dim length, int most) {
    Dim const usual = std::max<int64_t>(optimumOf(length), 1);
    return static_cast<int>(ceilDiv(usual, ceilDiv(usual, most)).value);
}

/// For window.cuh. A thread gives `channels` channels at `pixels` positions of the last axis.
template <typename Schema>
Grid addWindow(Generator& generator, Task const& task, Schema const& schema, int channels, int pixels) {
    Operand const output = outputOf(task);
    Shape threads = output.shape;
    threads[1] = floorDiv(threads[1], channels);
    threads.back() = ceilDiv(threads.back(), pixels);
    generator.type("Accumulator", accumulatorFor(task.input().type()));
    generator.constant("kSpatialAxes", schema.strides.size());
    generator.constant("kChannelsLast", windowLayout(output) == Layout::kChannelsLast);
    generator.constant("kWidth", channels);
    generator.sizes("threads", threads);
    generator.sizes("strides", toShape(schema.strides));
    generator.sizes("dilations", toShape(schema.dilations));
    generator.sizes("padsBefore", schema.padsBefore);
    generator.tensor("x", inputOf(task));
    return gridFor(volume(threads), 128);
}

} // namespace kiln::cuda
