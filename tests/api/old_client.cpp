// A C++11 program in the style of TensorRT 7, linked by the names that such programs use. It has a plugin and a
// calibrator of its own, and takes the user's locale as programs with windows do.
#include <NvCaffeParser.h>
#include <NvInferPlugin.h>
#include <NvOnnxConfig.h>
#include <NvOnnxParser.h>
#include <NvUffParser.h>
#include <NvUtils.h>

#include <clocale>
#include <cmath>
#include <cstdio>
#include <vector>

using namespace nvinfer1;

namespace {

constexpr int32_t kWidth = 16;

struct Logger : ILogger {
    void log(Severity /*severity*/, char const* message) noexcept override { std::puts(message); }
};

/// One batch, which makes the input's range 127.
struct Calibrator : IInt8LegacyCalibrator {
    int32_t getBatchSize() const noexcept override { return 1; }
    bool getBatch(void* bindings[], char const* /*names*/[], int32_t /*count*/) noexcept override {
        bindings[0] = batch.data();
        return given++ == 0;
    }
    double getQuantile() const noexcept override { return 0.5; }
    double getRegressionCutoff() const noexcept override { return 1; }
    void const* readCalibrationCache(size_t& /*size*/) noexcept override { return nullptr; }
    void writeCalibrationCache(void const* /*cache*/, size_t /*size*/) noexcept override {}
    void const* readHistogramCache(size_t& /*size*/) noexcept override { return nullptr; }
    void writeHistogramCache(void const* /*cache*/, size_t /*size*/) noexcept override {}

    std::vector<float> batch = std::vector<float>(kWidth, 127);
    int given = 0;
};

/// The sum of the input in each of its places, times 2.5.
ICudaEngine* build(ILogger& logger) {
    IBuilder* const builder = createInferBuilder(logger);
    IBuilderConfig* const config = builder->createBuilderConfig();
    INetworkDefinition* const network = builder->createNetworkV2(0);
    std::vector<float> const ones(size_t{kWidth} * kWidth, 1);
    ITensor* const input = network->addInput("data", DataType::kFLOAT, Dims3{kWidth, 1, 1});
    Weights const kernel{DataType::kFLOAT, ones.data(), static_cast<int64_t>(ones.size())};
    ITensor* const sums = network->addFullyConnected(*input, kWidth, kernel, Weights{})->getOutput(0);

    float const factor = 2.5;
    PluginField const field("factor", &factor, PluginFieldType::kFLOAT32, 1);
    PluginFieldCollection const fields{1, &field};
    IPluginV2* const plugin = getPluginRegistry()->getPluginCreator("Times", "1")->createPlugin("times", &fields);
    network->markOutput(*network->addPluginV2(&sums, 1, *plugin)->getOutput(0));

    Calibrator calibrator;
    builder->setMaxBatchSize(2);
    config->setMaxWorkspaceSize(1 << 20);
    config->setFlag(BuilderFlag::kINT8);
    config->setInt8Calibrator(&calibrator);
    ICudaEngine* const engine = builder->buildEngineWithConfig(*network, *config);
    builder->destroy();
    network->destroy();
    config->destroy();
    plugin->destroy();
    return engine;
}

} // namespace

int main() {
    std::setlocale(LC_NUMERIC, "");
    std::printf("%.1f\n", 0.5);
    Logger logger;
    nvuffparser::createUffParser()->destroy();
    ICudaEngine* const engine = build(logger);
    if (engine == nullptr) {
        return 1;
    }
    alignas(256) float data[2][kWidth] = {{3, 1}, {100}};
    alignas(256) float result[2][kWidth] = {};
    void* bindings[] = {data, result};
    IExecutionContext* const context = engine->createExecutionContext();
    bool const ran = context->execute(2, bindings);
    context->destroy();
    engine->destroy();
    // A range is known to one bin of a histogram, which is 1 in 256.
    bool const isRight =
        std::fabs(result[0][0] / 10 - 1) < 0.004F && std::fabs(result[1][kWidth - 1] / 250 - 1) < 0.004F;
    return ran && isRight && getInferLibVersion() == NV_TENSORRT_VERSION ? 0 : 1;
}
