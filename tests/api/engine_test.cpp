#include "tests/api/networks.h"

namespace kiln::test {
namespace {

constexpr DataType kFloat = DataType::kFLOAT;

TEST(Engine, EachProfileHasItsOwnBindings) {
    Net net;
    addSimilarity(net);
    net.profile("x", {5, 2}, {5, 2}, {5, 2});
    net->setName("similarity");
    auto const engine = net.build();
    EXPECT_STREQ(engine->getName(), "similarity");
    EXPECT_EQ(engine->getNbIOTensors(), 2);
    ASSERT_EQ(engine->getNbBindings(), 4);
    EXPECT_STREQ(engine->getBindingName(3), "y [profile 1]");
    EXPECT_EQ(engine->getBindingIndex("x [profile 1]"), 2);
    EXPECT_TRUE(engine->bindingIsInput(2) && !engine->bindingIsInput(1));
    EXPECT_EQ(lengths(engine->getBindingDimensions(3)), (Lengths{5, 5}));
    EXPECT_EQ(lengths(engine->getTensorShape("x")), (Lengths{-1, 2}));
    EXPECT_EQ(lengths(engine->getProfileShape("x", 0, OptProfileSelector::kMAX)), (Lengths{4, 2}));
    EXPECT_EQ(lengths(engine->getProfileDimensions(0, 1, OptProfileSelector::kMIN)), (Lengths{5, 2}));

    Context const context(engine->createExecutionContext());
    EXPECT_FALSE(context->setBindingDimensions(2, Dims2(5, 2)));
    EXPECT_TRUE(net.log.reported("belongs to profile 1"));
    ASSERT_TRUE(context->setOptimizationProfileAsync(1, nullptr));
    EXPECT_EQ(lengths(context->getBindingDimensions(1)), (Lengths{5, 5}));
    DeviceBuffer const x(kFloat, Numbers(10, 1));
    DeviceBuffer const y(100);
    void* const bindings[] = {nullptr, nullptr, x.address(), y.address()};
    ASSERT_TRUE(context->executeV2(bindings));
    EXPECT_TRUE(isNear({{}, y.read(kFloat, 25)}, {{}, Numbers(25, 0.2)}));
    ASSERT_TRUE(context->setOptimizationProfile(0));
    EXPECT_FALSE(context->allInputDimensionsSpecified());
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
}

TEST(Engine, BadNamesAndIndicesGiveTheDocumentedValues) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    EXPECT_EQ(engine->getBindingIndex("z"), -1);
    EXPECT_TRUE(net.log.reported("getBindingIndex: the engine has no binding named 'z'"));
    EXPECT_EQ(engine->getBindingName(2), nullptr);
    EXPECT_EQ(engine->getBindingFormatDesc(-1), nullptr);
    EXPECT_EQ(engine->getProfileShapeValues(0, 0, OptProfileSelector::kMIN), nullptr);
    EXPECT_FALSE(engine->bindingIsInput(9));
    EXPECT_EQ(engine->getTensorShape(nullptr).nbDims, -1);
    EXPECT_EQ(engine->getProfileShape("y", 0, OptProfileSelector::kMIN).nbDims, -1);
    EXPECT_EQ(engine->getTensorDataType("z"), kFloat);
    EXPECT_EQ(engine->getTensorIOMode("z"), TensorIOMode::kNONE);
    EXPECT_EQ(engine->getTensorComponentsPerElement("x", 1), -1);
    EXPECT_STREQ(engine->getTensorFormatDesc("z"), "");
    EXPECT_TRUE(net.log.reported("there is no profile 1"));

