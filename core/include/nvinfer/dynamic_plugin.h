// Plugins whose shapes vary. They see every dimension, the batch included.
#pragma once

#include "object.h"

namespace nvinfer1 {

enum class DimensionOperation : int32_t {
    kSUM = 0,
    kPROD = 1,
    kMAX = 2,
    kMIN = 3,
    kSUB = 4,
    kEQUAL = 5,
    kLESS = 6,
    kFLOOR_DIV = 7,
    kCEIL_DIV = 8,
};
KILN_ENUM_COUNT(DimensionOperation, 9);

namespace apiv {
class VDimensionExpr : public VRoot {
public:
    virtual bool isConstant() const noexcept = 0;
    virtual KILN_LENGTH getConstantValue() const noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual bool isSizeTensor() const noexcept = 0;
#endif
};
} // namespace apiv

/// A length in terms of the inputs' lengths. It lasts for the call that got it.
class KILN_VERSIONED IDimensionExpr : public INoCopy {
public:
    bool isConstant() const noexcept { return mImpl->isConstant(); }
    /// The type's least number when it is not constant.
    KILN_LENGTH getConstantValue() const noexcept { return mImpl->getConstantValue(); }

#ifdef KILN_TENSORRT_10
    bool isSizeTensor() const noexcept { return mImpl->isSizeTensor(); }
#endif

protected:
    ~IDimensionExpr() noexcept override = default;
    apiv::VDimensionExpr* mImpl = nullptr;
};

namespace apiv {
class VExprBuilder : public VRoot {
public:
    virtual IDimensionExpr const* constant(KILN_LENGTH value) noexcept = 0;
    virtual IDimensionExpr const* operation(DimensionOperation op, IDimensionExpr const& left,
                                            IDimensionExpr const& right) noexcept = 0;
#ifdef KILN_TENSORRT_10
    virtual IDimensionExpr const* declareSizeTensor(int32_t output, IDimensionExpr const& opt,
                                                    IDimensionExpr const& upper) noexcept = 0;
#endif
};
} // namespace apiv

class IExprBuilder : public INoCopy {
public:
    IDimensionExpr const* constant(KILN_LENGTH value) noexcept { return mImpl->constant(value); }
    IDimensionExpr const* operation(DimensionOperation op, IDimensionExpr const& left,
                                    IDimensionExpr const& right) noexcept {
        return mImpl->operation(op, left, right);
    }

#ifdef KILN_TENSORRT_10
    /// A length that the scalar output `output` of an IPluginV3 gives, up to `upper`. It may be in no operation.
    IDimensionExpr const* declareSizeTensor(int32_t output, IDimensionExpr const& opt,
                                            IDimensionExpr const& upper) noexcept {
        return mImpl->declareSizeTensor(output, opt, upper);
    }
#endif

protected:
    ~IExprBuilder() noexcept override = default;
    apiv::VExprBuilder* mImpl = nullptr;
};

class KILN_VERSIONED DimsExprs {
public:
    int32_t nbDims;
    IDimensionExpr const* d[Dims::MAX_DIMS];
};

struct KILN_VERSIONED DynamicPluginTensorDesc {
    /// During the build, a length that varies is -1.
    PluginTensorDesc desc;
    Dims min;
    Dims max;
#ifdef KILN_TENSORRT_10
    Dims opt;
#endif
};

class KILN_VERSIONED IPluginV2DynamicExt : public IPluginV2Ext {
public:
    static constexpr int32_t kFORMAT_COMBINATION_LIMIT = 100;

    IPluginV2DynamicExt* clone() const noexcept override = 0;
    virtual DimsExprs getOutputDimensions(int32_t index, DimsExprs const* inputs, int32_t nbInputs,
                                          IExprBuilder& builder) noexcept = 0;
    /// As in IPluginV2IOExt.
    virtual bool supportsFormatCombination(int32_t position, PluginTensorDesc const* tensors, int32_t nbInputs,
                                           int32_t nbOutputs) noexcept = 0;
    /// Called during the build, and before each run whose shapes differ from the last.
    virtual void configurePlugin(DynamicPluginTensorDesc const* inputs, int32_t nbInputs,
                                 DynamicPluginTensorDesc const* outputs, int32_t nbOutputs) noexcept = 0;
    virtual size_t getWorkspaceSize(PluginTensorDesc const* inputs, int32_t nbInputs, PluginTensorDesc const* outputs,
                                    int32_t nbOutputs) const noexcept = 0;
    virtual int32_t enqueue(PluginTensorDesc const* inputDescs, PluginTensorDesc const* outputDescs,
                            void const* const* inputs, void* const* outputs, void* workspace,
                            cudaStream_t stream) noexcept = 0;

protected:
    int32_t getTensorRTVersion() const noexcept override { return impl::versionOf(PluginVersion::kV2_DYNAMICEXT); }

private:
    // Superseded, and never called.
    Dims getOutputDimensions(int32_t, Dims const*, int32_t) noexcept final { return {-1, {}}; }
    bool supportsFormat(DataType, PluginFormat) const noexcept final { return false; }
    size_t getWorkspaceSize(int32_t) const noexcept final { return 0; }
    int32_t enqueue(int32_t, void const* const*, void* const*, void*, cudaStream_t) noexcept final { return 1; }
    bool canBroadcastInputAcrossBatch(int32_t) const noexcept final { return true; }
    bool isOutputBroadcastAcrossBatch(int32_t, bool const*, int32_t) const noexcept final { return false; }
    void configurePlugin(Dims const*, int32_t, Dims const*, int32_t, DataType const*, DataType const*, bool const*,
                         bool const*, PluginFormat, int32_t) noexcept final {}
};

} // namespace nvinfer1
