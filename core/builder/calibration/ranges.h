// What calibration knows of a graph's tensors, and how the rewrites ask for it.
#pragma once

#include "core/graph/graph.h"

#include <kiln/abi/calibration.h>

#include <set>

namespace kiln::core {

/// By tensor name.
struct Findings {
    std::map<std::string, double> ranges;
    std::map<std::string, std::vector<float>> channelPeaks;
    /// Why the layer that gives the tensor must stay in float.
    std::map<std::string, std::string> keptInFloat;
};

/// What the rewrites asked for, by tensor name.
struct Questions {
    /// With the names under which a range would do: see namesForRange.
    std::map<std::string, std::vector<std::string>> ranges;
    std::set<std::string> channelPeaks;
    std::set<std::string> layers;
    bool modelHasScales = false;
};

/// Its own, and those of the tensors that it is a view of: a cache or a user may know only one of those.
inline std::vector<std::string> namesForRange(ValueInfo const* value) {
    std::vector<std::string> names{value->name};
    Window window{};
    for (NodeInfo const* node = value->producer;
         node != nullptr && !node->inputs.empty() &&
         implOf(node).definition->view(*node, denseStrides(Value(node->inputs[0]).shape()), window);
         node = node->inputs[0]->producer) {
        names.emplace_back(node->inputs[0]->name);
    }
    return names;
}

/// Answers from `findings`, and keeps the questions and the explanations.
class Ranges final : public VRanges {
public:
    Ranges(Type target, Findings const& findings) : mTarget(target), mFindings(findings) {}

    Type target() const noexcept override { return mTarget; }
    double range(ValueInfo const* value) noexcept override {
        for (std::string const& name : questions.ranges[value->name] = namesForRange(value)) {
            if (mFindings.ranges.contains(name)) {
                return mFindings.ranges.at(name);
            }
        }
        return 0;
    }
    Span<float> channelPeaks(ValueInfo const* value) noexcept override {
        questions.channelPeaks.insert(value->name);
        auto const found = mFindings.channelPeaks.find(value->name);
        bool const fits = found != mFindings.channelPeaks.end() && !value->shape.empty() &&
                          value->shape.back() == std::ssize(found->second);
        return fits ? found->second : Span<float>();
    }
    void noteModelScales() noexcept override { questions.modelHasScales = true; }
    bool mayQuantize(NodeInfo const* node) noexcept override {
        questions.layers.insert(node->outputs[0]->name);
        auto const kept = mFindings.keptInFloat.find(node->outputs[0]->name);
        if (kept != mFindings.keptInFloat.end()) {
            explain(node, kept->second.c_str());
        }
        return kept == mFindings.keptInFloat.end();
    }
    void explain(NodeInfo const* node, char const* reason) noexcept override {
        remarks[lastingKeyOf(*node)] = text("in float, as ", reason);
    }

    Questions questions;
    std::map<std::string, std::string> remarks;

private:
    Type mTarget;
    Findings const& mFindings;
};

} // namespace kiln::core