    std::string plan = net.plan();
    plan[plan.size() / 2] ^= 1;
    std::unique_ptr<IRuntime> const runtime(createInferRuntime(net.log));
    EXPECT_EQ(runtime->deserializeCudaEngine(plan.data(), plan.size()), nullptr);
    EXPECT_TRUE(net.log.reported("deserializeCudaEngine"));
}

TEST(Engine, VectorisedFormatsAreRealLayouts) {
    struct Format {
        TensorFormat format;
        int32_t vector;
        bool channelsLast;
        int32_t rank = 4;
    };
    using F = TensorFormat;
    constexpr int32_t kChannels = 5;
    constexpr int32_t kPixels = 6;
    for (auto const [format, vector, channelsLast, rank] : std::vector<Format>{{F::kCHW2, 2, false},
                                                                               {F::kCHW4, 4, false},
                                                                               {F::kCHW16, 16, false},
                                                                               {F::kCHW32, 32, false},
                                                                               {F::kHWC8, 8, true},
                                                                               {F::kHWC16, 16, true},
                                                                               {F::kHWC, 1, true},
                                                                               {F::kDHWC8, 8, true, 5},
                                                                               {F::kCDHW32, 32, false, 5},
                                                                               {F::kDHWC, 1, true, 5}}) {
        SCOPED_TRACE(static_cast<int>(format));
        Net net;
        Lengths shape = {2, kChannels, 2, 3, 1};
        shape.resize(rank);
        ITensor& packed = *net->addInput("packed", DataType::kHALF, dims(shape));
        packed.setAllowedFormats(1U << static_cast<int>(format));
        net.mark(net->addIdentity(packed), "unpacked").setType(kFloat);
        net.mark(net->addUnary(packed, UnaryOperation::kNEG), "negated").setAllowedFormats(packed.getAllowedFormats());
        auto const engine = net.build();
        EXPECT_EQ(engine->getBindingFormat(2), format);
        EXPECT_EQ(engine->getTensorComponentsPerElement("packed"), vector);
        EXPECT_EQ(engine->getTensorBytesPerComponent("negated", 0), 2);
        EXPECT_EQ(engine->getBindingVectorizedDim(0), vector > 1 ? 1 : -1);
        EXPECT_EQ(lengths(engine->getBindingDimensions(2)), shape);

        int32_t const padded = (kChannels + vector - 1) / vector * vector;
        Numbers const plain = ramp(2 * kChannels * kPixels, 1);
        Numbers given(2 * padded * kPixels, 777);
        Numbers negated(given.size());
        for (int32_t index = 0; index < std::ssize(plain); ++index) {
            int32_t const pixel = index % kPixels;
            int32_t const channel = index / kPixels % kChannels;
            int32_t const place = index / kPixels / kChannels * padded * kPixels +
                                  (channelsLast ? pixel * padded + channel
                                                : (channel / vector * kPixels + pixel) * vector + channel % vector);
            negated[place] = -(given[place] = plain[index]);
        }
        DeviceBuffer const buffers[] = {
            {DataType::kHALF, given}, DeviceBuffer(plain.size() * 4), DeviceBuffer(given.size() * 2)};
        void* const bindings[] = {buffers[0].address(), buffers[1].address(), buffers[2].address()};
        Context const context(engine->createExecutionContext());
        ASSERT_TRUE(context->executeV2(bindings));
        EXPECT_EQ(buffers[1].read(kFloat, plain.size()), plain);
        EXPECT_EQ(buffers[2].read(DataType::kHALF, given.size()), negated);
        EXPECT_EQ(context->getStrides(0).d[0], padded / vector * kPixels);
        EXPECT_EQ(context->getStrides(0).d[1], channelsLast ? 1 : kPixels);
    }
}

TEST(Engine, Int8BindingsAreScaledByTheirRange) {
    Net net;
    ITensor& x = net.input({{3}, {-127, 10, 100}}, DataType::kINT8);
    x.setDynamicRange(-254, 254);
    ITensor& y = net.mark(net->addUnary(x, UnaryOperation::kNEG));
    y.setType(DataType::kINT8);
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("output 'y': it is bound as INT8, which needs setDynamicRange"));
    y.setDynamicRange(-1, 127);
    EXPECT_TRUE(isNear(net.run()["y"], {{3}, {127, -20, -128}}));
}

TEST(Engine, TheAllocatorSeesItsBuffersUntilTheLastObjectGoes) {
    struct Allocator final : IGpuAllocator {
        void* allocate(uint64_t size, uint64_t, AllocatorFlags) noexcept override {
            DeviceBuffer const buffer(size);
            bytes += size;
            return refuses ? nullptr : blocks.emplace(buffer.address(), buffer).first->first;
        }
        void free(void* block) noexcept override { EXPECT_EQ(blocks.erase(block), 1); }

        std::map<void*, DeviceBuffer> blocks;
        size_t bytes = 0;
        bool refuses = false;
    } allocator;
    Net net;
    addSimilarity(net);
    net.builder->setGpuAllocator(&allocator);
    ICudaEngine* const engine = net.builder->buildEngineWithConfig(*net.network, *net.config);
    net.builder.release()->destroy();
    net.config.reset();
    net.network.reset();
    size_t const before = allocator.bytes;
    IExecutionContext* const context = engine->createExecutionContext();
    EXPECT_GE(allocator.bytes - before, engine->getDeviceMemorySize());
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
    allocator.refuses = true;
    EXPECT_EQ(engine->createExecutionContext(), nullptr);
    EXPECT_TRUE(net.log.reported("the IGpuAllocator refused"));
    engine->destroy();
    EXPECT_FALSE(allocator.blocks.empty());
    context->destroy();
    EXPECT_TRUE(allocator.blocks.empty());
}

