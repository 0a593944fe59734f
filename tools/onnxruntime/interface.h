// The part of ONNX Runtime's C interface that the provider uses, as of its version 23. No package of Debian or PyPI has
// the headers. The interface only grows at its ends, so a function is found by its place in a table.
#pragma once

#include <kiln/sdk/error.h>

namespace kiln::ort {

constexpr uint32_t kVersion = 23;

struct Attribute;
struct ComputeContext;
struct EpDevice;
struct Graph;
struct HardwareDevice;
struct KernelContext;
struct KeyValuePairs;
struct Logger;
struct MemoryDevice;
struct MemoryInfo;
struct Node;
struct SessionOptions;
struct Status;
struct SupportInfo;
struct TensorInfo;
struct TypeInfo;
struct Value;
struct ValueInfo;

enum class AttributeType : int32_t { kUndefined, kInt, kInts, kFloat, kFloats, kString, kStrings, kGraph, kTensor };
enum class DeviceType : int32_t { kCpu, kGpu };
enum class Level : int32_t { kVerbose, kInfo, kWarning, kError };

using Table = void* const*;

struct ApiBase {
    Table (*getApi)(uint32_t version);
    char const* (*getVersionString)();
};

/// OrtApi and OrtEpApi. They are set before anything else is called.
inline Table generalTable = nullptr;
inline Table providerTable = nullptr;
/// The 24 of 1.24.
inline int release = 0;

template <size_t kPlace, typename Signature, Table& kTable = generalTable>
struct Function;

template <size_t kPlace, Table& kTable, typename Result, typename... Parameters>
struct Function<kPlace, Result(Parameters...), kTable> {
    Result operator()(Parameters... arguments) const {
        return reinterpret_cast<Result (*)(Parameters...)>(kTable[kPlace])(arguments...);
    }
};

constexpr Function<0, Status*(int32_t code, char const* message)> createStatus;
constexpr Function<2, char const*(Status const*)> getErrorMessage;
constexpr Function<55, Status*(TypeInfo const*, TensorInfo const**)> castTypeInfoToTensorInfo;
constexpr Function<60, Status*(TensorInfo const*, int32_t*)> getTensorElementType;
constexpr Function<61, Status*(TensorInfo const*, size_t*)> getDimensionsCount;
constexpr Function<62, Status*(TensorInfo const*, int64_t*, size_t)> getDimensions;
constexpr Function<63, Status*(TensorInfo const*, char const**, size_t)> getSymbolicDimensions;
constexpr Function<65, Status*(Value const*, TensorInfo**)> getTensorTypeAndShape;
constexpr Function<90, Status*(KernelContext const*, size_t, Value const**)> kernelContextGetInput;
constexpr Function<91, Status*(KernelContext*, size_t, int64_t const*, size_t, Value**)> kernelContextGetOutput;
constexpr Function<93, void(Status*)> releaseStatus;
constexpr Function<94, void(MemoryInfo*)> releaseMemoryInfo;
constexpr Function<96, void(Value*)> releaseValue;
constexpr Function<99, void(TensorInfo*)> releaseTensorTypeAndShapeInfo;
constexpr Function<193, Status*(KernelContext const*, void**)> kernelContextGetGpuComputeStream;
constexpr Function<247,
                   Status*(Logger const*, Level, char const* message, char const* file, int line, char const* function)>
    loggerLogMessage;
constexpr Function<272, Status*(Attribute const*, AttributeType, void*, size_t room, size_t* bytes)> readOpAttr;
constexpr Function<289, Status*(ValueInfo const*, char const**)> getValueInfoName;
constexpr Function<290, Status*(ValueInfo const*, TypeInfo const**)> getValueInfoTypeInfo;
constexpr Function<295, void(KeyValuePairs**)> createKeyValuePairs;
constexpr Function<296, void(KeyValuePairs*, char const*, char const*)> addKeyValuePair;
constexpr Function<298, void(KeyValuePairs const*, char const* const**, char const* const**, size_t*)> getKeyValuePairs;
constexpr Function<300, void(KeyValuePairs*)> releaseKeyValuePairs;
constexpr Function<307, DeviceType(HardwareDevice const*)> hardwareDeviceType;
constexpr Function<317, Table()> getEpApi;
constexpr Function<318, Status*(Value const*, size_t*)> getTensorSizeInBytes;
constexpr Function<320, Status*(char const* name, DeviceType, uint32_t vendor, int32_t device, int32_t memoryType,
                                size_t alignment, int32_t allocatorType, MemoryInfo**)>
    createMemoryInfoV2;
constexpr Function<326, Status*(ValueInfo const*, Value const**)> valueInfoGetInitializerValue;
constexpr Function<331, Status*(ValueInfo const*, bool*)> valueInfoIsConstantInitializer;
constexpr Function<336, Status*(Graph const*, size_t*)> graphGetNumOperatorSets;
constexpr Function<337, Status*(Graph const*, char const**, int64_t*, size_t)> graphGetOperatorSets;
constexpr Function<346, Status*(Graph const*, Node const**)> graphGetParentNode;
constexpr Function<349, Status*(Node const*, char const**)> nodeGetName;
constexpr Function<350, Status*(Node const*, char const**)> nodeGetOperatorType;
constexpr Function<351, Status*(Node const*, char const**)> nodeGetDomain;
constexpr Function<362, Status*(Attribute const*, Value**)> opAttrGetTensorAttributeAsOrtValue;
constexpr Function<363, Status*(Attribute const*, AttributeType*)> opAttrGetType;
constexpr Function<364, Status*(Attribute const*, char const**)> opAttrGetName;
constexpr Function<365, Status*(Node const*, size_t*)> nodeGetNumSubgraphs;
constexpr Function<366, Status*(Node const*, Graph const**, size_t, char const** attributes)> nodeGetSubgraphs;
constexpr Function<368, Status*(Node const*, char const**)> nodeGetEpName;
constexpr Function<378, Status*(Value const*, void const**)> getTensorData;
constexpr Function<379, Status*(SessionOptions const*, KeyValuePairs**)> getSessionOptionsConfigEntries;
/// Since 1.24.
constexpr Function<390, bool(TensorInfo const*)> tensorTypeAndShapeHasShape;

template <typename Object>
using Held = std::unique_ptr<Object, void (*)(Object*)>;

template <auto const& kRelease, typename Object>
Held<Object> hold(Object* object) {
    return {object, [](Object* held) { kRelease(held); }};
}

inline void check(Status* status) {
    if (status != nullptr) {
        fail(getErrorMessage(hold<releaseStatus>(status).get()));
    }
}

/// Calls a function whose last parameter takes its result.
template <typename Result, typename Callable, typename... Arguments>
Result get(Callable const& function, Arguments... arguments) {
    Result result{};
    check(function(arguments..., &result));
    return result;
}

/// Two functions side by side, of which the first counts what the second lists.
template <size_t kPlace, typename Owner, typename Item>
std::vector<Item const*> list(Owner const* owner) {
    std::vector<Item const*> items(get<size_t>(Function<kPlace, Status*(Owner const*, size_t*)>(), owner));
    if (!items.empty()) {
        check(Function<kPlace + 1, Status*(Owner const*, Item const**, size_t)>()(owner, items.data(), items.size()));
    }
    return items;
}

constexpr auto graphInputs = list<338, Graph, ValueInfo>;
constexpr auto graphOutputs = list<340, Graph, ValueInfo>;
constexpr auto graphInitializers = list<342, Graph, ValueInfo>;
/// Producers come before their readers.
constexpr auto graphNodes = list<344, Graph, Node>;
/// One that is left out is null, here and among the outputs.
constexpr auto nodeInputs = list<353, Node, ValueInfo>;
constexpr auto nodeOutputs = list<355, Node, ValueInfo>;
constexpr auto nodeImplicitInputs = list<357, Node, ValueInfo>;
constexpr auto nodeAttributes = list<359, Node, Attribute>;

/// Runs `body` for ONNX Runtime: what it throws becomes a status.
template <typename Body>
Status* statusOf(Body const& body) noexcept {
    // Not the code for a provider's failure, upon which Python would go on without Kiln.
    constexpr int32_t kFailure = 1;
    try {
        body();
        return nullptr;
    } catch (std::exception const& error) {
        return createStatus(kFailure, text("kiln: ", error.what()).c_str());
    }
}

// The provider implements what follows. A member of the type Unused is a function that it may leave out.
using Unused = void (*)();

struct Allocator {
    uint32_t version = kVersion;
    void* (*alloc)(Allocator*, size_t bytes) = nullptr;
    void (*free)(Allocator*, void* block) = nullptr;
    MemoryInfo const* (*info)(Allocator const*) = nullptr;
    void* (*reserve)(Allocator*, size_t bytes) = nullptr;
    Unused statisticsAndStreams[2] = {};
};

struct DataTransfer {
    uint32_t version = kVersion;
    void (*release)(DataTransfer*) = nullptr;
    bool (*canCopy)(DataTransfer const*, MemoryDevice const* from, MemoryDevice const* to) = nullptr;
    Status* (*copyTensors)(DataTransfer*, Value const** from, Value** to, void** streams, size_t count) = nullptr;
};

struct FusionOptions {
    uint32_t version = kVersion;
    bool dropConstantInitializers = false;
};

struct NodeComputeInfo {
    uint32_t version = kVersion;
    Status* (*createState)(NodeComputeInfo*, ComputeContext*, void** state) = nullptr;
    Status* (*compute)(NodeComputeInfo*, void* state, KernelContext*) = nullptr;
    void (*releaseState)(NodeComputeInfo*, void* state) = nullptr;
};

struct Ep {
    uint32_t version = kVersion;
    char const* (*getName)(Ep const*) = nullptr;
    Status* (*getCapability)(Ep*, Graph const*, SupportInfo*) = nullptr;
    Status* (*compile)(Ep*, Graph const** graphs, Node const** fused, size_t count, NodeComputeInfo**,
                       Node** contextNodes) = nullptr;
    void (*releaseNodeComputeInfos)(Ep*, NodeComputeInfo**, size_t count) = nullptr;
    Unused layoutsRunsAndStreams[8] = {};
};

struct EpFactory {
    uint32_t version = kVersion;
    char const* (*getName)(EpFactory const*) = nullptr;
    char const* (*getVendor)(EpFactory const*) = nullptr;
    Status* (*getSupportedDevices)(EpFactory*, HardwareDevice const* const*, size_t count, EpDevice** found,
                                   size_t room, size_t* foundCount) = nullptr;
    Status* (*createEp)(EpFactory*, HardwareDevice const* const*, KeyValuePairs const* const*, size_t count,
                        SessionOptions const*, Logger const*, Ep**) = nullptr;
    void (*releaseEp)(EpFactory*, Ep*) = nullptr;
    uint32_t (*getVendorId)(EpFactory const*) = nullptr;
    char const* (*getVersion)(EpFactory const*) = nullptr;
    Unused validateCompiledModelCompatibilityInfo = nullptr;
    Status* (*createAllocator)(EpFactory*, MemoryInfo const*, KeyValuePairs const*, Allocator**) = nullptr;
    void (*releaseAllocator)(EpFactory*, Allocator*) = nullptr;
    Status* (*createDataTransfer)(EpFactory*, DataTransfer**) = nullptr;
    bool (*isStreamAware)(EpFactory const*) = nullptr;
    Unused createSyncStreamForDevice = nullptr;
};

constexpr Function<0,
                   Status*(EpFactory*, HardwareDevice const*, KeyValuePairs const* metadata,
                           KeyValuePairs const* options, EpDevice**),
                   providerTable>
    createEpDevice;
constexpr Function<2, Status*(SupportInfo*, Node const* const*, size_t, FusionOptions const*), providerTable>
    addNodesToFuse;
constexpr Function<5, Status*(EpDevice*, MemoryInfo const*), providerTable> epDeviceAddAllocatorInfo;
constexpr Function<6, MemoryDevice const*(MemoryInfo const*), providerTable> memoryInfoGetMemoryDevice;
constexpr Function<7, MemoryDevice const*(Value const*), providerTable> valueGetMemoryDevice;
constexpr Function<9, DeviceType(MemoryDevice const*), providerTable> memoryDeviceGetDeviceType;
constexpr Function<11, uint32_t(MemoryDevice const*), providerTable> memoryDeviceGetVendorId;
constexpr Function<12, uint32_t(MemoryDevice const*), providerTable> memoryDeviceGetDeviceId;

} // namespace kiln::ort
