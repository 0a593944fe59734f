// Shapes and addresses that change from call to call, on a GPU.
#include "tests/rewrites/net.h"
#include "tests/support/support.h"

#include <cuda_runtime_api.h>
#include <nlohmann/json.hpp>

#include <random>
#include <set>

namespace kiln::test {
namespace {

Settings const kHalves{{"backend", "cuda"},
                       {"precision", "fp16"},
                       {"timing", "false"},
                       {"effort", "1"},
                       {"disable-plugins", "cublas\ncudnn"}};

/// Deep products, which clusters of several sizes share out for small pictures, and none for large ones.
void addPictureNetwork(Net& net, int softmaxesInLayer) {
    Wire value = net.in({1, 256, net.symbol("height"), net.symbol("width")});
    for (int layer = 0; layer < 4; ++layer) {
        value = value.conv(96, 3).relu().conv(256, 1) * 4;
        for (int added = 0; added < softmaxesInLayer; ++added) {
            value = value + value.softmax(1);
        }
    }
    net.out(value);
}

nlohmann::json stepsOf(VEngine const& engine) {
    StringSink json;
    engine.describe(json);
    return nlohmann::json::parse(json.bytes).at("profiles").at(0).at("steps");
}

TEST(CudaShapes, TilingsThatServeOneStepHaveOnePacking) {
    Settings settings = kHalves;
    settings["cuda.offline"] = "sm_90";
    Host const host(settings);
    Net offline(host);
    offline.out(offline.in({offline.symbol("rows"), 2048}).linear(256));
    std::set<std::string> variants;
    for (auto const& step : stepsOf(*host.load(host.build(offline.raw(), {settings}), settings))) {
        for (auto const& part : step.at("parts")) {
            variants.insert(part.at("tactic") == "cuda.matmul.tiled" ? part.at("variant").get<std::string>() : "");
        }
    }
    variants.erase("");
    EXPECT_GE(variants.size(), 3) << text(std::vector(variants.begin(), variants.end()));
}

void expectTheBitsOfEachShapeAlone(int softmaxesInLayer) {
    Net net;
    addPictureNetwork(net, softmaxesInLayer);
    std::string const plan =
        sharedHost().build(net.raw(), {kHalves, {{{"x0", {{1, 256, 1, 1}, {1, 256, 16, 16}, {1, 256, 128, 128}}}}}});
    Runner stream(plan, kHalves);
    std::minstd_rand lots(1);
    for (int call = 0; call < 40; ++call) {
        int64_t const most = int64_t{4} << (lots() % 6);
        Ints const shape{1, 256, static_cast<int64_t>(1 + lots() % most), static_cast<int64_t>(1 + lots() % most)};
        Tensors const inputs{{"x0", randomTensor(Type::kFloat32, shape, call)}};
        HostTensor const actual = stream.run(inputs).at("y0");
        // A context launches its first shapes directly.
        ASSERT_TRUE(actual.bytes == Runner(plan, kHalves).run(inputs).at("y0").bytes) << text(shape);
        if (softmaxesInLayer == 0 && shape[2] * shape[3] <= 12) {
            EXPECT_TRUE(isClose(actual, runReference(net, inputs).at("y0"), toleranceOf(Type::kFloat16)));
        }
    }
}

TEST(CudaShapes, AStreamOfDirectLaunchesGivesTheBitsThatEachShapeGivesAlone) {
    KILN_SKIP_WITHOUT_GPU();
    expectTheBitsOfEachShapeAlone(0);
}

TEST(CudaShapes, AStreamOfUpdatedGraphsGivesTheBitsThatEachShapeGivesAlone) {
    KILN_SKIP_WITHOUT_GPU();
    expectTheBitsOfEachShapeAlone(9);
}

/// Adds up the bytes that are asked for.
class TalliedMemory final : public VMemory {
public:
    void* allocate(size_t bytes, VErrorSink& error) noexcept override {
        return total += bytes, mDevice.allocate(bytes, error);
    }
    void free(void* block) noexcept override { ++frees, mDevice.free(block); }

