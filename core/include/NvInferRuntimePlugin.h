// Layers that a program supplies itself. These three interfaces see dimensions without the batch.
#pragma once

#include "NvInferRuntimeBase.h"

namespace nvinfer1 {

using PluginFormat = TensorFormat;

struct KILN_VERSIONED PluginTensorDesc {
    Dims dims;
    DataType type;
    TensorFormat format;
    /// An INT8 element stands for itself times this.
    float scale;
};

#ifdef KILN_TENSORRT_10
constexpr int32_t kPLUGIN_VERSION_PYTHON_BIT = 0x40;
enum class PluginVersion : uint8_t {
    kV2 = 0,
    kV2_EXT = 1,
    kV2_IOEXT = 2,
    kV2_DYNAMICEXT = 3,
    kV2_DYNAMICEXT_PYTHON = 67
};
enum class PluginCreatorVersion : int32_t { kV1 = 0, kV1_PYTHON = 64 };
#else
enum class PluginVersion : uint8_t { kV2 = 0, kV2_EXT = 1, kV2_IOEXT = 2, kV2_DYNAMICEXT = 3 };
#endif

namespace impl {
KILN_VERSIONED constexpr int32_t versionOf(PluginVersion kind) {
    return static_cast<int32_t>(kind) << 24 | NV_TENSORRT_VERSION;
}
} // namespace impl

class KILN_VERSIONED IPluginV2 {
public:
    /// The top byte is a PluginVersion, which tells the interface.
    virtual int32_t getTensorRTVersion() const noexcept { return impl::versionOf(PluginVersion::kV2); }
    virtual char const* getPluginType() const noexcept = 0;
    virtual char const* getPluginVersion() const noexcept = 0;
    virtual int32_t getNbOutputs() const noexcept = 0;
    virtual Dims getOutputDimensions(int32_t index, Dims const* inputs, int32_t nbInputs) noexcept = 0;
    virtual bool supportsFormat(DataType type, PluginFormat format) const noexcept = 0;
    virtual void configureWithFormat(Dims const* inputs, int32_t nbInputs, Dims const* outputs, int32_t nbOutputs,
                                     DataType type, PluginFormat format, int32_t maxBatchSize) noexcept = 0;
    /// Like enqueue(), it gives 0 for success.
    virtual int32_t initialize() noexcept = 0;
    virtual void terminate() noexcept = 0;
    virtual size_t getWorkspaceSize(int32_t maxBatchSize) const noexcept = 0;
    virtual int32_t enqueue(int32_t batchSize, void const* const* inputs, void* const* outputs, void* workspace,
                            cudaStream_t stream) noexcept = 0;
    virtual size_t getSerializationSize() const noexcept = 0;
    virtual void serialize(void* buffer) const noexcept = 0;
    virtual void destroy() noexcept = 0;
    /// Each context runs a clone, which shares what initialize() made.
    virtual IPluginV2* clone() const noexcept = 0;
    virtual void setPluginNamespace(char const* pluginNamespace) noexcept = 0;
    virtual char const* getPluginNamespace() const noexcept = 0;
    virtual ~IPluginV2() noexcept = default;
};

/// Adds output types of its own, and inputs that are shared by the whole batch.
class KILN_VERSIONED IPluginV2Ext : public IPluginV2 {
public:
    virtual DataType getOutputDataType(int32_t index, DataType const* inputTypes, int32_t nbInputs) const noexcept = 0;
    virtual bool isOutputBroadcastAcrossBatch(int32_t index, bool const* inputIsBroadcast,
                                              int32_t nbInputs) const noexcept = 0;
    virtual bool canBroadcastInputAcrossBatch(int32_t index) const noexcept = 0;
    virtual void configurePlugin(Dims const* inputs, int32_t nbInputs, Dims const* outputs, int32_t nbOutputs,
                                 DataType const* inputTypes, DataType const* outputTypes, bool const* inputIsBroadcast,
                                 bool const* outputIsBroadcast, PluginFormat floatFormat,
                                 int32_t maxBatchSize) noexcept = 0;
    /// A handle is null unless the engine runs on CUDA and the plugin's binary links that vendor library.
    virtual void attachToContext(cudnnContext* /*cudnn*/, cublasContext* /*cublas*/,
                                 IGpuAllocator* /*allocator*/) noexcept {}
    virtual void detachFromContext() noexcept {}
    IPluginV2Ext* clone() const noexcept override = 0;

protected:
    int32_t getTensorRTVersion() const noexcept override { return impl::versionOf(PluginVersion::kV2_EXT); }
    void configureWithFormat(Dims const*, int32_t, Dims const*, int32_t, DataType, PluginFormat,
                             int32_t) noexcept override {}
};

/// Adds a type and a format for each tensor.
class KILN_VERSIONED IPluginV2IOExt : public IPluginV2Ext {
public:
    virtual void configurePlugin(PluginTensorDesc const* inputs, int32_t nbInputs, PluginTensorDesc const* outputs,
                                 int32_t nbOutputs) noexcept = 0;
    /// `tensors` has the inputs, then the outputs. Those after `position` are not decided yet.
    virtual bool supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors, int32_t nbInputs,
                                           int32_t nbOutputs) const noexcept = 0;

protected:
    int32_t getTensorRTVersion() const noexcept override { return impl::versionOf(PluginVersion::kV2_IOEXT); }

private:
    // Superseded, and never called.
    bool supportsFormat(DataType, PluginFormat) const noexcept final { return false; }
    void configurePlugin(Dims const*, int32_t, Dims const*, int32_t, DataType const*, DataType const*, bool const*,
                         bool const*, PluginFormat, int32_t) noexcept final {}
};

