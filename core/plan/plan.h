// What a plan holds, and reading and writing it.
#pragma once

#include "core/graph/graph.h"
#include "core/loader/platform.h"
#include "core/plan/envelope.h"

namespace kiln::core {

/// Says that a build's ranges are only good for timing. The plan keeps it among its settings.
constexpr char const* kMadeUpSetting = "calibration.made-up";

/// With the number of a profile after it: the composed nodes that gave way to their parts, with a line for each name. A
/// build that is given it holds no contest. The plan keeps it among its settings, so that a refit can.
constexpr char const* kExpandedNodesSetting = "expanded-nodes.";

/// The offer that won a step, as a plan stores it.
struct Choice {
    std::string tactic;
    std::string variant;
    /// Of a part: the values of the inputs' symbols at which it was tuned, or none for the optimum, and its
    /// RatedOffer's limit.
    Ints point;
    int64_t mostElements = INT64_MAX;
    std::vector<Choice> parts;
};

/// By the step's name.
using Choices = std::map<std::string, Choice>;

struct PlanProfile {
    std::unique_ptr<GraphImpl> graph;
    Choices choices;
    /// Its arena is sized by each run, since a length was given no limit.
    bool hasFreeAxes = false;
};

struct Plan {
    std::string backend;
    std::string device;
    /// The settings that the choices of tactics depend on.
    Settings settings;
    std::vector<PlanProfile> profiles;
    std::map<std::string, std::string> code;
    /// Borrowed from the request, or from the file.
    Span<char> notes;
    /// Only to be shown: why nodes stay in float, by lastingKeyOf, and the calibrated ranges by tensor.
    std::map<std::string, std::string> remarks;
    std::map<std::string, double> ranges;
    size_t weightBytes = 0;
};

/// An empty graph that keeps the platform alive.
std::unique_ptr<GraphImpl> makeGraph(std::shared_ptr<Platform> const& platform);

void writePlan(Plan const& plan, Catalog const& catalog, VByteSink& sink);
Plan readPlan(Bytes const& file, std::shared_ptr<Platform> const& platform);

void writeGraphFile(GraphImpl const& graph, Catalog const& catalog, VByteSink& sink);
std::unique_ptr<GraphImpl> readGraphFile(Bytes const& file, std::shared_ptr<Platform> const& platform);

} // namespace kiln::core
