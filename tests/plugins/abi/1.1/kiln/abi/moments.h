// What calibration data tells the rewrites that round weights: how the inputs of a product vary together.
#pragma once

#include <kiln/abi/layer.h>

namespace kiln {

/// Between Phase::kQuantize, which makes the nodes whose weights are to be rounded, and Phase::kFuse.
constexpr auto kLearnPhase = static_cast<Phase>(380);

/// (x [..., K], int64 weight [], float32 state [K * K]): the weighted sum of the outer products of x's rows with
/// themselves. Core adds it to watch a graph, as it does the ops of abi/calibration.h.
constexpr char const* kMomentsOp = "moments";

/// For VGraph::queryInterface, with version 1. It gives a VMoments to the rewrites of kLearnPhase, except in a
/// subgraph.
constexpr char const* kMomentsId = "kiln.moments";

/// Implemented by core, and grows by appending.
class VMoments {
public:
    /// The state of kMomentsOp for the node's first input, over all the data and before any weight was rounded in this
    /// phase. It is finite, and valid until the next call. Empty where the data does not reach that tensor.
    /// One pass over the data serves many nodes of one op, if they are asked for in running order. Each pass
    /// asks the VCalibrationSource for its batches from index 0. A build without data fails.
    virtual Span<float> ofInput(NodeInfo const& node, VErrorSink& error) noexcept = 0;

protected:
    ~VMoments() = default;
};

} // namespace kiln
