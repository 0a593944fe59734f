#pragma once

#include "core/api/builder/config.h"
#include "core/api/lower/lowering.h"

namespace kiln::api {

/// What a builder holds itself.
struct BuilderValues {
    int32_t maxBatchSize = 1;
    /// 0 when it was not set.
    int32_t threads = 0;
    IGpuAllocator* allocator = nullptr;
};

/// One build: a network and its configuration in core's terms. Making one checks both.
class BuildJob {
public:
    BuildJob(NetworkImpl const& network, ConfigValues const& config, BuilderValues const& builder,
             Reporter const& errors);

    std::string run();

private:
    Settings settings() const;
    BuildPolicy policy() const;
    bool calibrates() const;
    void checkUnsupported() const;
    ShapeRanges rangesOf(ProfileImpl const* profile) const;
    /// Empty when no calibrator is run.
    std::optional<ShapeRanges> calibrationShapes() const;
    std::string notes();
    std::string buildPlan() const;

    NetworkImpl const& mNetwork;
    ConfigValues const& mConfig;
    BuilderValues const& mBuilder;
    Reporter const& mErrors;
    BuildOptions mOptions;
    BuildPolicy mPolicy;
    Lowering mLowering;
};

} // namespace kiln::api
