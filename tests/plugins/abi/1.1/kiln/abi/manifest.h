// What a plugin says about itself apart from registering: its keys in kiln.toml, and graphs that exercise it.
#pragma once

#include <kiln/abi/plugin.h>

namespace kiln {

/// From kTexts on they are lists, for which one item may stand. A path counts from the folder of kiln.toml.
enum class OptionKind : int32_t { kText, kPath, kInteger, kNumber, kFlag, kTexts, kPaths, kNumbers };

/// Implemented by the host, and grows by appending.
class VManifest {
public:
    /// `key` is the whole setting, such as "cuda.device".
    virtual void addOption(char const* key, OptionKind kind) noexcept = 0;
    /// An empty graph to fill in at once, for `kiln plugins check`. Null when the host wants none.
    virtual VGraph* addSample(char const* name) noexcept = 0;

protected:
    ~VManifest() = default;
};

/// What a plugin exports when it has a manifest. `descriptor.size` is the size of the whole.
struct DescribedPlugin {
    PluginDescriptor descriptor;
    /// May be called any number of times, also for a plugin that is never registered.
    bool (*describe)(VManifest& manifest, VErrorSink& error);
};

} // namespace kiln
