// A TensorRT plugin library as its users write them. "Times" multiplies by its field "factor", on the host.
#include <NvInfer.h>

#include <cstring>

namespace {

using namespace nvinfer1;

struct Times final : IPluginV2 {
    explicit Times(float by) : factor(by) {}

    char const* getPluginType() const noexcept override { return "Times"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    int32_t getNbOutputs() const noexcept override { return 1; }
    Dims getOutputDimensions(int32_t, Dims const* inputs, int32_t) noexcept override { return inputs[0]; }
    bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
        return type == DataType::kFLOAT && format == PluginFormat::kLINEAR;
    }
    void configureWithFormat(Dims const* inputs, int32_t, Dims const*, int32_t, DataType, PluginFormat,
                             int32_t) noexcept override {
        length = inputs[0].d[0];
    }
    int32_t initialize() noexcept override { return 0; }
    void terminate() noexcept override {}
    size_t getWorkspaceSize(int32_t) const noexcept override { return 0; }
    int32_t enqueue(int32_t batch, void const* const* inputs, void* const* outputs, void*,
                    cudaStream_t) noexcept override {
        for (int32_t index = 0; index < batch * length; ++index) {
            static_cast<float*>(outputs[0])[index] = factor * static_cast<float const*>(inputs[0])[index];
        }
        return 0;
    }
    size_t getSerializationSize() const noexcept override { return sizeof factor; }
    void serialize(void* buffer) const noexcept override { std::memcpy(buffer, &factor, sizeof factor); }
    void destroy() noexcept override { delete this; }
    IPluginV2* clone() const noexcept override { return new Times(factor); }
    void setPluginNamespace(char const*) noexcept override {}
    char const* getPluginNamespace() const noexcept override { return ""; }

    float factor;
    int32_t length = 0;
};

struct TimesCreator final : IPluginCreator {
    char const* getPluginName() const noexcept override { return "Times"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    PluginFieldCollection const* getFieldNames() noexcept override { return &fields; }
    IPluginV2* createPlugin(char const* name, PluginFieldCollection const* given) noexcept override {
        return given->nbFields == 1 ? deserializePlugin(name, given->fields[0].data, sizeof(float)) : nullptr;
    }
    IPluginV2* deserializePlugin(char const*, void const* data, size_t size) noexcept override {
        auto* const plugin = new Times(0);
        std::memcpy(&plugin->factor, data, size);
        return plugin;
    }
    void setPluginNamespace(char const*) noexcept override {}
    char const* getPluginNamespace() const noexcept override { return ""; }

    PluginField field{"factor", nullptr, PluginFieldType::kFLOAT32, 1};
    PluginFieldCollection fields{1, &field};
};

REGISTER_TENSORRT_PLUGIN(TimesCreator);

} // namespace
