#include "core/api/builder/job.h"
#include "core/api/common/memory.h"
#include "core/api/runtime/engine.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/streams.h"
#endif

namespace kiln::api {
namespace {

class BuilderImpl final : public Facade<IBuilder, apiv::VBuilder> {
public:
    explicit BuilderImpl(ILogger& logger) : Facade(Reporter(&logger)), mSession(std::make_shared<Session>(logger)) {}

    INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
        return mErrors.orNull([&] { return new NetworkImpl(mSession, mErrors, *this, flags); });
    }
    IBuilderConfig* createBuilderConfig() noexcept override {
        return mErrors.orNull([&] { return makeConfig(mSession, mErrors); });
    }
    IOptimizationProfile* createOptimizationProfile() noexcept override {
        return mErrors.orNull([&] { return mProfiles.emplace_back(std::make_shared<ProfileImpl>(mErrors)).get(); });
    }
    IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
        return mErrors.orNull([&] { return new HostMemory(planFor(network, config)); }, ErrorCode::kINVALID_CONFIG);
    }
    ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
        return mErrors.orNull([&] { return loadEngine(loader(), planFor(network, config), mErrors); },
                              ErrorCode::kINVALID_CONFIG);
    }
#ifdef KILN_TENSORRT_10
    bool buildSerializedNetworkToStream(INetworkDefinition& network, IBuilderConfig& config,
                                        IStreamWriter& writer) noexcept override {
        return mErrors.succeeds([&] { writePlan(planFor(network, config), writer); }, ErrorCode::kINVALID_CONFIG);
    }
#endif
    bool isNetworkSupported(INetworkDefinition const& network, IBuilderConfig const& config) const noexcept override {
        return mErrors.succeeds([&] { jobFor(network, config); }, ErrorCode::kINVALID_CONFIG);
    }

    void setMaxBatchSize(int32_t size) noexcept override {
        mErrors.succeeds([&] { mValues.maxBatchSize = checkedCount(size, "the batch size"); });
    }
    int32_t getMaxBatchSize() const noexcept override { return mValues.maxBatchSize; }
    void setGpuAllocator(IGpuAllocator* allocator) noexcept override { mValues.allocator = allocator; }
    bool setMaxThreads(int32_t threads) noexcept override {
        return mErrors.succeeds([&] { mValues.threads = checkedCount(threads, "the number of threads"); });
    }
    int32_t getMaxThreads() const noexcept override { return threadsOrAll(mValues.threads); }
    void reset() noexcept override { mValues = {}; }
    ILogger* getLogger() const noexcept override { return &mSession->logger(); }
    IPluginRegistry& getPluginRegistry() noexcept override { return mSession->registry(); }

    bool platformHasFastFp16() const noexcept override { return computesIn(Type::kFloat16); }
    bool platformHasFastInt8() const noexcept override { return computesIn(Type::kInt8); }
    /// The hardware that has BF16 has TF32.
    bool platformHasTf32() const noexcept override { return computesIn(Type::kBFloat16); }
    int32_t getNbDLACores() const noexcept override { return 0; }
    int32_t getMaxDLABatchSize() const noexcept override { return 0; }

private:
    BuildJob jobFor(INetworkDefinition const& network, IBuilderConfig const& config) const {
        return {static_cast<NetworkImpl const&>(network), valuesOf(config), mValues, mErrors};
    }
    Loader loader() const { return {mSession, mValues.allocator, mValues.threads}; }
    std::string planFor(INetworkDefinition const& network, IBuilderConfig const& config) const {
        std::string plan = jobFor(network, config).run();
#ifdef KILN_TENSORRT_10
        if (config.getFlag(BuilderFlag::kSTRIP_PLAN)) {
            return strippedPlan(LoadedEngine(loader(), plan));
        }
#endif
        return plan;
    }
    bool computesIn(Type type) const {
        return mErrors.valueOr(
            false, [&] { return mSession->host().device().computesIn(type); }, ErrorCode::kFAILED_INITIALIZATION);
    }

    std::shared_ptr<Session> mSession;
    BuilderValues mValues;
    std::vector<std::shared_ptr<ProfileImpl>> mProfiles;
};

} // namespace
} // namespace kiln::api

void* createInferBuilder_INTERNAL(void* logger, int32_t version) noexcept {
    using namespace kiln::api;
    return createObject<IBuilder>(logger, version, [](ILogger& given) { return new BuilderImpl(given); });
}
