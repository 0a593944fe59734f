// A TensorRT 10 plugin library that lists its creators. "Positives" keeps the positive elements of a vector, on the
// host, but no more than its shape input says. Its second output is their number.
#include <NvInfer.h>

namespace {

using namespace nvinfer1;

struct Positives final : IPluginV3, IPluginV3OneCore, IPluginV3OneBuild, IPluginV3OneRuntime {
    IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
        switch (type) {
        case PluginCapabilityType::kBUILD: return static_cast<IPluginV3OneBuild*>(this);
        case PluginCapabilityType::kRUNTIME: return static_cast<IPluginV3OneRuntime*>(this);
        default: return static_cast<IPluginV3OneCore*>(this);
        }
    }
    IPluginV3* clone() noexcept override { return new Positives; }
    char const* getPluginName() const noexcept override { return "Positives"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    char const* getPluginNamespace() const noexcept override { return ""; }

    int32_t getNbOutputs() const noexcept override { return 2; }
    int32_t getOutputDataTypes(DataType* types, int32_t, DataType const*, int32_t) const noexcept override {
        types[0] = DataType::kFLOAT;
        types[1] = DataType::kINT32;
        return 0;
    }
    int32_t getOutputShapes(DimsExprs const*, int32_t, DimsExprs const* shapeInputs, int32_t shapeCount,
                            DimsExprs* outputs, int32_t, IExprBuilder& builder) noexcept override {
        if (shapeCount != 1) {
            return 1;
        }
        outputs[0] = {1, {builder.declareSizeTensor(1, *shapeInputs[0].d[0], *shapeInputs[0].d[0])}};
        outputs[1].nbDims = 0;
        return 0;
    }
    bool supportsFormatCombination(int32_t position, DynamicPluginTensorDesc const* tensors, int32_t,
                                   int32_t) noexcept override {
        return tensors[position].desc.type != DataType::kHALF;
    }
    int32_t configurePlugin(DynamicPluginTensorDesc const*, int32_t, DynamicPluginTensorDesc const*,
                            int32_t) noexcept override {
        return 0;
    }

    int32_t onShapeChange(PluginTensorDesc const*, int32_t, PluginTensorDesc const*, int32_t) noexcept override {
        return 0;
    }
    int32_t enqueue(PluginTensorDesc const* inputDescs, PluginTensorDesc const* outputDescs, void const* const* inputs,
                    void* const* outputs, void*, cudaStream_t) noexcept override {
        int32_t& count = *static_cast<int32_t*>(outputs[1]) = 0;
        for (int64_t index = 0; index < inputDescs[0].dims.d[0] && count < outputDescs[0].dims.d[0]; ++index) {
            if (float const element = static_cast<float const*>(inputs[0])[index]; element > 0) {
                static_cast<float*>(outputs[0])[count++] = element;
            }
        }
        return 0;
    }
    IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
    PluginFieldCollection const* getFieldsToSerialize() noexcept override { return nullptr; }
};

struct PositivesCreator final : IPluginCreatorV3One {
    IPluginV3* createPlugin(char const*, PluginFieldCollection const*, TensorRTPhase) noexcept override {
        return new Positives;
    }
    PluginFieldCollection const* getFieldNames() noexcept override { return nullptr; }
    char const* getPluginName() const noexcept override { return "Positives"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    char const* getPluginNamespace() const noexcept override { return ""; }
};

} // namespace

extern "C" __attribute__((visibility("default"))) IPluginCreatorInterface* const* getCreators(int32_t& count) {
    static PositivesCreator creator;
    static IPluginCreatorInterface* const list[] = {&creator};
    return count = 1, list;
}
