// What version 10 adds to building, loading, running and refitting.
#include "tests/api/networks.h"
#include "tests/api/onnx_models.h"

#include <cstring>

namespace kiln::test {
namespace {

/// Moves a few bytes at a time.
struct Pipe final : IStreamWriter, IStreamReaderV2 {
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"Pipe", 1, 0}; }
    int64_t write(void const* data, int64_t bytes) override {
        bytes = std::min(bytes, mouthful);
        content.append(static_cast<char const*>(data), static_cast<size_t>(bytes));
        return bytes;
    }
    int64_t read(void* destination, int64_t bytes, cudaStream_t /*stream*/) noexcept override {
        size_t const count =
            content.copy(static_cast<char*>(destination), static_cast<size_t>(std::min(bytes, mouthful)));
        content.erase(0, count);
        return static_cast<int64_t>(count);
    }
    bool seek(int64_t /*offset*/, SeekPosition /*from*/) noexcept override { return false; }

    std::string content;
    int64_t mouthful = 100;
};

struct Monitor final : IProgressMonitor {
    void phaseStart(char const* phase, char const* parent, int32_t steps) noexcept override {
        EXPECT_TRUE(parent == nullptr ? open.empty() : open.contains(parent));
        EXPECT_TRUE(open.emplace(phase, steps).second);
    }
    bool stepComplete(char const* phase, int32_t step) noexcept override {
        EXPECT_LT(step, open[phase]);
        return ++completed != stopAt;
    }
    void phaseFinish(char const* phase) noexcept override { EXPECT_EQ(open.erase(phase), 1U); }

    std::map<std::string, int32_t> open;
    int completed = 0;
    int stopAt = -1;
};

struct Listener final : IDebugListener {
    bool processDebugTensor(void const* address, TensorLocation /*location*/, DataType type, Dims const& shape,
                            char const* name, cudaStream_t /*stream*/) override {
        seen[name] = {lengths(shape), download(address, type, static_cast<size_t>(shape.d[0] * shape.d[1]))};
        return true;
    }

    Arrays seen;
};

struct AsyncAllocator final : IGpuAsyncAllocator {
    void* allocateAsync(uint64_t size, uint64_t /*alignment*/, AllocatorFlags /*flags*/,
                        cudaStream_t /*stream*/) noexcept override {
        DeviceBuffer const buffer(size);
        return blocks.emplace(buffer.address(), buffer).first->first;
    }
    bool deallocateAsync(void* memory, cudaStream_t /*stream*/) noexcept override { return blocks.erase(memory) == 1; }

    std::map<void*, DeviceBuffer> blocks;
};

TEST(Services10, TheLibraryGivesItsVersion) {
    EXPECT_EQ(getInferLibVersion(), NV_TENSORRT_VERSION);
    EXPECT_EQ(getInferLibMajorVersion(), 10);
    EXPECT_EQ(getInferLibMinorVersion(), 16);
}

TEST(Services10, TheInternalLibraryPathIsAFolderOrEmpty) {
    EXPECT_TRUE(setInternalLibraryPath(".") && setInternalLibraryPath(""));
    EXPECT_FALSE(setInternalLibraryPath(nullptr) || setInternalLibraryPath("no such folder"));
}

TEST(Services10, PlansGoThroughStreamsAndMemoryComesFromAnAsyncAllocator) {
    Net net;
    addSimilarity(net);
    Pipe pipe;
    ASSERT_TRUE(net.builder->buildSerializedNetworkToStream(*net.network, *net.config, pipe));
    AsyncAllocator allocator;
    {
        std::unique_ptr<IRuntime> const runtime(createInferRuntime(net.log));
        runtime->setGpuAllocator(&allocator);
        std::unique_ptr<ICudaEngine> const engine(runtime->deserializeCudaEngine(pipe));
        ASSERT_TRUE(engine);
        Context const context(engine->createExecutionContext());
        EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
        EXPECT_FALSE(allocator.blocks.empty());
    }
    EXPECT_TRUE(allocator.blocks.empty());

    pipe.mouthful = 0;
    EXPECT_FALSE(net.builder->buildSerializedNetworkToStream(*net.network, *net.config, pipe));
    EXPECT_TRUE(net.log.reported("the stream did not take"));
}

TEST(Services10, AMonitorSeesNestedPhasesAndCanCancel) {
    Net net;
    addSimilarity(net);
    Monitor monitor;
    net.config->setProgressMonitor(&monitor);
    EXPECT_NE(net.plan(), "");
    int const steps = monitor.completed;
    EXPECT_GT(steps, 1);
    for (int const stopAt : {1, steps}) {
        monitor.completed = 0;
        monitor.stopAt = stopAt;
        EXPECT_EQ(net.plan(), "");
        EXPECT_TRUE(net.log.reported("cancel"));
        EXPECT_EQ(monitor.completed, stopAt);
        EXPECT_TRUE(monitor.open.empty());
    }
}

TEST(Services10, AListenerSeesMarkedTensors) {
    Net net;
    addSimilarity(net);
    ITensor& product = out(layerNamed(net, "product"));
    product.setName("scores");
    ASSERT_TRUE(net->markDebug(product));
    auto const engine = net.build();
    EXPECT_EQ(engine->getNbIOTensors(), 2);
    EXPECT_TRUE(engine->isDebugTensor("scores"));

    Context const context(engine->createExecutionContext());
    Listener listener;
    context->setDebugListener(&listener);
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
    EXPECT_TRUE(isNear(std::exchange(listener.seen, {})["scores"], {{2, 2}, {2, 2, 2, 2}}));
    context->setTensorDebugState("scores", false);
    run(*context, {{"x", kOnes}});
    EXPECT_TRUE(listener.seen.empty());
}

