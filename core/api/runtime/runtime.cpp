#include "core/api/runtime/engine.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/streams.h"
#endif

#include <dlfcn.h>
#include <nvinfer/core_engine.h>

#include <optional>

namespace kiln::api {
namespace {

class RuntimeImpl final : public Facade<IRuntime, apiv::VRuntime> {
public:
    explicit RuntimeImpl(ILogger& logger) : Facade(Reporter(&logger)), mLoader{std::make_shared<Session>(logger)} {}

    ICudaEngine* deserializeCudaEngine(void const* plan, size_t size) noexcept override {
        return mErrors.orNull(
            [&] { return loadEngine(mLoader, {required(static_cast<char const*>(plan), "the plan"), size}, mErrors); });
    }
#ifdef KILN_TENSORRT_10
    ICudaEngine* readCudaEngine(IStreamReader& reader) noexcept override {
        auto const read = [&](char* to, int64_t bytes) { return reader.read(to, bytes); };
        return mErrors.orNull([&] { return loadEngine(mLoader, readPlan(read), mErrors); });
    }
    ICudaEngine* readCudaEngineV2(IStreamReaderV2& reader) noexcept override {
        auto const read = [&](char* to, int64_t bytes) { return reader.read(to, bytes, nullptr); };
        return mErrors.orNull([&] { return loadEngine(mLoader, readPlan(read), mErrors); });
    }
#endif
    void setGpuAllocator(IGpuAllocator* allocator) noexcept override { mLoader.allocator = allocator; }
    IPluginRegistry& getPluginRegistry() noexcept override { return mLoader.session->registry(); }
    ILogger* getLogger() const noexcept override { return mErrors.logger(); }
    bool setMaxThreads(int32_t threads) noexcept override {
        return mErrors.succeeds([&] { mLoader.threads = checkedCount(threads, "the number of threads"); });
    }
    int32_t getMaxThreads() const noexcept override { return threadsOrAll(mLoader.threads); }

    int32_t getNbDLACores() const noexcept override { return 0; }
    void setDLACore(int32_t core) noexcept override {
        if (core >= 0) {
            mErrors.refuse("there is no DLA");
        }
    }
    int32_t getDLACore() const noexcept override { return -1; }

    /// Kiln's lean runtime is this one, which opens the plans of all earlier releases.
    IRuntime* loadRuntime(char const* path) noexcept override {
        auto const load = [&] {
            std::unique_ptr<void, int (*)(void*)> const library(dlopen(required(path, "the path"), RTLD_LAZY), dlclose);
            if (!library || dlsym(library.get(), "kilnCreateHost") == nullptr) {
                fail("'", path, "' is no runtime of Kiln's: ", dlerror());
            }
            return new RuntimeImpl(*getLogger());
        };
        return mErrors.orNull(load, ErrorCode::kUNSUPPORTED_STATE);
    }
    void setEngineHostCodeAllowed(bool allowed) noexcept override { mAllowsHostCode = allowed; }
    bool getEngineHostCodeAllowed() const noexcept override { return mAllowsHostCode; }
    void setTemporaryDirectory(char const* path) noexcept override {
        mTemporaryFolder = path != nullptr ? std::optional<std::string>(path) : std::nullopt;
    }
    char const* getTemporaryDirectory() const noexcept override {
        return mTemporaryFolder ? mTemporaryFolder->c_str() : nullptr;
    }
    void setTempfileControlFlags(TempfileControlFlags flags) noexcept override {
        mErrors.succeeds([&] { mTempfileFlags = checkedMask<TempfileControlFlag>(flags, "flag"); });
    }
    TempfileControlFlags getTempfileControlFlags() const noexcept override { return mTempfileFlags; }

    Settings& settings() { return mLoader.settings; }

private:
    Loader mLoader;
    bool mAllowsHostCode = false;
    std::optional<std::string> mTemporaryFolder;
    TempfileControlFlags mTempfileFlags = (1U << EnumMax<TempfileControlFlag>()) - 1;
};

} // namespace
} // namespace kiln::api

void* createInferRuntime_INTERNAL(void* logger, int32_t version) noexcept {
    using namespace kiln::api;
    return createObject<IRuntime>(logger, version, [](ILogger& given) { return new RuntimeImpl(given); });
}

void kilnSetLoadSetting(nvinfer1::IRuntime* runtime, char const* key, char const* value) noexcept {
    static_cast<kiln::api::RuntimeImpl*>(runtime)->settings()[key] = value;
}
