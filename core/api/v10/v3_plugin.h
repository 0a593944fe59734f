// An IPluginV3 as the V2 plugin that the rest of the library knows how to negotiate with, store and run.
#pragma once

#include "core/api/common/creation.h"
#include "core/api/plugins/v2_plugin.h"

#include <kiln/sdk/graph.h>

#include <optional>

namespace kiln::api {

class V3Plugin final : public IPluginV2DynamicExt, private IPluginResourceContext {
public:
    /// Takes `plugin` over. One that comes from a plan has the size of its workspace from there.
    V3Plugin(IPluginV3* plugin, std::string space, std::optional<uint64_t> workspaceBytes = {});
    static PluginPtr cloning(IPluginV3& plugin);
    /// Null for any other plugin.
    static V3Plugin* from(IPluginV2& plugin) {
        return plugin.getTensorRTVersion() == kVersion ? static_cast<V3Plugin*>(&plugin) : nullptr;
    }

    IPluginV3& wrapped() const { return *mPlugin; }
    void setShapeValues(std::vector<Shape> const& shapeValues) { mShapeValues = shapeValues; }
    /// For supportsFormatCombination, whose V2 form is told no ranges.
    void setRanges(PluginTensors const& tensors) { mRanges = tensors; }
    char const* metadata() const { return build().getMetadataString(); }
    /// Its node gives the outputs at their bounds, which outputShapes() has worked out.
    Values cutToLengths(Graph const& graph, Values const& bounded) const;
    char const* timingCacheId() const { return build().getTimingCacheID(); }
    int32_t combinationLimit() const { return build().getFormatCombinationLimit(); }
    Ints tactics() const;
    void setTactic(int32_t tactic);

    // These take the place of V2 methods that could not report a failure.
    std::vector<Shape> outputShapes(std::vector<Shape> const& inputs);
    std::vector<DataType> outputTypes(Span<DataType> inputTypes) const;
    Ints aliasedInputs() const;
    void configure(PluginTensors const& tensors, int32_t inputs);

    int32_t getTensorRTVersion() const noexcept override { return kVersion; }
    char const* getPluginType() const noexcept override { return core().getPluginName(); }
    char const* getPluginVersion() const noexcept override { return core().getPluginVersion(); }
    char const* getPluginNamespace() const noexcept override { return mSpace.c_str(); }
    void setPluginNamespace(char const* space) noexcept override { mSpace = space; }
    int32_t getNbOutputs() const noexcept override { return mOutputCount; }
    bool supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors, int32_t inputs,
                                   int32_t outputs) noexcept override;
    size_t getWorkspaceSize(PluginTensorDesc const*, int32_t, PluginTensorDesc const*,
                            int32_t) const noexcept override {
        return mWorkspaceBytes;
    }
    /// Takes the fields to serialize, in a build.
    int32_t initialize() noexcept override;
    void terminate() noexcept override {}
    size_t getSerializationSize() const noexcept override { return mState.size(); }
    void serialize(void* buffer) const noexcept override { mState.copy(static_cast<char*>(buffer), mState.size()); }
    void attachToContext(cudnnContext* cudnn, cublasContext* cublas, IGpuAllocator* allocator) noexcept override;
    void detachFromContext() noexcept override { mPlugin.reset(); }
    int32_t enqueue(PluginTensorDesc const* inputDescs, PluginTensorDesc const* outputDescs, void const* const* inputs,
                    void* const* outputs, void* workspace, cudaStream_t stream) noexcept override {
        return runtime().enqueue(inputDescs, outputDescs, inputs, outputs, workspace, stream);
    }
    IPluginV2DynamicExt* clone() const noexcept override;
    void destroy() noexcept override { delete this; }

    DimsExprs getOutputDimensions(int32_t, DimsExprs const*, int32_t, IExprBuilder&) noexcept override {
        return {-1, {}};
    }
    DataType getOutputDataType(int32_t, DataType const*, int32_t) const noexcept override { return {}; }
    void configurePlugin(DynamicPluginTensorDesc const*, int32_t, DynamicPluginTensorDesc const*,
                         int32_t) noexcept override {}

private:
    friend class V3Creator;

    /// No release has the number in its low bytes.
    static constexpr int32_t kVersion = static_cast<int32_t>(PluginVersion::kV2_DYNAMICEXT) << 24 | 0xffffff;

    V3Plugin(V3Plugin const&) = default;

    IPluginV3OneCore& core() const {
        return *static_cast<IPluginV3OneCore*>(mPlugin->getCapabilityInterface(PluginCapabilityType::kCORE));
    }
    IPluginV3OneRuntime& runtime() const {
        return *static_cast<IPluginV3OneRuntime*>(mPlugin->getCapabilityInterface(PluginCapabilityType::kRUNTIME));
    }
    IPluginV3OneBuild& build() const;
    void check(int32_t status, char const* method) const;
    IGpuAllocator* getGpuAllocator() const noexcept override { return mAllocator; }
    IErrorRecorder* getErrorRecorder() const noexcept override { return nullptr; }

    std::shared_ptr<void const> mFieldTexts;
    std::shared_ptr<IPluginV3> mPlugin;
    std::string mSpace;
    bool mIsBuilding;
    bool mIsConfigured = false;
    uint64_t mWorkspaceBytes;
    int32_t mOutputCount = 0;
    std::string mState;
    std::vector<Shape> mShapeValues;
    PluginTensors mRanges;
    /// For each axis of each output: the output that gives its length, or -1.
    std::vector<std::vector<int32_t>> mSizeOutputs;
    IGpuAllocator* mAllocator = nullptr;
    bool mIsAttached = false;
};

/// Makes V3Plugins, for the parsers and the plans that look a V2 creator up.
class V3Creator final : public IPluginCreator {
public:
    explicit V3Creator(IPluginCreatorV3One& creator) : mCreator(creator) {}

    char const* getPluginName() const noexcept override { return mCreator.getPluginName(); }
    char const* getPluginVersion() const noexcept override { return mCreator.getPluginVersion(); }
    PluginFieldCollection const* getFieldNames() noexcept override { return mCreator.getFieldNames(); }
    IPluginV2* createPlugin(char const* name, PluginFieldCollection const* fields) noexcept override;
    IPluginV2* deserializePlugin(char const* name, void const* data, size_t size) noexcept override;
    void setPluginNamespace(char const* /*space*/) noexcept override {}
    char const* getPluginNamespace() const noexcept override { return mCreator.getPluginNamespace(); }

private:
    IPluginCreatorV3One& mCreator;
};

} // namespace kiln::api
