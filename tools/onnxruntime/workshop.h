// What the pieces of a session share.
#pragma once

#include "tools/lib/driver/building/model.h"
#include "tools/onnxruntime/interface.h"

namespace kiln::ort {

class Workshop final : public VLog {
public:
    /// `logger` must outlive it.
    Workshop(Settings settings, Logger const* logger);

    void write(Severity severity, char const* message) noexcept override;
    void progress(char const* /*stage*/, size_t /*done*/, size_t /*total*/) noexcept override {}

    driver::Workbench const& bench() const { return mBench; }
    driver::StatedProfiles const& statedProfiles() const { return mStated.profiles; }
    /// How the settings say that a piece with these inputs is to be read. They state ranges for all pieces together.
    driver::Model optionsFor(driver::Strings const& inputs) const;
    /// From the cache of plans, or else into it.
    Owned<VEngine> engineFor(driver::Model const& model);

private:
    Settings mSettings;
    Logger const* mLogger;
    driver::Workbench mBench;
    driver::Model mStated;
};

} // namespace kiln::ort
