#include "tests/api/onnx_models.h"

namespace kiln::test {
namespace {

int gLiveFilters = 0;

/// Gives the elements above a threshold, and how many they are. A shape input, if there is one, bounds that number.
class Filter final : public IPluginV3, public IPluginV3OneCore, public IPluginV3OneBuild, public IPluginV3OneRuntime {
public:
    explicit Filter(float threshold) : mThreshold(threshold) { ++gLiveFilters; }
    ~Filter() override { --gLiveFilters; }

    IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
        switch (type) {
        case PluginCapabilityType::kBUILD: return static_cast<IPluginV3OneBuild*>(this);
        case PluginCapabilityType::kRUNTIME: return static_cast<IPluginV3OneRuntime*>(this);
        default: return static_cast<IPluginV3OneCore*>(this);
        }
    }
    IPluginV3* clone() noexcept override { return new Filter(mThreshold); }
    char const* getPluginName() const noexcept override { return "Filter"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    char const* getPluginNamespace() const noexcept override { return ""; }

    int32_t getNbOutputs() const noexcept override { return 2; }
    int32_t getOutputDataTypes(DataType* types, int32_t, DataType const*, int32_t) const noexcept override {
        types[0] = DataType::kFLOAT;
        types[1] = DataType::kINT64;
        return 0;
    }
    int32_t getOutputShapes(DimsExprs const* inputs, int32_t, DimsExprs const* shapeInputs, int32_t shapeCount,
                            DimsExprs* outputs, int32_t, IExprBuilder& builder) noexcept override {
        IDimensionExpr const& bound = *(shapeCount > 0 ? shapeInputs : inputs)[0].d[0];
        outputs[0] = {1, {builder.declareSizeTensor(1, bound, bound)}};
        outputs[1].nbDims = 0;
        return 0;
    }
    bool supportsFormatCombination(int32_t position, DynamicPluginTensorDesc const* tensors, int32_t,
                                   int32_t) noexcept override {
        PluginTensorDesc const& desc = tensors[position].desc;
        return desc.format == TensorFormat::kLINEAR &&
               desc.type == (position == 2 ? DataType::kINT64 : DataType::kFLOAT);
    }
    int32_t configurePlugin(DynamicPluginTensorDesc const*, int32_t, DynamicPluginTensorDesc const*,
                            int32_t) noexcept override {
        return 0;
    }
    int32_t getNbTactics() noexcept override { return 1; }
    int32_t getValidTactics(int32_t* tactics, int32_t) noexcept override { return *tactics = kTactic, 0; }

    int32_t setTactic(int32_t tactic) noexcept override { return tactic == kTactic ? 0 : 1; }
    int32_t onShapeChange(PluginTensorDesc const* inputs, int32_t, PluginTensorDesc const* outputs,
                          int32_t) noexcept override {
        mLength = static_cast<size_t>(inputs[0].dims.d[0]);
        mBound = static_cast<size_t>(outputs[0].dims.d[0]);
        return 0;
    }
    int32_t enqueue(PluginTensorDesc const*, PluginTensorDesc const*, void const* const* inputs, void* const* outputs,
                    void*, cudaStream_t) noexcept override {
        Numbers values = download(inputs[0], DataType::kFLOAT, mLength);
        std::erase_if(values, [&](double value) { return value <= mThreshold; });
        values.resize(std::min(values.size(), mBound));
        upload(outputs[0], DataType::kFLOAT, values);
        upload(outputs[1], DataType::kINT64, {static_cast<double>(values.size())});
        return 0;
    }
    IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
    PluginFieldCollection const* getFieldsToSerialize() noexcept override { return &mFields; }

private:
    static constexpr int32_t kTactic = 17;

    float mThreshold;
    PluginField mField{"threshold", &mThreshold, PluginFieldType::kFLOAT32, 1};
    PluginFieldCollection mFields{1, &mField};
    size_t mLength = 0;
    size_t mBound = 0;
};

class FilterCreator final : public IPluginCreatorV3One {
public:
    IPluginV3* createPlugin(char const*, PluginFieldCollection const* fields, TensorRTPhase) noexcept override {
        return new Filter(fields->nbFields > 0 ? *static_cast<float const*>(fields->fields[0].data) : 0);
    }
    PluginFieldCollection const* getFieldNames() noexcept override { return &mFields; }
    char const* getPluginName() const noexcept override { return "Filter"; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    char const* getPluginNamespace() const noexcept override { return ""; }

private:
    PluginField mField{"threshold", nullptr, PluginFieldType::kFLOAT32, 1};
    PluginFieldCollection mFields{1, &mField};
};

REGISTER_TENSORRT_PLUGIN(FilterCreator);

TEST(PluginV3, GivesALengthThatDependsOnData) {
    {
        Net net;
        ITensor* const x = net->addInput("x", DataType::kFLOAT, dims({-1}));
        net.profile("x", {1}, {3}, {8});
        Filter filter(2);
        IPluginV3Layer* const layer = net->addPluginV3(&x, 1, nullptr, 0, filter);
        EXPECT_EQ(layer->getType(), LayerType::kPLUGIN_V3);
        net.mark(net->addUnary(out(layer), UnaryOperation::kNEG));
        auto const engine = net.build();
        Context const context(engine->createExecutionContext());
        EXPECT_TRUE(isNear(run(*context, {{"x", {{4}, {1, 5, 2, 3}}}})["y"], {{2}, {-5, -3}}));
        EXPECT_TRUE(isNear(run(*context, {{"x", {{5}, ramp(5, 4)}}})["y"], {{5}, ramp(5, -4, -1)}));
        EXPECT_TRUE(isNear(run(*context, {{"x", {{1}, {0}}}})["y"], {{0}, {}}));
    }
    EXPECT_EQ(gLiveFilters, 0);
}

TEST(PluginV3, TakesShapeInputs) {
    Net net;
    ITensor* const x = &net.input({{4}, ramp(4, 1)});
    ITensor* const bound = &net.constant({{1}, {3}}, DataType::kINT64);
    Filter filter(0);
    EXPECT_TRUE(isNear(net.result(net->addPluginV3(&x, 1, &bound, 1, filter)), {{3}, {1, 2, 3}}));
}

TEST(PluginV3, StandsForAnOnnxNode) {
    IPluginCreatorInterface const* const creator = getPluginRegistry()->getCreator("Filter", "1");
    ASSERT_NE(creator, nullptr);
    EXPECT_STREQ(creator->getInterfaceInfo().kind, "PLUGIN CREATOR_V3ONE");
    EXPECT_EQ(getPluginRegistry()->getPluginCreator("Filter", "1"), nullptr);

    Net net;
    ASSERT_TRUE(parse(net, onnxModel(onnxInput("x", kOnnxFloat, field(1, 3)) + onnxNode("Filter", {"x"}, "y"))));
    EXPECT_TRUE(isNear(net.run({{"x", {{3}, {4, -1, 2}}}})["y"], {{2}, {4, 2}}));
}

TEST(PluginV3, PluginsShareResourcesThroughTheRegistry) {
    struct Resource final : IPluginResource {
        explicit Resource(int& count) : releases(count) {}
        int32_t release() noexcept override { return ++releases, 0; }
        IPluginResource* clone() noexcept override { return new Resource(releases); }
        int& releases;
    };
    int releases = 0;
    Resource resource(releases);
    IPluginRegistry& registry = *getPluginRegistry();
    IPluginResource const* const shared = registry.acquirePluginResource("table", &resource);
    EXPECT_NE(shared, &resource);
    EXPECT_EQ(registry.acquirePluginResource("table", &resource), shared);
    for (int const expected : {0, 1}) {
        EXPECT_EQ(registry.releasePluginResource("table"), 0);
        EXPECT_EQ(releases, expected);
    }
}

} // namespace
} // namespace kiln::test
