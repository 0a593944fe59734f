// Reading Caffe models into a network.
#pragma once

#include "NvInfer.h"

namespace nvcaffeparser1 {

/// Belongs to the parser.
class IBlobNameToTensor {
public:
    /// Null for an unknown blob. One that layers change in place gives its last value.
    virtual nvinfer1::ITensor* find(char const* name) const noexcept = 0;

protected:
    virtual ~IBlobNameToTensor() = default;
};

class IBinaryProtoBlob {
public:
    virtual ~IBinaryProtoBlob() noexcept = default;
    virtual void destroy() noexcept = 0;
    virtual void const* getData() noexcept = 0;
    virtual nvinfer1::Dims4 getDimensions() noexcept = 0;
    virtual nvinfer1::DataType getDataType() noexcept = 0;
};

/// Is asked about every layer, by its name. It keeps the plugins that it makes.
class IPluginFactoryV2 {
public:
    virtual ~IPluginFactoryV2() noexcept = default;
    virtual bool isPluginV2(char const* layer) noexcept = 0;
    virtual nvinfer1::IPluginV2* createPlugin(char const* layer, nvinfer1::Weights const* weights, int32_t nbWeights,
                                              char const* pluginNamespace = "") noexcept = 0;
};

/// Marks no outputs: the program picks them from the blobs.
class ICaffeParser {
public:
    virtual ~ICaffeParser() noexcept = default;
    virtual void destroy() noexcept = 0;

    /// `weightType` is kFLOAT or kHALF. Null after an error.
    virtual IBlobNameToTensor const* parse(char const* deployPath, char const* modelPath,
                                           nvinfer1::INetworkDefinition& network,
                                           nvinfer1::DataType weightType) noexcept = 0;
    virtual IBlobNameToTensor const* parseBuffers(uint8_t const* deploy, std::size_t deploySize, uint8_t const* model,
                                                  std::size_t modelSize, nvinfer1::INetworkDefinition& network,
                                                  nvinfer1::DataType weightType) noexcept = 0;
    virtual IBinaryProtoBlob* parseBinaryProto(char const* path) noexcept = 0;
    /// Models larger than this are refused.
    virtual void setProtobufBufferSize(size_t bytes) noexcept = 0;
    virtual void setPluginFactoryV2(IPluginFactoryV2* factory) noexcept = 0;
    virtual void setPluginNamespace(char const* pluginNamespace) noexcept = 0;
    virtual void setErrorRecorder(nvinfer1::IErrorRecorder* recorder) noexcept = 0;
    virtual nvinfer1::IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

TENSORRTAPI ICaffeParser* createCaffeParser() noexcept;
/// There is nothing to shut down: protobuf may be shared with the program, and stays usable.
TENSORRTAPI void shutdownProtobufLibrary() noexcept;

} // namespace nvcaffeparser1

extern "C" TENSORRTAPI void* createNvCaffeParser_INTERNAL() noexcept;
