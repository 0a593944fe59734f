#include "tools/triton/model.h"

#include "tools/lib/driver/building/idle_settings.h"
#include "tools/lib/driver/building/model.h"
#include "tools/lib/driver/building/plan_cache.h"
#include "tools/lib/driver/building/sources.h"
#include "tools/lib/driver/files.h"
#include "tools/lib/driver/running/independence.h"

namespace kiln::triton {
namespace {

class Log final : public VLog {
public:
    void write(Severity severity, char const* message) noexcept override {
        constexpr Level kLevels[] = {Level::kError, Level::kWarning, Level::kInfo, Level::kVerbose};
        if (Level const level = kLevels[static_cast<int>(severity)]; TRITONSERVER_LogIsEnabled(level)) {
            HeldFailure const unlogged(TRITONSERVER_LogMessage(level, "kiln", 0, message));
        }
    }
    void progress(char const* /*stage*/, size_t /*done*/, size_t /*total*/) noexcept override {}
};

Log serverLog;

std::string pathOf(ModelHandle* model, std::string const& fileName) {
    int32_t artifactType = 0;
    std::string const folder = text(get<char const*>(TRITONBACKEND_ModelRepository, model, &artifactType), "/",
                                    get<uint64_t>(TRITONBACKEND_ModelVersion, model), "/");
    // Triton makes up this name for a model whose folder ends in ".kiln".
    bool const isNamed = !fileName.empty() && fileName != "model.kiln";
    driver::Strings const names =
        isNamed ? driver::Strings{fileName} : driver::Strings{"model.plan", "model.onnx", "model.kiln"};
    for (std::string const& name : names) {
        if (driver::fileExists(folder + name)) {
            return folder + name;
        }
    }
    fail("'", folder, "' has no ", driver::join(names, " or "));
}

Owned<VEngine> build(std::string const& path, Settings const& settings) {
    driver::Workbench const bench(settings, &serverLog);
    driver::Model const model = modelFromSettings(bench, path);
    auto const buildAnew = [&] { return buildEngine(bench, model, parse(bench, model)); };
    // Only of ONNX models are all the files known.
    if (driver::extensionOf(path) != ".onnx") {
        return buildAnew();
    }
    driver::Strings files = driver::filesBehind(path);
    files.push_back(path);
    std::string digests;
    for (std::string const& file : files) {
        driver::streamFile(file, [&](std::string_view block) { digests += driver::digestOf(block); });
    }
    return driver::cachedEngine(bench.host(), settings, digests, serverLog, buildAnew);
}

Owned<VEngine> load(std::string const& path, Settings const& settings) {
    Host const host(settings, &serverLog);
    driver::warnOfBuildSettings(host, settings);
    return host.loadFile(path);
}

} // namespace

Model::Model(ModelHandle* handle) : mConfiguration(handle), mPath(pathOf(handle, mConfiguration.fileName())) {
    std::shared_ptr<VEngine const> const engine = engineOn(mConfiguration.firstDevice());
    mSharedRows = driver::largestSharedBatch(*engine, mConfiguration.rowsToShare());
    mConfiguration.complete(*engine, mSharedRows);
    serverLog.write(Severity::kInfo, text("'", mPath, "' runs on ", engine->backend(), ", and its requests ",
                                          hasBatchAxis() && mSharedRows > 1 ? "may share a run" : "run one by one")
                                         .c_str());
}

std::shared_ptr<VEngine const> Model::engineOn(Device device) {
    bool const isPlan = driver::isPlanFile(mPath);
    Settings settings = mConfiguration.settings();
    if (device.kind == InstanceKind::kGpu) {
        settings["cuda.device"] = text(device.gpu);
    }
    // A plan runs on the back end that it was built for.
    if (!isPlan && device.kind != InstanceKind::kModel) {
        settings.try_emplace("backend", device.kind == InstanceKind::kGpu ? "cuda" : "cpu");
    }
    std::scoped_lock const lock(mMutex);
    std::shared_ptr<VEngine const>& engine = mEngines[settings];
    if (!engine) {
        engine = isPlan ? load(mPath, settings) : build(mPath, settings);
    }
    return engine;
}

} // namespace kiln::triton
