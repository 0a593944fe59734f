#include "core/api/common/convert.h"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

namespace kiln::api {
namespace {

/// In the order of DataType.
constexpr Type kTypes[] = {Type::kFloat32, Type::kFloat16, Type::kInt8,     Type::kInt32, Type::kBool,
                           Type::kUInt8,   Type::kFloat8,  Type::kBFloat16, Type::kInt64};

} // namespace

Type toType(DataType type) {
    auto const index = static_cast<size_t>(checkedEnum(type, "data type"));
    if (index >= std::size(kTypes)) {
        fail("Kiln has no kFP4, and computes nothing in kINT4 or kE8M0; use a quantize or dequantize layer");
    }
    return kTypes[index];
}

DataType toDataType(Type type) {
    return type == Type::kFloat64 ? DataType::kFLOAT : static_cast<DataType>(std::ranges::find(kTypes, type) - kTypes);
}

Type typeNamed(std::string const& name) {
    auto const* const found = std::ranges::find_if(kTypes, [&](Type type) { return toText(type) == name; });
    if (found == std::end(kTypes)) {
        fail("the type '", name, "' is unknown to this release");
    }
    return *found;
}

Ints lengthsOf(Dims const& dims) {
    if (dims.nbDims < 0 || dims.nbDims > Dims::MAX_DIMS) {
        fail("nbDims is ", dims.nbDims, ", but must be from 0 to ", Dims::MAX_DIMS);
    }
    return {dims.d, dims.d + dims.nbDims};
}

Dims toDims(Span<int64_t> lengths) {
    if (lengths.size() > Dims::MAX_DIMS || std::ranges::any_of(lengths, [](int64_t n) { return n > kLongest; })) {
        fail("the shape ", lengths, " does not fit Dims, which has ", Dims::MAX_DIMS, " lengths of ",
             8 * sizeof(Length), " bits");
    }
    Dims dims{static_cast<int32_t>(lengths.size()), {}};
    std::ranges::copy(lengths, dims.d);
    return dims;
}

std::vector<int32_t> toInt32s(Span<int64_t> numbers) {
    if (!std::ranges::all_of(numbers, std::in_range<int32_t, int64_t>)) {
        fail("the values ", numbers, " do not fit 32 bits");
    }
    return {numbers.begin(), numbers.end()};
}

Ints knownLengths(Span<Dim> shape) {
    Ints lengths;
    for (Dim const dim : shape) {
        lengths.push_back(dim.isConstant() ? dim.value : -1);
    }
    return lengths;
}

char const* required(char const* text, char const* what) {
    if (text == nullptr) {
        fail(what, " is null");
    }
    return text;
}

size_t checkedIndex(int64_t index, size_t count, char const* what) {
    if (index < 0 || static_cast<size_t>(index) >= count) {
        fail("there is no ", what, " ", index, count == 0 ? "" : text("; the last is ", count - 1));
    }
    return static_cast<size_t>(index);
}

void checkWeights(Weights const& weights) {
    if (weights.count < 0 || (weights.count > 0 && weights.values == nullptr)) {
        fail("the weights have a count of ", weights.count, weights.count > 0 ? ", but no values" : "");
    }
    if (weights.count > 0) {
        checkedEnum(weights.type, "data type");
    }
}

void checkRange(std::string const& tensor, float min, float max) {
    if (!std::isfinite(min) || !std::isfinite(max) || min > max) {
        fail("the range of '", tensor, "' is from ", min, " to ", max, ", but must be finite and rising");
    }
}

int32_t checkedCount(int32_t count, char const* what) {
    if (count < 1) {
        fail(what, " is ", count, ", but must be at least 1");
    }
    return count;
}

int32_t threadsOrAll(int32_t threads) {
    return threads > 0 ? threads : static_cast<int32_t>(std::max(std::thread::hardware_concurrency(), 1U));
}

} // namespace kiln::api
