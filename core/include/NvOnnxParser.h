// Reading ONNX models into a network.
#pragma once

#include "NvInfer.h"

#include <utility>
#include <vector>

#define NV_ONNX_PARSER_MAJOR 0
#define NV_ONNX_PARSER_MINOR 1
#define NV_ONNX_PARSER_PATCH 0

constexpr int32_t NV_ONNX_PARSER_VERSION =
    NV_ONNX_PARSER_MAJOR * 10000 + NV_ONNX_PARSER_MINOR * 100 + NV_ONNX_PARSER_PATCH;

/// The indices of a run of supported nodes, and whether it is the whole model.
using SubGraph_t = std::pair<std::vector<size_t>, bool>;
using SubGraphCollection_t = std::vector<SubGraph_t>;

namespace nvonnxparser {

template <typename Enum>
constexpr int32_t EnumMax();

enum class ErrorCode : int32_t {
    kSUCCESS = 0,
    kINTERNAL_ERROR = 1,
    kMEM_ALLOC_FAILED = 2,
    kMODEL_DESERIALIZE_FAILED = 3,
    kINVALID_VALUE = 4,
    kINVALID_GRAPH = 5,
    kINVALID_NODE = 6,
    kUNSUPPORTED_GRAPH = 7,
    kUNSUPPORTED_NODE = 8,
};
template <>
constexpr int32_t EnumMax<ErrorCode>() {
    return 9;
}

/// Instance normalization is always native. kKEEP_INT64 is Kiln's own: INT64 tensors bind as INT64, not as INT32.
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM = 0, kKEEP_INT64 = 1 };
template <>
constexpr int32_t EnumMax<OnnxParserFlag>() {
    return 2;
}
using OnnxParserFlags = uint32_t;

class IParserError {
public:
    virtual ErrorCode code() const = 0;
    virtual char const* desc() const = 0;
    /// The model's path, 0 and the node's operator: where the fault is, rather than where it was found.
    virtual char const* file() const = 0;
    virtual int line() const = 0;
    virtual char const* func() const = 0;
    /// The node's index, or -1.
    virtual int node() const = 0;

protected:
    virtual ~IParserError() = default;
};

/// An unknown operator is looked up in the plugin registry. The network keeps the weights, so the parser may go first.
class IParser {
public:
    virtual ~IParser() noexcept = default;
    virtual void destroy() = 0;

    /// External weight files are looked for beside `path`.
    virtual bool parse(void const* model, size_t size, char const* path = nullptr) = 0;
    virtual bool parseFromFile(char const* path, int verbosity) = 0;
    virtual bool parseWithWeightDescriptors(void const* model, size_t size) = 0;
    /// Parses as well.
    virtual bool supportsModel(void const* model, size_t size, SubGraphCollection_t& parts,
                               char const* path = nullptr) = 0;
    virtual bool supportsOperator(char const* type) const = 0;

    virtual int getNbErrors() const = 0;
    virtual IParserError const* getError(int index) const = 0;
    virtual void clearErrors() = 0;

    /// Always none.
    virtual char const* const* getUsedVCPluginLibraries(int64_t& count) const noexcept = 0;
    virtual void setFlags(OnnxParserFlags flags) noexcept = 0;
    virtual OnnxParserFlags getFlags() const noexcept = 0;
    void setFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() | nvinfer1::apiv::bitOf(flag)); }
    void clearFlag(OnnxParserFlag flag) noexcept { setFlags(getFlags() & ~nvinfer1::apiv::bitOf(flag)); }
    bool getFlag(OnnxParserFlag flag) const noexcept { return (getFlags() & nvinfer1::apiv::bitOf(flag)) != 0; }
};

} // namespace nvonnxparser

extern "C" TENSORRTAPI void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version);
extern "C" TENSORRTAPI int getNvOnnxParserVersion();

namespace nvonnxparser {

inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) {
    return static_cast<IParser*>(createNvOnnxParser_INTERNAL(&network, &logger, NV_ONNX_PARSER_VERSION));
}

} // namespace nvonnxparser
