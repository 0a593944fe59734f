#include "tests/api/harness.h"

namespace kiln::test {
namespace {

using Context = std::unique_ptr<IExecutionContext>;
constexpr DataType kFloat = DataType::kFLOAT;

/// y = softmax(x . x transposed), for x [n, 2]: two steps with a tensor between them.
void addSimilarity(Net& net) {
    ITensor& x = *net->addInput("x", kFloat, Dims2(-1, 2));
    IShuffleLayer* const transposed = net->addShuffle(x);
    transposed->setFirstTranspose({{1, 0}});
    ILayer* const product = net->addMatrixMultiply(x, MatrixOperation::kNONE, out(transposed), MatrixOperation::kNONE);
    product->setName("product");
    product->setMetadata("from the model");
    ISoftMaxLayer* const softmax = net->addSoftMax(out(product));
    softmax->setAxes(0b10);
    net.mark(softmax);
    net.profile("x", {1, 2}, {2, 2}, {4, 2});
}

Array const kOnes{{2, 2}, {1, 1, 1, 1}};
Array const kHalves{{2, 2}, {0.5, 0.5, 0.5, 0.5}};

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

TEST(Context, InfersShapesAndRefusesIncompleteRuns) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    char const* open = nullptr;
    EXPECT_EQ(context->inferShapes(1, &open), 1);
    EXPECT_STREQ(open, "x");
    EXPECT_EQ(lengths(context->getTensorShape("y")), (Lengths{-1, -1}));
    EXPECT_FALSE(context->enqueueV3(nullptr));
    EXPECT_TRUE(net.log.reported("input 'x' has no shape"));
    EXPECT_FALSE(context->setInputShape("x", Dims2(5, 2)));
    EXPECT_TRUE(net.log.reported("allows [1, 2] to [4, 2]"));
    ASSERT_TRUE(context->setInputShape("x", Dims2(3, 2)));
    EXPECT_EQ(context->inferShapes(0, nullptr), 0);
    EXPECT_EQ(lengths(context->getBindingDimensions(1)), (Lengths{3, 3}));
    EXPECT_EQ(lengths(context->getTensorStrides("y")), (Lengths{3, 1}));
    EXPECT_EQ(context->getMaxOutputSize("y"), 36);
    EXPECT_FALSE(context->enqueueV3(nullptr));
    EXPECT_TRUE(net.log.reported("input 'x' has no address"));
}

TEST(Context, NamedDimensionsMustAgree) {
    Net net;
    ITensor* const inputs[] = {net->addInput("a", kFloat, dims({-1})), net->addInput("b", kFloat, dims({-1}))};
    net.mark(net->addConcatenation(inputs, 2));
    IOptimizationProfile& profile = net.profile("a", {1}, {1}, {2});
    for (int32_t select = 0; select < 3; ++select) {
        inputs[select % 2]->setDimensionName(0, "n");
        profile.setDimensions("b", static_cast<OptProfileSelector>(select), dims({1 + select / 2}));
    }
    EXPECT_TRUE(isNear(net.run({{"a", {{1}, {1}}}, {"b", {{1}, {2}}}})["y"], {{2}, {1, 2}}));
    EXPECT_TRUE(net.run({{"a", {{1}, {1}}}, {"b", {{2}, {2, 3}}}}).empty());
    EXPECT_TRUE(net.log.reported("input 'b'"));
}

TEST(Context, ShapeInputsAndOutputs) {
    Net net;
    ITensor& size = *net->addInput("size", DataType::kINT32, dims({1}));
    ISliceLayer* const slice = net->addSlice(*net->addInput("x", kFloat, dims({4})), dims({0}), dims({0}), dims({1}));
    slice->setInput(2, size);
    net.mark(slice);
    ITensor& negated = out(net->addUnary(out(net->addShape(out(slice))), UnaryOperation::kNEG));
    negated.setName("negated");
    ASSERT_TRUE(net->markOutputForShapes(negated));
    EXPECT_EQ(net.plan(), "");
    EXPECT_TRUE(net.log.reported("setShapeValues"));
    IOptimizationProfile& profile = net.profile("x", {4}, {4}, {4});
    for (int32_t select = 0, value = 1; select < 3; ++select, ++value) {
        profile.setShapeValues("size", static_cast<OptProfileSelector>(select), &value, 1);
    }
    auto const engine = net.build();
    ASSERT_EQ(engine->getNbBindings(), 4);
    for (int32_t const binding : {0, 3}) {
        EXPECT_TRUE(engine->isShapeBinding(binding) && !engine->isExecutionBinding(binding));
        EXPECT_EQ(engine->getLocation(binding), TensorLocation::kHOST);
    }
    EXPECT_EQ(*engine->getProfileShapeValues(0, 0, OptProfileSelector::kMAX), 3);

    Context const context(engine->createExecutionContext());
    EXPECT_FALSE(context->allInputShapesSpecified());
    int32_t value = 4;
    EXPECT_FALSE(context->setInputShapeBinding(0, &value));
    EXPECT_TRUE(net.log.reported("allows [1] to [3]"));
    ASSERT_TRUE(context->setInputShapeBinding(0, &(value = 2)));
    ASSERT_TRUE(context->getShapeBinding(3, &value));
    EXPECT_EQ(value, -2);
    DeviceBuffer const x(kFloat, ramp(4, 1));
    DeviceBuffer const y(kFloat, Numbers(4));
    void* const bindings[] = {nullptr, x.address(), y.address(), nullptr};
    ASSERT_TRUE(context->enqueueV2(bindings, nullptr, nullptr));
    EXPECT_EQ(y.read(kFloat, 4), (Numbers{1, 2, 0, 0}));

    int32_t live = 3;
    context->setTensorAddress("size", &live);
    context->setTensorAddress("negated", &value);
    ASSERT_TRUE(context->enqueueV3(nullptr));
    EXPECT_EQ(value, -3);
    EXPECT_EQ(y.read(kFloat, 4), (Numbers{1, 2, 3, 0}));
    live = 1;
    EXPECT_EQ(lengths(context->getTensorShape("y")), Lengths{1});
}

TEST(Context, DataDependentOutputAtAFixedAddress) {
    Net net;
    net.mark(net->addNonZero(*net->addInput("x", kFloat, dims({4}))));
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    ASSERT_EQ(context->getMaxOutputSize("y"), 16);
    DeviceBuffer const x(kFloat, {0, 5, 0, 7});
    DeviceBuffer const y(16);
    void* const bindings[] = {x.address(), y.address()};
    ASSERT_TRUE(context->executeV2(bindings));
    EXPECT_EQ(lengths(context->getTensorShape("y")), (Lengths{1, 2}));
    EXPECT_EQ(y.read(DataType::kINT32, 2), (Numbers{1, 3}));
}

TEST(Context, ImplicitBatch) {
    Net net(false);
    ITensor& x = *net->addInput("x", kFloat, dims({2}));
    ITensor& shared = *net->addInput("shared", DataType::kINT32, dims({2}));
    shared.setBroadcastAcrossBatch(true);
    ITensor* const parts[] = {&out(net->addGather(x, shared, 0)), &net.constant({{1}, {9}})};
    EXPECT_EQ(lengths(net.mark(net->addConcatenation(parts, 2)).getDimensions()), Lengths{3});
    net.builder->setMaxBatchSize(3);
    auto const engine = net.build();
    EXPECT_TRUE(engine->hasImplicitBatchDimension());
    EXPECT_EQ(engine->getMaxBatchSize(), 3);
    EXPECT_EQ(lengths(engine->getBindingDimensions(2)), Lengths{3});
    Context const context(engine->createExecutionContext());
    DeviceBuffer const data(kFloat, ramp(6, 1));
    DeviceBuffer const indices(DataType::kINT32, {1, 0});
    DeviceBuffer const y(kFloat, Numbers(9));
    void* const bindings[] = {data.address(), indices.address(), y.address()};
    ASSERT_TRUE(context->enqueue(2, bindings, nullptr, nullptr));
    EXPECT_EQ(y.read(kFloat, 9), (Numbers{2, 1, 9, 4, 3, 9, 0, 0, 0}));
    EXPECT_FALSE(context->execute(4, bindings));
    EXPECT_TRUE(net.log.reported("built for 1 to 3"));
    EXPECT_FALSE(context->executeV2(bindings));
    EXPECT_TRUE(net.log.reported("batch is implicit"));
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

TEST(Context, TwoTakeTurnsOnOneBlock) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    ASSERT_GT(engine->getDeviceMemorySize(), 0);
    Context const contexts[] = {Context(engine->createExecutionContextWithoutDeviceMemory()),
                                Context(engine->createExecutionContextWithoutDeviceMemory())};
    EXPECT_TRUE(run(*contexts[0], {{"x", kOnes}}).empty());
    EXPECT_TRUE(net.log.reported("without memory"));
    DeviceBuffer const block(engine->getDeviceMemorySize());
    for (int const turn : {0, 1, 0}) {
        contexts[turn]->setDeviceMemory(block.address());
        EXPECT_TRUE(isNear(run(*contexts[turn], {{"x", kOnes}})["y"], kHalves));
    }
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

TEST(Context, TheProfilerGetsEachLayer) {
    struct Profiler final : IProfiler {
        void reportLayerTime(char const* layer, float milliseconds) noexcept override { times[layer] += milliseconds; }
        std::map<std::string, float> times;
    } profiler;
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    context->setProfiler(&profiler);
    context->setEnqueueEmitsProfile(false);
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
    EXPECT_TRUE(profiler.times.empty());
    ASSERT_TRUE(context->reportToProfiler());
    EXPECT_EQ(std::ssize(profiler.times), engine->getNbLayers());
    EXPECT_GT(std::exchange(profiler.times["product"], 0), 0);
    context->setEnqueueEmitsProfile(true);
    run(*context, {{"x", kOnes}});
    EXPECT_GT(profiler.times["product"], 0);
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
    for (char const* const words : {R"("LayerType":"matmul")", "from the model", R"("y":[3,3])"}) {
        EXPECT_NE(detailed.find(words), std::string::npos) << detailed;
    }
    EXPECT_NE(information(ProfilingVerbosity::kLAYER_NAMES_ONLY).find("\nproduct\n"), std::string::npos);
    EXPECT_EQ(information(ProfilingVerbosity::kNONE).find("product"), std::string::npos);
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
    context->setPersistentCacheLimit(1);
    EXPECT_EQ(runtime->loadRuntime("lean.so"), nullptr);
    ASSERT_EQ(recorder.getNbErrors(), 3);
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
