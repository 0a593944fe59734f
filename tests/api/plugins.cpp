#include "tests/api/plugins.h"

#include <cstring>
#include <utility>

namespace kiln::test {
namespace {

std::string calls;
int live = 0;

IPluginV2* create(RepeatState const& state);

template <typename Interface>
class Repeat : public Interface {
public:
    explicit Repeat(RepeatState const& state) : mState(state) { ++live; }

    char const* getPluginType() const noexcept override { return "Repeat"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    int32_t getNbOutputs() const noexcept override { return 1; }
    int32_t initialize() noexcept override { return calls += "initialize ", 0; }
    void terminate() noexcept override { calls += "terminate "; }
    size_t getSerializationSize() const noexcept override { return sizeof mState; }
    void serialize(void* buffer) const noexcept override {
        calls += "serialize ";
        std::memcpy(buffer, &mState, sizeof mState);
    }
    void destroy() noexcept override {
        --live;
        delete this;
    }
    Interface* clone() const noexcept override { return static_cast<Interface*>(create(mState)); }
    void setPluginNamespace(char const* /*space*/) noexcept override {}
    char const* getPluginNamespace() const noexcept override { return ""; }

protected:
    static constexpr size_t kWorkspace = 4096;

    void configure(Dims const& input) {
        calls += "configure ";
        mState.input = input;
    }
    bool supports(PluginTensorDesc const& desc) const {
        bool const isInt8 = mState.alsoTakesInt8 && desc.type == DataType::kINT8;
        return (desc.type == mState.type || isInt8) && desc.format == mState.format;
    }

    /// A negative factor fails. In a vectorised format, each element becomes its place in memory instead.
    int32_t repeat(int32_t batch, void const* input, void* output, void* workspace) const {
        calls += "enqueue ";
        upload(workspace, DataType::kINT8, Numbers(kWorkspace));
        size_t count = batch;
        for (int32_t const length : lengths(mState.input)) {
            count *= length;
        }
        Numbers const values =
            mState.format == TensorFormat::kLINEAR ? download(input, mState.type, count) : ramp(count);
        auto const width = static_cast<size_t>(mState.input.d[mState.input.nbDims - 1]);
        Numbers results(count * mState.copies);
        for (size_t index = 0; index < results.size(); ++index) {
            results[index] =
                mState.factor * mState.rescale * values[index / (width * mState.copies) * width + index % width];
        }
        upload(output, mState.type, results);
        return mState.factor < 0 ? 7 : 0;
    }

    RepeatState mState;
};

template <typename Base>
struct WithoutBatch : Base {
    using Base::Base;

    Dims getOutputDimensions(int32_t, Dims const* inputs, int32_t) noexcept override {
        Dims output = inputs[0];
        output.d[output.nbDims - 1] *= this->mState.copies;
        return output;
    }
    size_t getWorkspaceSize(int32_t) const noexcept override { return Base::kWorkspace; }
    int32_t enqueue(int32_t batch, void const* const* inputs, void* const* outputs, void* workspace,
                    cudaStream_t) noexcept override {
        return this->repeat(batch, inputs[0], outputs[0], workspace);
    }
};

template <typename Interface>
struct Extended : Repeat<Interface> {
    using Repeat<Interface>::Repeat;

    DataType getOutputDataType(int32_t, DataType const* types, int32_t) const noexcept override { return types[0]; }
    void attachToContext(cudnnContext* cudnn, cublasContext* cublas, IGpuAllocator* allocator) noexcept override {
        calls += "attach ";
        EXPECT_EQ(cudnn, nullptr);
        EXPECT_EQ(static_cast<void*>(cublas), isOnGpu() ? &calls : nullptr);
        void* const block = allocator->allocate(16, 16, 0);
        EXPECT_NE(block, nullptr);
        allocator->deallocate(block);
    }
    void detachFromContext() noexcept override { calls += "detach "; }
};

template <typename Interface>
struct Unshared : WithoutBatch<Extended<Interface>> {
    using WithoutBatch<Extended<Interface>>::WithoutBatch;

    bool isOutputBroadcastAcrossBatch(int32_t, bool const*, int32_t) const noexcept override { return false; }
    bool canBroadcastInputAcrossBatch(int32_t) const noexcept override { return false; }
};

struct Plain final : WithoutBatch<Repeat<IPluginV2>> {
    using WithoutBatch::WithoutBatch;

    bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
        return supports({{}, type, format});
    }
    void configureWithFormat(Dims const* inputs, int32_t, Dims const*, int32_t, DataType, PluginFormat,
                             int32_t) noexcept override {
        configure(inputs[0]);
    }
};

struct Ext final : Unshared<IPluginV2Ext> {
    using Unshared::Unshared;

    bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
        return supports({{}, type, format});
    }
    void configurePlugin(Dims const* inputs, int32_t, Dims const*, int32_t, DataType const*, DataType const*,
                         bool const*, bool const*, PluginFormat, int32_t) noexcept override {
        configure(inputs[0]);
    }
};

struct IOExt final : Unshared<IPluginV2IOExt> {
    using Unshared::Unshared;

    bool supportsFormatCombination(int32_t position, PluginTensorDesc const* descs, int32_t,
                                   int32_t) const noexcept override {
        return supports(descs[position]);
    }
    void configurePlugin(PluginTensorDesc const* inputs, int32_t, PluginTensorDesc const* outputs,
                         int32_t) noexcept override {
        configure(inputs[0].dims);
        mState.type = inputs[0].type;
        mState.rescale = inputs[0].scale / outputs[0].scale;
    }
};

struct Dynamic final : Extended<IPluginV2DynamicExt> {
    using Extended::Extended;

    DimsExprs getOutputDimensions(int32_t, DimsExprs const* inputs, int32_t, IExprBuilder& builder) noexcept override {
        DimsExprs output = inputs[0];
        IDimensionExpr const*& last = output.d[output.nbDims - 1];
        last = builder.operation(DimensionOperation::kPROD, *last, *builder.constant(mState.copies));
        return output;
    }
    bool supportsFormatCombination(int32_t position, PluginTensorDesc const* descs, int32_t,
                                   int32_t) noexcept override {
        return supports(descs[position]);
    }
    void configurePlugin(DynamicPluginTensorDesc const* inputs, int32_t, DynamicPluginTensorDesc const* outputs,
                         int32_t) noexcept override {
        configure(inputs[0].desc.dims);
        calls += "up-to-" + std::to_string(lengths(outputs[0].max).back()) + " ";
    }
    size_t getWorkspaceSize(PluginTensorDesc const*, int32_t, PluginTensorDesc const*,
                            int32_t) const noexcept override {
        return kWorkspace;
    }
    int32_t enqueue(PluginTensorDesc const* descs, PluginTensorDesc const*, void const* const* inputs,
                    void* const* outputs, void* workspace, cudaStream_t) noexcept override {
        EXPECT_EQ(lengths(descs[0].dims), lengths(mState.input));
        return repeat(1, inputs[0], outputs[0], workspace);
    }
};

IPluginV2* create(RepeatState const& state) {
    switch (state.interface) {
    case PluginVersion::kV2: return new Plain(state);
    case PluginVersion::kV2_EXT: return new Ext(state);
    case PluginVersion::kV2_IOEXT: return new IOExt(state);
    default: return new Dynamic(state);
    }
}

class RepeatCreator final : public IPluginCreator {
    char const* getPluginName() const noexcept override { return "Repeat"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    PluginFieldCollection const* getFieldNames() noexcept override { return &mCollection; }
    IPluginV2* createPlugin(char const*, PluginFieldCollection const* given) noexcept override {
        RepeatState state;
        for (int32_t index = 0; index < given->nbFields; ++index) {
            PluginField const& field = given->fields[index];
            std::memcpy(field.type == PluginFieldType::kFLOAT32 ? static_cast<void*>(&state.factor) : &state.copies,
                        field.data, 4);
        }
        return create(state);
    }
    IPluginV2* deserializePlugin(char const*, void const* data, size_t size) noexcept override {
        calls += "deserialize ";
        RepeatState state;
        std::memcpy(&state, data, size);
        return create(state);
    }
    void setPluginNamespace(char const* /*space*/) noexcept override {}
    char const* getPluginNamespace() const noexcept override { return ""; }

    PluginField mFields[2] = {{"factor", nullptr, PluginFieldType::kFLOAT32, 1},
                              {"copies", nullptr, PluginFieldType::kINT32, 1}};
    PluginFieldCollection mCollection = {2, mFields};
};

REGISTER_TENSORRT_PLUGIN(RepeatCreator);

} // namespace

std::shared_ptr<IPluginV2> makeRepeat(RepeatState const& state) {
    return {create(state), [](IPluginV2* plugin) { plugin->destroy(); }};
}

std::string takeCalls() { return std::exchange(calls, ""); }
int livePlugins() { return live; }

} // namespace kiln::test

// The test program stands in for cuBLAS, so that its plugins link that library, and not cuDNN.
// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" int cublasCreate_v2(void** handle) { return *handle = &kiln::test::calls, 0; }
extern "C" int cublasSetStream_v2(void* handle, void* /*stream*/) { return handle == &kiln::test::calls ? 0 : 1; }
extern "C" int cublasDestroy_v2(void* /*handle*/) { return 0; }
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