TEST(Engine, TheInspectorFollowsTheVerbosity) {
    Net net;
    addSimilarity(net);
    auto const information = [&](ProfilingVerbosity verbosity) {
        net.config->setProfilingVerbosity(verbosity);
        auto const engine = net.build();
        EXPECT_EQ(engine->getProfilingVerbosity(), verbosity);
        std::unique_ptr<IEngineInspector> const inspector(engine->createEngineInspector());
        Context const context(engine->createExecutionContext());
        context->setInputShape("x", Dims2(3, 2));
        inspector->setExecutionContext(context.get());
        EXPECT_EQ(inspector->getLayerInformation(engine->getNbLayers(), LayerInformationFormat::kJSON), nullptr);
        EXPECT_TRUE(net.log.reported("there is no layer"));
        return std::string(inspector->getEngineInformation(LayerInformationFormat::kONELINE));
    };
    std::string const detailed = information(ProfilingVerbosity::kDETAILED);
    for (char const* const words : {"Name: product, LayerType: matmul, ", "from the model", "y: [3,3]"}) {
        EXPECT_NE(detailed.find(words), std::string::npos) << detailed;
    }
    EXPECT_NE(information(ProfilingVerbosity::kLAYER_NAMES_ONLY).find("\nproduct\n"), std::string::npos);
    EXPECT_EQ(information(ProfilingVerbosity::kNONE).find("product"), std::string::npos);
}

TEST(Engine, ItsVerbosityBoundsThatOfNvtx) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    EXPECT_FALSE(context->setNvtxVerbosity(ProfilingVerbosity::kDETAILED));
    EXPECT_TRUE(net.log.reported("lower profiling verbosity"));
    EXPECT_EQ(context->getNvtxVerbosity(), ProfilingVerbosity::kLAYER_NAMES_ONLY);
    EXPECT_TRUE(context->setNvtxVerbosity(ProfilingVerbosity::kNONE));
    EXPECT_EQ(context->getNvtxVerbosity(), ProfilingVerbosity::kNONE);
    context->setPersistentCacheLimit(1);
    EXPECT_TRUE(net.log.warned("persistent cache"));
    EXPECT_EQ(context->getPersistentCacheLimit(), 1U);
}

TEST(Engine, ARecorderIsInheritedAndCounted) {
    struct Recorder final : IErrorRecorder {
        int32_t getNbErrors() const noexcept override { return static_cast<int32_t>(errors.size()); }
        ErrorCode getErrorCode(int32_t index) const noexcept override { return errors[index].first; }
        ErrorDesc getErrorDesc(int32_t index) const noexcept override { return errors[index].second.c_str(); }
        bool hasOverflowed() const noexcept override { return false; }
        void clear() noexcept override { errors.clear(); }
        bool reportError(ErrorCode code, ErrorDesc text) noexcept override {
            return errors.emplace_back(code, text), false;
        }
        RefCount incRefCount() noexcept override { return ++references; }
        RefCount decRefCount() noexcept override { return --references; }

        std::vector<std::pair<ErrorCode, std::string>> errors;
        RefCount references = 0;
    } recorder;
    Net net;
    addSimilarity(net);
    std::string const plan = net.plan();
    std::unique_ptr<IRuntime> runtime(createInferRuntime(net.log));
    runtime->setErrorRecorder(&recorder);
    std::unique_ptr<ICudaEngine> engine(runtime->deserializeCudaEngine(plan.data(), plan.size()));
    Context context(engine->createExecutionContext());
    EXPECT_EQ(recorder.references, 3);
    EXPECT_FALSE(context->setInputShape("z", Dims2(1, 2)));
    EXPECT_EQ(runtime->loadRuntime("lean.so"), nullptr);
    ASSERT_EQ(recorder.getNbErrors(), 2);
    EXPECT_EQ(recorder.getErrorCode(0), ErrorCode::kINVALID_ARGUMENT);
    EXPECT_STREQ(recorder.getErrorDesc(0), "setInputShape: the engine has no input or output named 'z'");
    EXPECT_EQ(recorder.getErrorCode(1), ErrorCode::kUNSUPPORTED_STATE);
    runtime.reset();
    context.reset();
    engine->setErrorRecorder(nullptr);
    EXPECT_EQ(recorder.references, 0);
}

} // namespace
} // namespace kiln::test
