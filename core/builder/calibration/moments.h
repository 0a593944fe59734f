// Measures the moments of tensors when a rewrite asks for them, as all of a large model's would not fit in memory.
#pragma once

#include "core/builder/calibration/probe.h"

#include <kiln/abi/moments.h>

namespace kiln::core {

class Moments final : public VMoments {
public:
    /// It answers for the nodes of `asking`. `merged` gives the graph at the bench's profile, before Phase::kCalibrate.
    Moments(Bench const& bench, GraphImpl& asking, std::function<std::unique_ptr<GraphImpl>()> merged)
        : mBench(bench), mAsking(asking), mMerged(std::move(merged)) {}

    Span<float> ofInput(NodeInfo const& node, VErrorSink& error) noexcept override;

private:
    void prepare();
    /// For the input of `asker`, and for those of the later nodes of its op that fit beside it.
    void measureFrom(NodeInfo const& asker);

    Bench const& mBench;
    GraphImpl& mAsking;
    std::function<std::unique_ptr<GraphImpl>()> mMerged;
    std::unique_ptr<GraphImpl> mGraph;
    std::optional<Probe> mProbe;
    /// By tensor name.
    std::map<std::string, size_t> mStates;
    std::vector<float> mAnswer;
};

} // namespace kiln::core
