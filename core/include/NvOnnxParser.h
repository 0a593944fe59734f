// Reading ONNX models into a network.
#pragma once

#include "NvInfer.h"

#include <string>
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
#ifdef KILN_TENSORRT_10
    kUNSUPPORTED_NODE_ATTR = 9,
    kUNSUPPORTED_NODE_INPUT = 10,
    kUNSUPPORTED_NODE_DATATYPE = 11,
    kUNSUPPORTED_NODE_DYNAMIC = 12,
    kUNSUPPORTED_NODE_SHAPE = 13,
    kREFIT_FAILED = 14,
#endif
};
template <>
constexpr int32_t EnumMax<ErrorCode>() {
    return KILN_BY_VERSION(9, 15);
}

#ifdef KILN_TENSORRT_10
/// Instance normalization is always native. The parser refuses the flags for the DLA.
enum class OnnxParserFlag : int32_t {
    kNATIVE_INSTANCENORM = 0,
    kENABLE_UINT8_AND_ASYMMETRIC_QUANTIZATION_DLA = 1,
    kREPORT_CAPABILITY_DLA = 2,
    kENABLE_PLUGIN_OVERRIDE = 3,
    kADJUST_FOR_DLA = 4
};
#else
/// Instance normalization is always native. kKEEP_INT64 is Kiln's own: INT64 tensors bind as INT64, not as INT32.
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM = 0, kKEEP_INT64 = 1 };
#endif
template <>
constexpr int32_t EnumMax<OnnxParserFlag>() {
    return KILN_BY_VERSION(2, 5);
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
#ifdef KILN_TENSORRT_10
public:
    virtual char const* nodeName() const = 0;
    virtual char const* nodeOperator() const = 0;
    /// Empty: the description names the function.
    char const* const* localFunctionStack() const { return nullptr; }
    int32_t localFunctionStackSize() const { return 0; }
#endif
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
#ifdef KILN_TENSORRT_10
    /// By the node's name. Null, with an error, where Kiln has merged the node with others or split it.
    virtual nvinfer1::ITensor const* getLayerOutputTensor(char const* node, int64_t index) noexcept = 0;
    /// Parses, and keeps the runs of supported nodes for the three methods after it.
    virtual bool supportsModelV2(void const* model, size_t size, char const* path = nullptr) noexcept = 0;
    virtual int64_t getNbSubgraphs() noexcept = 0;
    virtual bool isSubgraphSupported(int64_t index) noexcept = 0;
    virtual int64_t* getSubgraphNodes(int64_t index, int64_t& count) noexcept = 0;
    /// Copies the model, for parseModelProto.
    virtual bool loadModelProto(void const* model, size_t size, char const* path = nullptr) noexcept = 0;
    /// The model need not hold these elements. They are borrowed until the build, and checked by parseModelProto.
    virtual bool loadInitializer(char const* name, void const* data, size_t size) noexcept = 0;
    virtual bool parseModelProto() noexcept = 0;
    /// Parsing depends on no setting of the build.
    bool setBuilderConfig(nvinfer1::IBuilderConfig const* config) noexcept { return config != nullptr; }
#endif
};

#ifdef KILN_TENSORRT_10
/// Gives a refitter the weights of a model that differs from the engine's own in nothing else.
class IParserRefitter {
public:
    virtual ~IParserRefitter() noexcept = default;

    /// The refitter gets copies. They take effect at its refitCudaEngine.
    virtual bool refitFromBytes(void const* model, size_t size, char const* path = nullptr) noexcept = 0;
    virtual bool refitFromFile(char const* path) noexcept = 0;
    /// As in IParser.
    virtual bool loadModelProto(void const* model, size_t size, char const* path = nullptr) noexcept = 0;
    virtual bool loadInitializer(char const* name, void const* data, size_t size) noexcept = 0;
    virtual bool refitModelProto() noexcept = 0;
    virtual int32_t getNbErrors() const noexcept = 0;
    virtual IParserError const* getError(int32_t index) const noexcept = 0;
    virtual void clearErrors() noexcept = 0;
};
#endif

} // namespace nvonnxparser

extern "C" TENSORRTAPI void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version);
extern "C" TENSORRTAPI int getNvOnnxParserVersion();
#ifdef KILN_TENSORRT_10
extern "C" TENSORRTAPI void* createNvOnnxParserRefitter_INTERNAL(void* refitter, void* logger, int32_t version);
#endif

namespace nvonnxparser {

KILN_VERSIONED inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) {
    return static_cast<IParser*>(createNvOnnxParser_INTERNAL(&network, &logger, NV_ONNX_PARSER_VERSION));
}

#ifdef KILN_TENSORRT_10
inline IParserRefitter* createParserRefitter(nvinfer1::IRefitter& refitter, nvinfer1::ILogger& logger) {
    return static_cast<IParserRefitter*>(
        createNvOnnxParserRefitter_INTERNAL(&refitter, &logger, NV_ONNX_PARSER_VERSION));
}
#endif

} // namespace nvonnxparser
