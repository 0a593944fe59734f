#pragma once

#include "tools/conformance/scene.h"

#include <kiln/abi/calibration.h>
#include <kiln/abi/manifest.h>

namespace kiln::test {

/// One plugin file, in a host that has loaded it before all others, with a second copy of what it registers.
class Specimen final : private VLog, private VRegistrar, private VManifest {
public:
    struct Sample {
        std::string name;
        Owned<VGraph> graph;

        /// Copies the graph into a scene.
        Case asCase() const;
        /// With each symbol at one length.
        ShapeRanges profile() const;
    };

    /// Fails with the loader's reason when the plugin is skipped.
    Specimen(std::string const& path, Settings settings);

    Host const& host() const { return *mHost; }

private:
    void write(Severity severity, char const* message) noexcept override;
    void progress(char const* /*stage*/, size_t /*done*/, size_t /*total*/) noexcept override {}
    void addOp(VOp* op) noexcept override { ops.emplace_back(op); }
    void addRewrite(VRewrite* rewrite) noexcept override { rewrites.emplace_back(rewrite); }
    void addTactic(VTactic* tactic) noexcept override { tactics.emplace_back(tactic); }
    void addBackend(VBackend* backend) noexcept override { backends.emplace_back(backend); }
    void addCalibrator(VCalibrationAlgorithm* algorithm) noexcept override { calibrators.emplace_back(algorithm); }
    void addOption(char const* /*key*/, OptionKind /*kind*/) noexcept override {}
    VGraph* addSample(char const* name) noexcept override;

    std::vector<std::string> mWarnings;
    std::unique_ptr<Host> mHost;

public:
    std::vector<Owned<VOp>> ops;
    std::vector<Owned<VRewrite>> rewrites;
    std::vector<Owned<VTactic>> tactics;
    std::vector<Owned<VBackend>> backends;
    std::vector<Owned<VCalibrationAlgorithm>> calibrators;
    std::vector<Sample> samples;
};

} // namespace kiln::test
