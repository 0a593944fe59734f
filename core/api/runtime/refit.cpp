// A refit puts the new weights into the source graph that the plan keeps, and builds that again with the same
// tactics and no timing. So every rewrite applies as in a fresh build, whatever it folds together.
#include "core/api/builder/calibration.h"
#include "core/api/common/constants.h"
#include "core/api/runtime/engine.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/combinations.h"
#endif

#include <algorithm>

namespace kiln::api {
namespace {

class SameChoices final : public VSelector {
public:
    explicit SameChoices(Recipe const& recipe) : mRecipe(recipe) {}

    void select(ChoicePoint const& point, Span<Candidate> candidates, bool* allowed) noexcept override {
        auto const& steps = mRecipe.choices[point.profile];
        auto const step = steps.find(point.name);
        auto const isSame = [&](Candidate const& candidate) {
            return step != steps.end() && step->second == std::vector<std::string>{candidate.tactic, candidate.variant};
        };
        if (std::ranges::any_of(candidates, isSame)) {
            std::ranges::transform(candidates, allowed, isSame);
        }
    }
    void report(ChoicePoint const& /*point*/, Candidate const& /*winner*/) noexcept override {}

private:
    Recipe const& mRecipe;
};

void replaceConstants(Graph const& whole, NewWeights const& weights) {
    for (auto const& [graph, value] : constantsWithin(whole)) {
        auto const given = weights.find(value.name());
        if (given != weights.end() && value.count() == given->second.count) {
            graph.replace(value, graph.named(value.name()).constant(value.type(), value.shape(), given->second.values));
        }
    }
}

} // namespace

Recipe recipeOf(LoadedEngine const& loaded) {
    if (!loaded.notes().missing.empty()) {
        // Placeholders may have folded into other steps.
        return loaded.notes().recipe;
    }
    VEngine const& engine = loaded.core();
    Recipe recipe{.backend = engine.backend(), .ranges = calibratedRanges(engine), .settings = rebuildSettings(engine)};
    auto const copy = [](Span<int64_t> numbers) { return Ints(numbers.begin(), numbers.end()); };
    for (size_t profile = 0; profile < engine.profileCount(); ++profile) {
        auto& shapes = recipe.shapes.emplace_back();
        for (size_t index = 0; engine.binding(index, profile)->isInput; ++index) {
            BindingInfo const& input = *engine.binding(index, profile);
            shapes[input.name] = {copy(input.min), copy(input.opt), copy(input.max)};
        }
        auto& choices = recipe.choices.emplace_back();
        for (ChosenStep const& step : stepsOf(engine, profile)) {
            choices[step.name] = {step.tactic, step.variant};
        }
    }
    return recipe;
}

std::string sourceWith(Session const& session, Span<char> sourceGraph, NewWeights const& weights) {
    Checked checked;
    Owned<VGraph> const graph(checked(session.host().raw().loadGraph(sourceGraph, checked)));
    replaceConstants(*graph, weights);
    StringSink source;
    checked(session.host().raw().saveGraph(*graph, source, checked));
    return std::move(source.bytes);
}

std::string buildAgain(Session& session, EngineNotes const& notes, Recipe const& recipe, VMemory* memory,
                       int32_t threads) {
    Checked checked;
    Owned<VGraph> const graph(checked(session.host().raw().loadGraph(notes.sourceGraph, checked)));
    Plugins plugins;
    for (PluginNote const& note : notes.plugins) {
        plugins.push_back(note.type.empty() ? nullptr : deserializePlugin(session.registry(), note, note.type.c_str()));
    }
    SameChoices choices(recipe);
    BuildOptions options{notes.settings, {}, &choices, nullptr, memory, writeNotes(notes)};
    for (auto const& shapes : recipe.shapes) {
        ShapeRanges& profile = options.profiles.emplace_back();
        for (auto const& [input, range] : shapes) {
            profile[input] = {range.at(0), range.at(1), range.at(2)};
        }
    }
    options.settings.insert(recipe.settings.begin(), recipe.settings.end());
    options.settings.insert(
        {{"backend", recipe.backend}, {"timing", "false"}, {"threads", text(threadsOrAll(threads))}});
    CalibratorAdapter calibration(nullptr, recipe.ranges);
    options.calibration = &calibration;
#ifdef KILN_TENSORRT_10
    CombinationTuner combinations(session.host(), options);
    combinations.follow(recipe);
    return session.build(*graph, options, plugins, &combinations);
#else
    return session.build(*graph, options, plugins, nullptr);
#endif
}

void refit(LoadedEngine& engine, NewWeights const& weights, std::map<std::string, double> const& ranges,
           int32_t threads) {
    EngineNotes notes = engine.notes();
    for (WeightsNote const& note : notes.weights) {
        if (isMissing(notes, note) && !weights.contains(note.constant)) {
            fail("the plan was stripped, and the weights '", note.name.empty() ? note.layer : note.name,
                 "' have not been set; getMissing and getMissingWeights list all such");
        }
    }
    std::string const source = sourceWith(engine.session(), notes.sourceGraph, weights);
    notes.sourceGraph = source;
    notes.missing.clear();
    notes.recipe = {};
    Recipe recipe = recipeOf(engine);
    for (auto const& [tensor, range] : ranges) {
        recipe.ranges[tensor] = range;
    }
    engine.replace(buildAgain(engine.session(), notes, recipe, engine.memory(), threads));
}

} // namespace kiln::api
