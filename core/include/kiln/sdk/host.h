// Handles for programs that link libkiln. See abi/host.h for the contracts.
#pragma once

#include <kiln/abi/host.h>
#include <kiln/sdk/graph.h>
#include <kiln/sdk/run.h>

#include <map>

namespace kiln {

using Settings = std::map<std::string, std::string>;

/// Borrows from `settings`.
inline std::vector<Setting> viewOf(Settings const& settings) {
    std::vector<Setting> view;
    for (auto const& setting : settings) {
        view.push_back({setting.first.c_str(), setting.second.c_str()});
    }
    return view;
}

struct ShapeRange {
    Ints min;
    Ints opt;
    Ints max;
};

/// By input name.
using ShapeRanges = std::map<std::string, ShapeRange>;

/// A BuildRequest that owns its parts.
struct BuildOptions {
    Settings settings;
    std::vector<ShapeRanges> profiles;
    VSelector* selector = nullptr;
    VTimingCache* timingCache = nullptr;
    VMemory* memory = nullptr;
    std::string notes;
    VCalibrationSource* calibration = nullptr;
};

class Host {
public:
    explicit Host(Settings const& settings = {}, VLog* log = nullptr) {
        std::vector<Setting> const view = viewOf(settings);
        Checked checked;
        mHost.reset(checked(kilnCreateHost(view.data(), view.size(), log, &checked)));
    }

    VHost& raw() const { return *mHost; }
    Owned<VGraph> createGraph() const { return Owned<VGraph>(mHost->createGraph()); }

    VDevice& device(Settings const& settings = {}) const {
        Checked checked;
        return *checked(mHost->device(viewOf(settings), checked));
    }
    Owned<VGraph> optimize(VGraph const& graph, BuildOptions const& options) const {
        Checked checked;
        return Owned<VGraph>(checked(mHost->optimize(graph, Request(options).request, checked)));
    }
    void build(VGraph const& graph, BuildOptions const& options, VByteSink& plan) const {
        Checked checked;
        checked(mHost->build(graph, Request(options).request, plan, checked));
    }
    std::string build(VGraph const& graph, BuildOptions const& options) const {
        StringSink plan;
        build(graph, options, plan);
        return std::move(plan.bytes);
    }
    Owned<VEngine> load(Span<char> plan, Settings const& settings = {}, VMemory* memory = nullptr) const {
        Checked checked;
        return Owned<VEngine>(
            checked(mHost->load({sizeof(LoadRequest), viewOf(settings), memory, nullptr, plan}, checked)));
    }
    Owned<VEngine> loadFile(std::string const& path, Settings const& settings = {}, VMemory* memory = nullptr) const {
        Checked checked;
        return Owned<VEngine>(
            checked(mHost->load({sizeof(LoadRequest), viewOf(settings), memory, path.c_str(), {}}, checked)));
    }

private:
    struct Request {
        std::vector<Setting> settings;
        std::vector<std::vector<InputRange>> ranges;
        std::vector<Profile> profiles;
        BuildRequest request;

        explicit Request(BuildOptions const& options) : settings(viewOf(options.settings)) {
            for (ShapeRanges const& profile : options.profiles) {
                ranges.emplace_back();
                for (auto const& input : profile) {
                    ranges.back().push_back(
                        {input.first.c_str(), input.second.min, input.second.opt, input.second.max});
                }
                profiles.push_back({ranges.back()});
            }
            request = {sizeof(BuildRequest), settings,       profiles,      options.selector,
                       options.timingCache,  options.memory, options.notes, options.calibration};
        }
    };

    Owned<VHost> mHost;
};

} // namespace kiln
