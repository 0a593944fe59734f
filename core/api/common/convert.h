// Between the API's types and Kiln's.
#pragma once

#include <NvInfer.h>
#include <kiln/sdk/dim.h>
#include <kiln/sdk/type.h>

#include <limits>

namespace kiln::api {

using namespace nvinfer1;

/// These sources are compiled once for each version. v10/ holds what only version 10 has.
constexpr bool kIsVersion10 = NV_TENSORRT_MAJOR >= 10;

using Length = KILN_LENGTH;
constexpr Length kLongest = std::numeric_limits<Length>::max();

constexpr Dims kNoDims{-1, {}};

/// How the names of each source's tactics start.
constexpr std::pair<TacticSource, char const*> kTacticPrefixes[] = {{TacticSource::kCUBLAS_LT, "cublas."},
                                                                    {TacticSource::kCUDNN, "cudnn."}};

Type toType(DataType type);
/// Float64 is shown as kFLOAT.
DataType toDataType(Type type);
Type typeNamed(std::string const& name);

Ints lengthsOf(Dims const& dims);
Dims toDims(Span<int64_t> lengths);
/// Fails for a number that does not fit.
std::vector<int32_t> toInt32s(Span<int64_t> numbers);
/// -1 for each length that varies.
Ints knownLengths(Span<Dim> shape);

/// `what` names the argument for the error.
char const* required(char const* text, char const* what);
size_t checkedIndex(int64_t index, size_t count, char const* what);
void checkWeights(Weights const& weights);
/// A tensor's dynamic range.
void checkRange(std::string const& tensor, float min, float max);
/// At least 1.
int32_t checkedCount(int32_t count, char const* what);
/// The machine's, for 0.
int32_t threadsOrAll(int32_t threads);

template <typename Enum>
Enum checkedEnum(Enum value, char const* what) {
    checkedIndex(static_cast<int64_t>(value), EnumMax<Enum>(), what);
    return value;
}

template <typename Enum>
uint32_t checkedMask(uint32_t mask, char const* what) {
    if (mask >> EnumMax<Enum>() != 0) {
        fail("the mask ", mask, " has a bit that is no ", what);
    }
    return mask;
}

} // namespace kiln::api
