// A model's config.pbtxt, which Triton hands over as JSON.
#pragma once

#include "tools/triton/interface.h"

#include <kiln/sdk/host.h>
#include <nlohmann/json_fwd.hpp>

namespace kiln::triton {

struct Device {
    InstanceKind kind;
    int32_t gpu;
};

class Configuration {
public:
    /// Fails for what the back end cannot do.
    explicit Configuration(ModelHandle* model);
    ~Configuration();

    /// Its `parameters`.
    Settings settings() const;
    /// Empty unless it names one.
    std::string fileName() const;
    Device firstDevice() const;
    /// Whether each tensor has a batch in front of its stated axes.
    bool hasBatchAxis() const;
    /// The most that requests would share in one run, if the model allows it.
    int64_t rowsToShare() const;

    /// Checks what is stated against the engine, and fills in the rest unless the server forbids that. Requests may
    /// share up to `sharedRows`.
    void complete(VEngine const& engine, int64_t sharedRows);

private:
    ModelHandle* mModel;
    std::unique_ptr<nlohmann::json> mFields;
};

} // namespace kiln::triton
