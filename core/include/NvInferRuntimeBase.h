// Types, dimensions, and the services that a program lends to the library.
// docs/tensorrt.md lists where Kiln differs from TensorRT 8.6.
#pragma once

#include "NvInferVersion.h"

#include <cstddef>
#include <cstdint>

// Not only the C API: programs call overloads, such as cudaGraphInstantiate of five arguments, that were once in it.
#if __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

struct cublasContext;
struct cudnnContext;

#define TENSORRTAPI __attribute__((visibility("default")))
// Kiln deprecates none of this API.
#define TRT_DEPRECATED
#define TRT_DEPRECATED_ENUM
#define TRT_DEPRECATED_API TENSORRTAPI
#define TRTNOEXCEPT
#define NV_TENSORRT_VERSION nvinfer1::kNV_TENSORRT_VERSION_IMPL

#define KILN_ENUM_COUNT(Enum, count)                                                                                   \
    template <>                                                                                                        \
    struct impl::EnumMaxImpl<Enum> {                                                                                   \
        static constexpr int32_t kVALUE = count;                                                                       \
    }

namespace nvinfer1 {

constexpr int32_t kNV_TENSORRT_VERSION_IMPL = NV_TENSORRT_MAJOR * 1000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH;

using char_t = char;
using AsciiChar = char;

namespace impl {
template <typename Enum>
struct EnumMaxImpl;
} // namespace impl

/// One more than the highest value of an enum.
template <typename Enum>
constexpr int32_t EnumMax() noexcept {
    return impl::EnumMaxImpl<Enum>::kVALUE;
}

/// kBF16 and kINT64 come from TensorRT 10, with its values.
enum class DataType : int32_t {
    kFLOAT = 0,
    kHALF = 1,
    kINT8 = 2,
    kINT32 = 3,
    kBOOL = 4,
    kUINT8 = 5,
    kFP8 = 6,
    kBF16 = 7,
    kINT64 = 8,
};
KILN_ENUM_COUNT(DataType, 9);

/// A length of -1 is only known at run time. An nbDims of -1 stands for "no answer".
class Dims32 {
public:
    static constexpr int32_t MAX_DIMS = 8;
    int32_t nbDims;
    int32_t d[MAX_DIMS];
};
using Dims = Dims32;

/// How an input or output lies in memory. The number is the length of the vectors that channels are padded to.
enum class TensorFormat : int32_t {
    kLINEAR = 0,
    kCHW2 = 1,
    kHWC8 = 2,
    kCHW4 = 3,
    kCHW16 = 4,
    kCHW32 = 5,
    kDHWC8 = 6,
    kCDHW32 = 7,
    kHWC = 8,
    kDLA_LINEAR = 9,
    kDLA_HWC4 = 10,
    kHWC16 = 11,
    kDHWC = 12,
};
KILN_ENUM_COUNT(TensorFormat, 13);

enum class TensorIOMode : int32_t { kNONE = 0, kINPUT = 1, kOUTPUT = 2 };
KILN_ENUM_COUNT(TensorIOMode, 3);

enum class AllocatorFlag : int32_t { kRESIZABLE = 0 };
KILN_ENUM_COUNT(AllocatorFlag, 1);
using AllocatorFlags = uint32_t;

/// Supplies device memory. It is called from any thread, and must outlive what was made with it.
class IGpuAllocator {
public:
    virtual void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept = 0;
    virtual void free(void* memory) noexcept = 0;
    virtual ~IGpuAllocator() = default;
    virtual void* reallocate(void* /*memory*/, uint64_t /*alignment*/, uint64_t /*size*/) noexcept { return nullptr; }
    virtual bool deallocate(void* memory) noexcept {
        this->free(memory);
        return true;
    }
};

/// Must outlive the builder or runtime that got it, and all that they made.
class ILogger {
public:
    enum class Severity : int32_t { kINTERNAL_ERROR = 0, kERROR = 1, kWARNING = 2, kINFO = 3, kVERBOSE = 4 };

    virtual void log(Severity severity, char const* message) noexcept = 0;
    virtual ~ILogger() = default;
};
KILN_ENUM_COUNT(ILogger::Severity, 5);

enum class ErrorCode : int32_t {
    kSUCCESS = 0,
    kUNSPECIFIED_ERROR = 1,
    kINTERNAL_ERROR = 2,
    kINVALID_ARGUMENT = 3,
    kINVALID_CONFIG = 4,
    kFAILED_ALLOCATION = 5,
    kFAILED_INITIALIZATION = 6,
    kFAILED_EXECUTION = 7,
    kFAILED_COMPUTATION = 8,
    kINVALID_STATE = 9,
    kUNSUPPORTED_STATE = 10,
};
KILN_ENUM_COUNT(ErrorCode, 11);

/// Takes errors instead of the logger. Each object that holds it counts a reference, and none deletes it.
class IErrorRecorder {
public:
    using ErrorDesc = char const*;
    using RefCount = int32_t;
    static constexpr size_t kMAX_DESC_LENGTH = 127;

    virtual ~IErrorRecorder() noexcept = default;
    virtual int32_t getNbErrors() const noexcept = 0;
    virtual ErrorCode getErrorCode(int32_t index) const noexcept = 0;
    virtual ErrorDesc getErrorDesc(int32_t index) const noexcept = 0;
    virtual bool hasOverflowed() const noexcept = 0;
    virtual void clear() noexcept = 0;
    virtual bool reportError(ErrorCode code, ErrorDesc description) noexcept = 0;
    virtual RefCount incRefCount() noexcept = 0;
    virtual RefCount decRefCount() noexcept = 0;
};

} // namespace nvinfer1

extern "C" TENSORRTAPI int32_t getInferLibVersion() noexcept;
