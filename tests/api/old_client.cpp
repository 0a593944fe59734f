// A C++11 program in the style of TensorRT 7, linked by the names that such programs use.
#include <NvCaffeParser.h>
#include <NvInferPlugin.h>
#include <NvOnnxConfig.h>
#include <NvOnnxParser.h>
#include <NvUffParser.h>
#include <NvUtils.h>

#include <cstdio>

using namespace nvinfer1;

struct Logger : ILogger {
    void log(Severity /*severity*/, char const* message) noexcept override { std::puts(message); }
};

int main() {
    Logger logger;
    IBuilder* const builder = createInferBuilder(logger);
    IBuilderConfig* const config = builder->createBuilderConfig();
    INetworkDefinition* const network = builder->createNetworkV2(0);
    nvuffparser::createUffParser()->destroy();

    float const weight = 2;
    float const bias = 1;
    ITensor* const input = network->addInput("data", DataType::kFLOAT, Dims3{1, 1, 1});
    ILayer* const dense = network->addFullyConnected(*input, 1, Weights{DataType::kFLOAT, &weight, 1},
                                                     Weights{DataType::kFLOAT, &bias, 1});
    network->markOutput(*dense->getOutput(0));
    builder->setMaxBatchSize(2);
    config->setMaxWorkspaceSize(1 << 20);
    ICudaEngine* const engine = builder->buildEngineWithConfig(*network, *config);
    builder->destroy();
    network->destroy();
    config->destroy();

    alignas(256) float data[] = {3, 4};
    alignas(256) float result[] = {0, 0};
    void* bindings[] = {data, result};
    IExecutionContext* const context = engine->createExecutionContext();
    bool const isRight = context->execute(2, bindings) && result[0] == 7 && result[1] == 9;
    context->destroy();
    engine->destroy();
    return isRight && getInferLibVersion() == NV_TENSORRT_VERSION ? 0 : 1;
}
