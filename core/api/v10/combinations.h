// Chooses among the combinations of types and formats that an IPluginV3 supports. Formats are different graphs to core,
// not offers for one step, so each combination is timed as a small engine: the plugin between its conversions.
#pragma once

#include "core/api/plugins/v2_plugin.h"
#include "core/api/plugins/v2_schema.h"

#include <set>

namespace kiln::api {

/// `first`, then the others that the plugin supports, up to its limit. A floating tensor keeps its type of `first`, or
/// takes one of `floats`.
std::vector<PluginTensors> combinationsOf(IPluginV2& plugin, PluginSignature const& call, size_t inputCount,
                                          PluginTensors const& first, std::vector<DataType> const& floats);

/// Serves one build.
class CombinationTuner {
public:
    /// Gives the plugin as it is stored for the combination of that number.
    using Configure = std::function<StoredPlugin(size_t)>;

    /// `options` must outlive it.
    CombinationTuner(Host const& host, BuildOptions const& options);

    /// Nothing is timed then: it repeats the choices of the build whose steps have these variants.
    void follow(Recipe const& recipe);
    bool hasChoice() const { return mMeasures || !mVariants.empty(); }

    struct Contest {
        Node node;
        PluginSignature const& call;
        StoreRequest const& request;
        Environment environment;
        std::vector<PluginTensors> const& combinations;
        Configure configure;
    };
    struct Winner {
        size_t index = 0;
        /// For StoredPlugin::combination.
        std::string mark;
    };
    Winner choose(Contest const& contest) const;

private:
    size_t fastest(Contest const& contest) const;
    double time(Contest const& contest, StoredPlugin stored) const;

    Host const& mHost;
    BuildOptions const& mOptions;
    /// Calibration rewrites the graph several times, and must find the same winners.
    Owned<kiln::VTimingCache> mOwnCache;
    bool mMeasures;
    std::set<std::string> mVariants;
};

} // namespace kiln::api