enum class PluginFieldType : int32_t {
    kFLOAT16 = 0,
    kFLOAT32 = 1,
    kFLOAT64 = 2,
    kINT8 = 3,
    kINT16 = 4,
    kINT32 = 5,
    kCHAR = 6,
    kDIMS = 7,
    kUNKNOWN = 8,
#ifdef KILN_TENSORRT_10
    kBF16 = 9,
    kINT64 = 10,
    kFP8 = 11,
    kINT4 = 12,
    kFP4 = 13,
#endif
};

/// A named, borrowed array of `length` items.
class PluginField {
public:
    PluginField(char const* fieldName = nullptr, void const* items = nullptr,
                PluginFieldType itemType = PluginFieldType::kUNKNOWN, int32_t itemCount = 0) noexcept
        : name(fieldName), data(items), type(itemType), length(itemCount) {}

    char const* name;
    void const* data;
    PluginFieldType type;
    int32_t length;
};

struct PluginFieldCollection {
    int32_t nbFields;
    PluginField const* fields;
};

#ifdef KILN_TENSORRT_10
class IPluginCreatorInterface : public IVersionedInterface {};
#endif

/// Makes the plugins of one type and version, from fields or from what one of them serialized.
#ifdef KILN_TENSORRT_10
class KILN_VERSIONED IPluginCreator : public IPluginCreatorInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"PLUGIN CREATOR_V1", 1, 0}; }
#else
class IPluginCreator {
public:
#endif
    virtual int32_t getTensorRTVersion() const noexcept { return NV_TENSORRT_VERSION; }
    virtual char const* getPluginName() const noexcept = 0;
    virtual char const* getPluginVersion() const noexcept = 0;
    virtual PluginFieldCollection const* getFieldNames() noexcept = 0;
    virtual IPluginV2* createPlugin(char const* name, PluginFieldCollection const* fields) noexcept = 0;
    virtual IPluginV2* deserializePlugin(char const* name, void const* data, size_t size) noexcept = 0;
    virtual void setPluginNamespace(char const* pluginNamespace) noexcept = 0;
    virtual char const* getPluginNamespace() const noexcept = 0;
    virtual ~IPluginCreator() = default; // NOLINT(modernize-use-override): in 8.6 it has no base.
};

} // namespace nvinfer1
