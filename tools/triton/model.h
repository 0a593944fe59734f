// One version of a model in Triton's repository, with an engine for each device that its instances are on.
#pragma once

#include "tools/triton/configuration.h"

#include <mutex>

namespace kiln::triton {

class Model {
public:
    explicit Model(ModelHandle* handle);

    std::shared_ptr<VEngine const> engineOn(Device device);
    bool hasBatchAxis() const { return mConfiguration.hasBatchAxis(); }
    /// The most rows that requests may share in one run.
    int64_t sharedRows() const { return mSharedRows; }

private:
    Configuration mConfiguration;
    std::string mPath;
    std::mutex mMutex;
    std::map<Settings, std::shared_ptr<VEngine const>> mEngines;
    int64_t mSharedRows = 1;
};

} // namespace kiln::triton
