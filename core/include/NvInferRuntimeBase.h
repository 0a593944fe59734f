// Types, dimensions, and the services that a program lends to the library.
// docs/tensorrt.md lists where Kiln differs from TensorRT. These headers serve the versions 8.6 and 10.16.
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

#ifdef KILN_TENSORRT_10
#define TRT_DEPRECATED_BECAUSE(reason)
#define TRT_NODISCARD
#define TRT_NODISCARD_BECAUSE(reason)
#define NV_TENSORRT_VERSION_INT(major, minor, patch) ((major) * 10000L + (minor) * 100L + (patch))
#define NV_TENSORRT_VERSION NV_TENSORRT_VERSION_INT(NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH)
#define KILN_BY_VERSION(eight, ten) ten
/// Marks what differs from its namesake of 8.6, which keeps their inline functions apart in one process. A namespace
/// would do that too, but programs declare the other classes ahead themselves.
#define KILN_VERSIONED __attribute__((abi_tag("trt10")))
#define KILN_VERSIONED_BASE : public IVersionedInterface
#define KILN_INTERFACE(kind)                                                                                           \
    InterfaceInfo getInterfaceInfo() const noexcept override { return {kind, 1, 0}; }
#else
#define NV_TENSORRT_VERSION nvinfer1::kNV_TENSORRT_VERSION_IMPL
#define KILN_BY_VERSION(eight, ten) eight
#define KILN_VERSIONED
#define KILN_VERSIONED_BASE
#define KILN_INTERFACE(kind)
#endif
/// The type of a length.
#define KILN_LENGTH KILN_BY_VERSION(int32_t, int64_t)

#define KILN_ENUM_COUNT(Enum, count)                                                                                   \
    template <>                                                                                                        \
    struct impl::EnumMaxImpl<Enum> {                                                                                   \
        static constexpr int32_t kVALUE = count;                                                                       \
    }

namespace nvinfer1 {

#ifndef KILN_TENSORRT_10
constexpr int32_t kNV_TENSORRT_VERSION_IMPL = NV_TENSORRT_MAJOR * 1000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH;
#endif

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

/// Kiln has kBF16 and kINT64 in 8.6 too. It refuses kFP4.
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
#ifdef KILN_TENSORRT_10
    kINT4 = 9,
    kFP4 = 10,
    kE8M0 = 11,
#endif
};
KILN_ENUM_COUNT(DataType, KILN_BY_VERSION(9, 12));

/// A length of -1 is only known at run time. An nbDims of -1 stands for "no answer".
#ifdef KILN_TENSORRT_10
class KILN_VERSIONED Dims64 {
public:
    static constexpr int32_t MAX_DIMS = 8;
    int32_t nbDims;
    int64_t d[MAX_DIMS];
};
using Dims = Dims64;

using InterfaceKind = char const*;

class InterfaceInfo {
public:
    InterfaceKind kind;
    int32_t major;
    int32_t minor;
};

enum class APILanguage : int32_t { kCPP = 0, kPYTHON = 1 };
KILN_ENUM_COUNT(APILanguage, 2);

/// What a program implements says which interface it is, so that no RTTI is needed.
class IVersionedInterface {
public:
    virtual APILanguage getAPILanguage() const noexcept { return APILanguage::kCPP; }
    virtual InterfaceInfo getInterfaceInfo() const noexcept = 0;
    virtual ~IVersionedInterface() noexcept = default;
};
#else
class Dims32 {
public:
    static constexpr int32_t MAX_DIMS = 8;
    int32_t nbDims;
    int32_t d[MAX_DIMS];
};
using Dims = Dims32;
#endif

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
#ifdef KILN_TENSORRT_10
class KILN_VERSIONED IGpuAllocator : public IVersionedInterface {
public:
    InterfaceInfo getInterfaceInfo() const noexcept override { return {"IGpuAllocator", 1, 0}; }
    virtual void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept = 0;
    virtual void* reallocate(void* /*memory*/, uint64_t /*alignment*/, uint64_t /*size*/) noexcept { return nullptr; }
    virtual bool deallocate(void* memory) noexcept = 0;
    virtual void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags,
                                cudaStream_t /*stream*/) noexcept {
        return allocate(size, alignment, flags);
    }
    virtual bool deallocateAsync(void* memory, cudaStream_t /*stream*/) noexcept { return deallocate(memory); }
};

/// Kiln asks it on the default stream, but for a run's temporary storage on the stream of that run.
class IGpuAsyncAllocator : public IGpuAllocator {
public:
    void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags,
                        cudaStream_t stream) noexcept override = 0;
    bool deallocateAsync(void* memory, cudaStream_t stream) noexcept override = 0;
    void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept override {
        return allocateAsync(size, alignment, flags, nullptr);
    }
    bool deallocate(void* memory) noexcept override { return deallocateAsync(memory, nullptr); }
};
#else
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
#endif

/// Must outlive the builder or runtime that got it, and all that they made.
class ILogger {
public:
    enum class Severity : int32_t { kINTERNAL_ERROR = 0, kERROR = 1, kWARNING = 2, kINFO = 3, kVERBOSE = 4 };

    virtual void log(Severity severity, char const* message) noexcept = 0;
    virtual ~ILogger() = default;
#ifdef KILN_TENSORRT_10
    virtual InterfaceInfo getInterfaceInfo() const noexcept { return {"ILogger", 1, 0}; }
#endif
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
class KILN_VERSIONED IErrorRecorder KILN_VERSIONED_BASE {
public:
    KILN_INTERFACE("IErrorRecorder")
    using ErrorDesc = char const*;
    using RefCount = int32_t;
    static constexpr size_t kMAX_DESC_LENGTH = 127;

    virtual ~IErrorRecorder() noexcept = default; // NOLINT(modernize-use-override): in 8.6 it has no base.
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
#ifdef KILN_TENSORRT_10
extern "C" TENSORRTAPI int32_t getInferLibMajorVersion() noexcept;
extern "C" TENSORRTAPI int32_t getInferLibMinorVersion() noexcept;
extern "C" TENSORRTAPI int32_t getInferLibPatchVersion() noexcept;
extern "C" TENSORRTAPI int32_t getInferLibBuildVersion() noexcept;
#endif
