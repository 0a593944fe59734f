// How the rewrites ask for the findings of calibration.
#pragma once

#include "core/calibration_cache/findings.h"
#include "core/graph/graph.h"

#include <kiln/abi/magnitudes.h>

#include <set>

namespace kiln::core {

/// What the rewrites asked for, by tensor name.
struct Questions {
    /// With the names under which a range would do: see namesForRange.
    std::map<std::string, std::vector<std::string>> ranges;
    /// By peaksKeyOf.
    std::set<std::string> channelPeaks;
    std::set<TensorAxis> channelMeans;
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

/// The tensor's name, and for an axis that is not the last " [axis 1]" or the like.
inline std::string peaksKeyOf(ValueInfo const& value, size_t axis) {
    return axis + 1 == value.shape.size() ? value.name : text(value.name, " [axis ", axis, "]");
}

/// Answers from `findings`, and keeps the questions and the explanations.
class Ranges final : public VRanges, public VMagnitudes {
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
    double rootMeanSquare(ValueInfo const* value) noexcept override {
        auto const found = mFindings.rootMeanSquares.find(value->name);
        return found != mFindings.rootMeanSquares.end() ? found->second : 0;
    }
    Span<float> channelPeaks(ValueInfo const* value) noexcept override {
        return peaksAlong(value, value->shape.size() - 1);
    }
    Span<float> peaksAlong(ValueInfo const* value, size_t axis) noexcept override {
        questions.channelPeaks.insert(peaksKeyOf(*value, axis));
        return along(*value, axis, mFindings.channelPeaks, peaksKeyOf(*value, axis));
    }
    Span<float> channelMeans(ValueInfo const* value, size_t axis) noexcept override {
        TensorAxis const key{value->name, axis};
        questions.channelMeans.insert(key);
        return along(*value, axis, mFindings.channelMeans, key);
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
    /// Empty unless there is a number for each position of the axis: a cache may be from another shape.
    template <typename Key>
    static Span<float> along(ValueInfo const& value, size_t axis, std::map<Key, std::vector<float>> const& lists,
                             Key const& key) {
        auto const found = lists.find(key);
        bool const fits =
            found != lists.end() && axis < value.shape.size() && value.shape[axis] == std::ssize(found->second);
        return fits ? Span<float>(found->second) : Span<float>();
    }

    Type mTarget;
    Findings const& mFindings;
};

} // namespace kiln::core
