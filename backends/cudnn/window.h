// What the conv and deconv tactics share.
#pragma once

#include "backends/vendor/variant.h"

namespace kiln::cudnn {

/// Empty when cuDNN cannot take the node.
std::optional<vendor::Arithmetic> arithmeticFor(Task const& task);

/// Whether a tensor stays within 32-bit indices at every shape. One without a bound gets the benefit of the doubt.
bool isSmallEnough(Dim count);

/// The input, the weights and the output are channels-last. `positions` is the value with a pixel for each window.
Proposal proposeChannelsLast(Task const& task, vendor::Arithmetic arithmetic, Value positions);

/// Adds the time and the workspace that a kernel of ours takes to run the epilogue, on sums in FP32. See summation.h.
void addSeparateEpilogue(Task const& task, Proposal& proposal);

/// How many pixels a window spans, from its first tap to its last.
inline Dim reachOf(Dim window, int64_t dilation) { return (window - 1) * dilation + 1; }

} // namespace kiln::cudnn
