// A refit puts the new weights into the source graph that the plan keeps, and builds that again with the same
// tactics and no timing. So every rewrite applies as in a fresh build, whatever it folds together.
#include "core/api/builder/calibration.h"
#include "core/api/common/constants.h"
#include "core/api/runtime/engine.h"

#include <algorithm>

namespace kiln::api {
namespace {

class SameChoices final : public VSelector {
public:
    explicit SameChoices(VEngine const& engine) {
        for (size_t profile = 0; profile < engine.profileCount(); ++profile) {
            for (ChosenStep const& step : stepsOf(engine, profile)) {
                mSteps[{static_cast<int32_t>(profile), step.name}] = step;
            }
        }
    }

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        ChosenStep const& step = mSteps[{point.profile, point.name}];
        auto const isSame = [&](Candidate const& candidate) {
            return step.tactic == candidate.tactic && step.variant == candidate.variant;
        };
        if (std::ranges::any_of(candidates, isSame)) {
            std::ranges::transform(candidates, allowed, isSame);
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& /*winner*/) noexcept override {}

private:
    std::map<std::pair<int32_t, std::string>, ChosenStep> mSteps;
};

void replaceConstants(Graph const& whole, NewWeights const& weights) {
    for (auto const& [graph, value] : constantsWithin(whole)) {
        auto const given = weights.find(value.name());
        if (given != weights.end() && value.count() == given->second.count) {
            graph.replace(value, graph.named(value.name()).constant(value.type(), value.shape(), given->second.values));
        }
    }
}

std::vector<ShapeRanges> profilesOf(VEngine const& engine) {
    std::vector<ShapeRanges> profiles(engine.profileCount());
    auto const copy = [](Span<int64_t> numbers) { return Ints(numbers.begin(), numbers.end()); };
    for (size_t profile = 0; profile < profiles.size(); ++profile) {
        for (size_t index = 0; engine.binding(index, profile)->isInput; ++index) {
            BindingInfo const& input = *engine.binding(index, profile);
            profiles[profile][input.name] = {copy(input.min), copy(input.opt), copy(input.max)};
        }
    }
    return profiles;
}

} // namespace

void refit(LoadedEngine& engine, NewWeights const& weights, int32_t threads) {
    VHost& host = engine.session().host().raw();
    EngineNotes notes = engine.notes();
    Checked checked;
    Owned<VGraph> const graph(checked(host.loadGraph(notes.sourceGraph, checked)));
    replaceConstants(*graph, weights);
    StringSink source;
    checked(host.saveGraph(*graph, source, checked));
    notes.sourceGraph = source.bytes;

    Plugins plugins;
    for (PluginNote const& note : notes.plugins) {
        plugins.push_back(note.type.empty() ? nullptr
                                            : deserializePlugin(engine.session().registry(), note, note.type.c_str()));
    }
    SameChoices choices(engine.core());
    BuildOptions options{notes.settings, profilesOf(engine.core()), &choices,
                         nullptr,        engine.memory(),           writeNotes(notes)};
    options.settings.insert({{"backend", engine.core().backend()}, {"timing", "false"}, {"threads", text(threads)}});
    CalibratorAdapter calibration(nullptr, calibratedRanges(engine.core()));
    options.calibration = &calibration;
    engine.replace(engine.session().build(*graph, options, plugins));
}

} // namespace kiln::api