    size_t total = 0;
    int frees = 0;

private:
    VDevice& mDevice = sharedHost().device(kHalves);
};

TEST(CudaShapes, WeightsAreOnTheDeviceOnce) {
    KILN_SKIP_WITHOUT_GPU();
    Net net;
    net.out(net.in({net.symbol("rows"), 1024}).linear(1024).relu().linear(1024));
    Settings const timed{{"backend", "cuda"}, {"precision", "fp16"}, {"effort", "1"}};
    TalliedMemory memory;
    sharedHost().load(sharedHost().build(net.raw(), {timed, {rangesOf(net, 1, 1), rangesOf(net, 1, 8192), {}}}), timed,
                      &memory);
    constexpr size_t kWeightBytes = size_t{2} * 1024 * 1024 * sizeof(Float16);
    EXPECT_GE(memory.total, kWeightBytes);
    EXPECT_LT(memory.total, kWeightBytes + kWeightBytes / 10);
}

TEST(CudaShapes, AnOutgrownArenaStaysOnceTheProgramHasCapturedARun) {
    KILN_SKIP_WITHOUT_GPU();
    Net net;
    net.out(net.in({net.symbol("rows"), 64}).softmax(1).softmax(0));
    TalliedMemory memory;
    Owned<VEngine> const engine = sharedHost().load(sharedHost().build(net.raw(), {kHalves}), kHalves, &memory);
    DeviceBlock const buffer = allocateBlock(memory, size_t{1} << 22);
    Checked checked;
    Owned<VContext> const context(checked(engine->createContext(true, checked)));
    auto* const stream = static_cast<cudaStream_t>(context->queue()->ownStream());
    auto const call = [&](int64_t rows, size_t outputOffset) {
        checked(context->setInputShape(0, Ints{rows, 64}, checked));
        checked(context->setAddress(0, buffer.get(), checked));
        checked(context->setAddress(1, static_cast<char*>(buffer.get()) + outputOffset, checked));
        checked(context->enqueue(stream, checked));
    };
    auto const freesAfterGrowing = [&](int64_t rows) {
        int const before = memory.frees;
        for (int time = 0; time < 3; ++time) {
            call(rows, size_t{1} << 20);
            checked(context->queue()->synchronize(checked));
        }
        return memory.frees - before;
    };
    EXPECT_GT(freesAfterGrowing(100), 0);
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    call(100, size_t{2} << 20);
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(freesAfterGrowing(4000), 0);
    cudaGraphDestroy(graph);
}

TEST(CudaShapes, FreeAxesReachBeyond32BitIndicesAndSurviveWhatDoesNotFit) {
    KILN_SKIP_WITHOUT_GPU();
    Net net;
    Wire const column = net.in({net.symbol("rows"), 1}, Type::kUInt8);
    Wire const table = column + net.in({net.symbol("columns")}, Type::kUInt8);
    net.out(table.slice(0, column.dim(0) - 1, 1));
    Runner runner(net, {{{"backend", "cuda"}, {"disable-rewrites", "*"}}});
    auto const lastRowIsRight = [&](int64_t rows, int64_t columns) {
        Tensors const inputs{{"x0", randomTensor(Type::kUInt8, {rows, 1}, 1, 0, 255)},
                             {"x1", randomTensor(Type::kUInt8, {columns}, 2, 0, 255)}};
        Ints expected = inputs.at("x1").integers();
        for (int64_t const addend = inputs.at("x0").integers().back(); int64_t& element : expected) {
            element = (element + addend) % 256;
        }
        return runner.run(inputs).at("y0").integers() == expected;
    };
    EXPECT_TRUE(lastRowIsRight(3, 5));
    EXPECT_TRUE(lastRowIsRight(65539, 32771));
    EXPECT_TRUE(failsWith("bytes for their intermediate tensors", [&] { lastRowIsRight(1'000'000, 1'000'000); }));
    EXPECT_TRUE(lastRowIsRight(7, 9));
}

} // namespace
} // namespace kiln::test
