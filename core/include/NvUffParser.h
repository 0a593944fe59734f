// Reading UFF models into a network.
#pragma once

#include "NvInfer.h"

#define UFF_REQUIRED_VERSION_MAJOR 0
#define UFF_REQUIRED_VERSION_MINOR 6
#define UFF_REQUIRED_VERSION_PATCH 9

namespace nvuffparser {

enum class UffInputOrder : int32_t { kNCHW = 0, kNHWC = 1, kNC = 2 };

enum class FieldType : int32_t { kFLOAT = 0, kINT32 = 1, kCHAR = 2, kDIMS = 4, kDATATYPE = 5, kUNKNOWN = 6 };

class FieldMap {
public:
    FieldMap() = default;
    FieldMap(char const* fieldName, void const* items, FieldType itemType, int32_t itemCount = 1)
        : name(fieldName), data(items), type(itemType), length(itemCount) {}

    char const* name = nullptr;
    void const* data = nullptr;
    FieldType type = FieldType::kUNKNOWN;
    int32_t length = 1;
};

struct FieldCollection {
    int32_t nbFields;
    FieldMap const* fields;
};

/// An unknown operation is looked up in the plugin registry.
class IUffParser {
public:
    virtual ~IUffParser() noexcept = default;
    virtual void destroy() noexcept = 0;

    /// `dims` leaves the batch out, and is in the order in which the program binds the input.
    virtual bool registerInput(char const* name, nvinfer1::Dims dims, UffInputOrder order) noexcept = 0;
    virtual bool registerOutput(char const* name) noexcept = 0;
    /// `weightType` is kFLOAT or kHALF.
    virtual bool parse(char const* path, nvinfer1::INetworkDefinition& network,
                       nvinfer1::DataType weightType = nvinfer1::DataType::kFLOAT) noexcept = 0;
    virtual bool parseBuffer(char const* model, std::size_t size, nvinfer1::INetworkDefinition& network,
                             nvinfer1::DataType weightType = nvinfer1::DataType::kFLOAT) noexcept = 0;
    virtual int32_t getUffRequiredVersionMajor() noexcept = 0;
    virtual int32_t getUffRequiredVersionMinor() noexcept = 0;
    virtual int32_t getUffRequiredVersionPatch() noexcept = 0;
    virtual void setPluginNamespace(char const* pluginNamespace) noexcept = 0;
    virtual void setErrorRecorder(nvinfer1::IErrorRecorder* recorder) noexcept = 0;
    virtual nvinfer1::IErrorRecorder* getErrorRecorder() const noexcept = 0;
};

TENSORRTAPI IUffParser* createUffParser() noexcept;
/// As in NvCaffeParser.h.
TENSORRTAPI void shutdownProtobufLibrary() noexcept;

} // namespace nvuffparser

extern "C" TENSORRTAPI void* createNvUffParser_INTERNAL() noexcept;
