// What the classes of the API share. Each public I class forwards to a V interface that the library
// implements. Those only grow at their end, so that compiled programs keep working.
#pragma once

#include "../NvInferLegacyDims.h"

namespace nvinfer1 {

namespace apiv {
class VRoot {
public:
    virtual ~VRoot() noexcept = default;
};

/// The bit of a flag in a mask. One out of range gets a bit that no mask accepts.
template <typename Flag>
constexpr uint32_t bitOf(Flag flag) {
    return 1U << (static_cast<uint32_t>(flag) < 31 ? static_cast<uint32_t>(flag) : 31);
}
} // namespace apiv

class INoCopy {
public:
    INoCopy(INoCopy const&) = delete;
    INoCopy& operator=(INoCopy const&) = delete;

protected:
    INoCopy() = default;
    virtual ~INoCopy() = default;
};

/// `count` elements, borrowed until the build or the refit ends.
class Weights {
public:
    DataType type;
    void const* values;
    int64_t count;
};

enum class WeightsRole : int32_t { kKERNEL = 0, kBIAS = 1, kSHIFT = 2, kSCALE = 3, kCONSTANT = 4, kANY = 5 };
KILN_ENUM_COUNT(WeightsRole, 6);

enum class TensorLocation : int32_t { kDEVICE = 0, kHOST = 1 };
KILN_ENUM_COUNT(TensorLocation, 2);

enum class OptProfileSelector : int32_t { kMIN = 0, kOPT = 1, kMAX = 2 };
KILN_ENUM_COUNT(OptProfileSelector, 3);

/// Kiln builds kSTANDARD engines only.
enum class EngineCapability : int32_t {
    kSTANDARD = 0,
    kDEFAULT = 0,
    kSAFETY = 1,
    kSAFE_GPU = 1,
    kDLA_STANDALONE = 2,
    kSAFE_DLA = 2,
};
KILN_ENUM_COUNT(EngineCapability, 3);

/// kCUBLAS_LT and kCUDNN are Kiln's cublas and cudnn plugins. It has no tactics from the other three.
enum class TacticSource : int32_t {
    kCUBLAS = 0,
    kCUBLAS_LT = 1,
    kCUDNN = 2,
    kEDGE_MASK_CONVOLUTIONS = 3,
    kJIT_CONVOLUTIONS = 4,
};
KILN_ENUM_COUNT(TacticSource, 5);
using TacticSources = uint32_t;

enum class ProfilingVerbosity : int32_t { kLAYER_NAMES_ONLY = 0, kNONE = 1, kDETAILED = 2, kDEFAULT = 0, kVERBOSE = 2 };
KILN_ENUM_COUNT(ProfilingVerbosity, 3);

enum class HardwareCompatibilityLevel : int32_t {
    kNONE = 0,
    kAMPERE_PLUS = 1,
#ifdef KILN_TENSORRT_10
    kSAME_COMPUTE_CAPABILITY = 2,
#endif
};
KILN_ENUM_COUNT(HardwareCompatibilityLevel, KILN_BY_VERSION(2, 3));

namespace apiv {
class VHostMemory : public VRoot {
public:
    virtual void* data() const noexcept = 0;
    virtual std::size_t size() const noexcept = 0;
    virtual DataType type() const noexcept = 0;
};
} // namespace apiv

/// Bytes that the library made for the program.
class IHostMemory : public INoCopy {
public:
    ~IHostMemory() noexcept override = default;
    void destroy() noexcept { delete this; }

    void* data() const noexcept { return mImpl->data(); }
    std::size_t size() const noexcept { return mImpl->size(); }
    DataType type() const noexcept { return mImpl->type(); }

protected:
    apiv::VHostMemory* mImpl = nullptr;
};

} // namespace nvinfer1
