// The objects that stand on a loaded engine.
#pragma once

#include "core/api/runtime/loaded.h"

#include <algorithm>
#include <optional>

namespace kiln::api {

using EnginePtr = std::shared_ptr<LoadedEngine>;

ICudaEngine* loadEngine(Loader loader, Span<char> plan, Reporter const& parent);
EnginePtr const& loadedOf(ICudaEngine const& engine);

IExecutionContext* makeContext(ICudaEngine const& engine, bool withMemory, Reporter const& parent);
IEngineInspector* makeInspector(ICudaEngine const& engine, Reporter const& parent);

/// By the name of their constant in the engine's source graph.
using NewWeights = std::map<std::string, Weights>;
void refit(LoadedEngine& engine, NewWeights const& weights, std::map<std::string, double> const& ranges,
           int32_t threads);
Recipe recipeOf(LoadedEngine const& loaded);
/// A saved graph, with other weights.
std::string sourceWith(Session const& session, Span<char> sourceGraph, NewWeights const& weights);
/// The plan for the notes' source graph.
std::string buildAgain(Session& session, EngineNotes const& notes, Recipe const& recipe, VMemory* memory,
                       int32_t threads);

/// The engine's plan without the weights that a refit can give.
std::string strippedPlan(LoadedEngine const& engine);
/// For a stripped plan: one that core loads, with placeholders for those weights.
std::optional<std::string> withPlaceholders(Loader const& loader, Span<char> plan);
inline bool isMissing(EngineNotes const& notes, WeightsNote const& weights) {
    return std::ranges::binary_search(notes.missing, weights.constant);
}

struct ChosenStep {
    std::string name;
    std::string tactic;
    std::string variant;
    /// It belongs to a loop's body or to a branch.
    bool isNested = false;
};

std::vector<ChosenStep> stepsOf(VEngine const& engine, size_t profile);
/// By tensor; empty unless the engine was calibrated.
std::map<std::string, double> calibratedRanges(VEngine const& engine);
std::map<std::string, std::string> rebuildSettings(VEngine const& engine);
int64_t weightBytes(VEngine const& engine);

} // namespace kiln::api
