// The four V2 interfaces as one. All shapes here have the batch; it is hidden from those that do not see it.
#pragma once

#include "core/api/common/convert.h"

#include <kiln/sdk/run.h>

#include <span>

namespace kiln::api {

/// A plugin's inputs, then its outputs.
using PluginTensors = std::vector<DynamicPluginTensorDesc>;

/// Borrows the plugin.
class V2Plugin {
public:
    V2Plugin(IPluginV2& plugin, size_t inputCount);

    bool seesBatch() const { return mVersion == PluginVersion::kV2_DYNAMICEXT; }
    bool seesScales() const { return seesBatch() || mVersion == PluginVersion::kV2_IOEXT; }
    std::vector<Shape> outputShapes(std::vector<Shape> const& inputs) const;
    DataType outputType(size_t index, Span<DataType> inputTypes) const;
    /// For each output, the input that it starts as, or -1. It may be empty.
    Ints aliasedInputs() const;
    /// Those of an IPluginV3 that was configured for a build.
    Ints tactics() const;
    void setTactic(int64_t tactic) const;

    /// Describes a tensor to the plugin: -1 and a range where its shape varies.
    DynamicPluginTensorDesc describe(Shape const& shape, DataType type, TensorFormat format) const;
    /// Gives each tensor a type and a format that the plugin supports. `floats` are the types to try first for
    /// the floating ones; with none, they keep their own.
    void negotiate(PluginTensors& tensors, std::vector<DataType> const& floats) const;
    void configure(PluginTensors const& tensors, int32_t maxBatch) const;
    /// At the largest shapes.
    size_t workspaceBytes(PluginTensors const& tensors, int32_t maxBatch) const;

    void initialize() const;
    void attach(cudnnContext* cudnn, cublasContext* cublas, IGpuAllocator& allocator) const;
    void detach() const;
    /// `descs` and `addresses` have the inputs, then the outputs.
    void enqueue(Span<PluginTensorDesc> descs, int32_t batch, std::span<void*> addresses, void* workspace,
                 void* stream) const;

private:
    class Negotiation;

    template <typename Interface>
    Interface& as() const {
        return static_cast<Interface&>(mPlugin);
    }
    bool supports(size_t position, std::vector<PluginTensorDesc> const& descs) const;
    void check(int32_t status, char const* method) const;

    IPluginV2& mPlugin;
    PluginVersion mVersion;
    int32_t mInputs;
    int32_t mOutputs;
};

inline bool isFloating(DataType type) { return type == DataType::kFLOAT || type == DataType::kHALF; }
std::vector<PluginTensorDesc> descsOf(PluginTensors const& tensors);

} // namespace kiln::api
