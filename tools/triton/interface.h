// The part of Triton Inference Server's C interface that the back end uses. The server that loads it has these symbols.
#pragma once

#include <kiln/sdk/error.h>

namespace kiln::triton {

constexpr uint32_t kMajorVersion = 1;
constexpr uint32_t kConfigVersion = 1;
constexpr uint32_t kReleaseAll = 1;
constexpr uint32_t kFinalResponse = 1;

struct BackendHandle;
struct Failure;
struct Input;
struct InstanceHandle;
struct Message;
struct ModelHandle;
struct Output;
struct Request;
struct Response;

enum class DataType : int32_t {};
enum class ErrorCode : int32_t { kInternal = 1, kInvalidArgument = 3 };
enum class InstanceKind : int32_t { kAuto, kCpu, kGpu, kModel };
enum class Level : int32_t { kInfo, kWarning, kError, kVerbose };
enum class Memory : int32_t { kCpu, kPinned, kGpu };

extern "C" {
Failure* TRITONSERVER_ErrorNew(ErrorCode, char const* message);
char const* TRITONSERVER_ErrorMessage(Failure*);
void TRITONSERVER_ErrorDelete(Failure*);
bool TRITONSERVER_LogIsEnabled(Level);
Failure* TRITONSERVER_LogMessage(Level, char const* file, int line, char const* message);
Failure* TRITONSERVER_MessageNewFromSerializedJson(Message**, char const* json, size_t bytes);
Failure* TRITONSERVER_MessageSerializeToJson(Message*, char const** json, size_t* bytes);
Failure* TRITONSERVER_MessageDelete(Message*);

Failure* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Failure* TRITONBACKEND_ModelRepository(ModelHandle*, int32_t* artifactType, char const** folder);
Failure* TRITONBACKEND_ModelVersion(ModelHandle*, uint64_t*);
Failure* TRITONBACKEND_ModelConfig(ModelHandle*, uint32_t configVersion, Message**);
Failure* TRITONBACKEND_ModelAutoCompleteConfig(ModelHandle*, bool*);
Failure* TRITONBACKEND_ModelSetConfig(ModelHandle*, uint32_t configVersion, Message*);
Failure* TRITONBACKEND_ModelState(ModelHandle*, void**);
Failure* TRITONBACKEND_ModelSetState(ModelHandle*, void*);

Failure* TRITONBACKEND_ModelInstanceModel(InstanceHandle*, ModelHandle**);
Failure* TRITONBACKEND_ModelInstanceKind(InstanceHandle*, InstanceKind*);
Failure* TRITONBACKEND_ModelInstanceDeviceId(InstanceHandle*, int32_t*);
Failure* TRITONBACKEND_ModelInstanceState(InstanceHandle*, void**);
Failure* TRITONBACKEND_ModelInstanceSetState(InstanceHandle*, void*);
/// These two take the nanoseconds at which the work began, the engine began, the engine ended and the work ended.
Failure* TRITONBACKEND_ModelInstanceReportStatistics(InstanceHandle*, Request*, bool hasSucceeded, uint64_t, uint64_t,
                                                     uint64_t, uint64_t);
Failure* TRITONBACKEND_ModelInstanceReportBatchStatistics(InstanceHandle*, uint64_t rows, uint64_t, uint64_t, uint64_t,
                                                          uint64_t);

Failure* TRITONBACKEND_RequestInput(Request*, char const* name, Input**);
Failure* TRITONBACKEND_RequestOutputCount(Request*, uint32_t*);
Failure* TRITONBACKEND_RequestOutputName(Request*, uint32_t index, char const**);
Failure* TRITONBACKEND_RequestRelease(Request*, uint32_t flags);
Failure* TRITONBACKEND_InputProperties(Input*, char const** name, DataType*, int64_t const** shape, uint32_t* rank,
                                       uint64_t* bytes, uint32_t* bufferCount);
Failure* TRITONBACKEND_InputBuffer(Input*, uint32_t index, void const**, uint64_t* bytes, Memory*, int64_t* device);
Failure* TRITONBACKEND_ResponseNew(Response**, Request*);
Failure* TRITONBACKEND_ResponseOutput(Response*, Output**, char const* name, DataType, int64_t const* shape,
                                      uint32_t rank);
Failure* TRITONBACKEND_OutputBuffer(Output*, void**, uint64_t bytes, Memory*, int64_t* device);
Failure* TRITONBACKEND_ResponseSend(Response*, uint32_t flags, Failure*);
}

struct Deleter {
    void operator()(Failure* failure) const { TRITONSERVER_ErrorDelete(failure); }
    void operator()(Message* message) const { TRITONSERVER_MessageDelete(message); }
};
using HeldFailure = std::unique_ptr<Failure, Deleter>;
using HeldMessage = std::unique_ptr<Message, Deleter>;

inline void check(Failure* failure) {
    if (HeldFailure const held{failure}) {
        fail(TRITONSERVER_ErrorMessage(failure));
    }
}

/// Calls a function whose last parameter takes its result.
template <typename Result, typename Function, typename... Arguments>
Result get(Function const& function, Arguments... arguments) {
    Result result{};
    check(function(arguments..., &result));
    return result;
}

/// Runs `body` for Triton: what it throws becomes a failure of the kind `code`.
template <typename Body>
Failure* failureOf(ErrorCode code, Body const& body) noexcept {
    try {
        body();
        return nullptr;
    } catch (std::exception const& error) {
        return TRITONSERVER_ErrorNew(code, error.what());
    }
}

} // namespace kiln::triton