TEST(Services10, AListenerSeesUnfusedTensorsOnceAsked) {
    Net net;
    addSimilarity(net);
    out(layerNamed(net, "product")).setName("scores");
    ASSERT_TRUE(net->markUnfusedTensorsAsDebugTensors());
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    Listener listener;
    context->setDebugListener(&listener);
    run(*context, {{"x", kOnes}});
    EXPECT_TRUE(listener.seen.empty());
    ASSERT_TRUE(context->setUnfusedTensorsDebugState(true));
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
    EXPECT_TRUE(isNear(listener.seen["scores"], {{2, 2}, {2, 2, 2, 2}}));
}

TEST(Services10, ACacheListsNoMoreKeysThanFit) {
    Net net;
    addSimilarity(net);
    std::unique_ptr<ITimingCache> const cache(net.config->createTimingCache(nullptr, 0));
    net.config->setTimingCache(*cache, false);
    net.config->setFlag(BuilderFlag::kEDITABLE_TIMING_CACHE);
    ASSERT_NE(net.plan(), "");
    TimingCacheKey keys[2] = {};
    EXPECT_GE(cache->queryKeys(keys, 1), 2);
    EXPECT_GE(cache->query(keys[0]).timingMSec, 0);
    EXPECT_EQ(cache->query(keys[1]).tacticHash, TimingCacheValue::kINVALID_TACTIC_HASH);
}

TEST(Services10, AProgramManagesAContextsMemory) {
    Net net;
    addSimilarity(net);
    auto const engine = net.build();
    std::unique_ptr<IRuntimeConfig> const config(engine->createRuntimeConfig());
    config->setExecutionContextAllocationStrategy(ExecutionContextAllocationStrategy::kUSER_MANAGED);
    Context const context(engine->createExecutionContext(config.get()));
    EXPECT_TRUE(run(*context, {{"x", kOnes}}).empty());
    EXPECT_TRUE(net.log.reported("memory"));

    auto const bytes = static_cast<int64_t>(context->updateDeviceMemorySizeForShapes());
    EXPECT_EQ(bytes, engine->getDeviceMemorySizeV2());
    DeviceBuffer const arena(static_cast<size_t>(bytes));
    context->setDeviceMemoryV2(arena.address(), bytes - 1);
    EXPECT_TRUE(net.log.reported("needs"));
    context->setDeviceMemoryV2(arena.address(), bytes);
    EXPECT_TRUE(isNear(run(*context, {{"x", kOnes}})["y"], kHalves));
}

TEST(Services10, WeightsComeFromTheDeviceOrFromAModel) {
    Net net;
    std::string const model = scalingModel();
    ASSERT_TRUE(parse(net, model));
    net.profile("x", {1}, {1}, {1});
    net.config->setFlag(BuilderFlag::kREFIT_IDENTICAL);
    auto const engine = net.build();
    Context const context(engine->createExecutionContext());
    auto const factor = [&] { return run(*context, {{"x", {{1}, {1}}}})["y"].values; };

    std::unique_ptr<IRefitter> const refitter(createInferRefitter(*engine, net.log));
    EXPECT_EQ(refitter->getWeightsPrototype("w").count, 1);
    DeviceBuffer const five(DataType::kFLOAT, {5});
    ASSERT_TRUE(refitter->setNamedWeights("w", {DataType::kFLOAT, five.address(), 1}, TensorLocation::kDEVICE));
    EXPECT_EQ(refitter->getWeightsLocation("w"), TensorLocation::kDEVICE);
    ASSERT_TRUE(refitter->refitCudaEngineAsync(nullptr));
    EXPECT_EQ(factor(), Numbers{5});

    std::unique_ptr<nvonnxparser::IParserRefitter> const reader(nvonnxparser::createParserRefitter(*refitter, net.log));
    ASSERT_TRUE(reader->refitFromBytes(model.data(), model.size()) && refitter->refitCudaEngine());
    EXPECT_EQ(factor(), Numbers{2});
}

TEST(Services10, TheParserTakesOtherInitializersAndKeepsInt64) {
    Net net;
    std::string const model = scalingModel();
    auto const parser = parserOf(net);
    float const seven = 7;
    ASSERT_TRUE(parser->loadModelProto(model.data(), model.size()) &&
                parser->loadInitializer("w", &seven, sizeof seven) && parser->parseModelProto());
    EXPECT_STREQ(parser->getLayerOutputTensor("scaled_node", 0)->getName(), "scaled");
    net.profile("x", {1}, {1}, {1});
    EXPECT_EQ(net.run({{"x", {{1}, {1}}}})["y"].values, Numbers{7});

    Net wide;
    ASSERT_TRUE(parse(wide, onnxModel(onnxInput("x", 7, field(1, 1)) + onnxNode("Neg", {"x"}, "y"))));
    EXPECT_EQ(wide.run({{"x", {{1}, {0x1p40}}}})["y"].values, Numbers{-0x1p40});
}

} // namespace
} // namespace kiln::test
