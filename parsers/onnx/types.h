// ONNX's element types, by their numbers in the format.
#pragma once

#include <kiln/sdk/type.h>

#include <optional>
#include <string_view>

namespace kiln::parsers::onnx {

struct DataType {
    char const* name;
    /// Kiln's own, or for a foreign integer type one that holds all its values.
    std::optional<Type> type;
    /// Only for a foreign integer type: its width in the file.
    int foreignBits = 0;
    bool isSigned = false;

    bool isNative() const { return type && foreignBits == 0; }
};

inline DataType dataType(int64_t number) {
    static constexpr DataType kTypes[] = {
        {"undefined"},
        {"float32", Type::kFloat32},
        {"uint8", Type::kUInt8},
        {"int8", Type::kInt8},
        {"uint16", Type::kInt32, 16},
        {"int16", Type::kInt32, 16, true},
        {"int32", Type::kInt32},
        {"int64", Type::kInt64},
        {"string"},
        {"bool", Type::kBool},
        {"float16", Type::kFloat16},
        {"float64", Type::kFloat64},
        {"uint32"},
        {"uint64"},
        {"complex64"},
        {"complex128"},
        {"bfloat16", Type::kBFloat16},
        {"float8e4m3fn", Type::kFloat8},
        {"float8e4m3fnuz"},
        {"float8e5m2"},
        {"float8e5m2fnuz"},
        {"uint4", Type::kUInt8, 4},
        {"int4", Type::kInt8, 4, true},
        {"float4e2m1"},
        {"float8e8m0"},
        {"uint2", Type::kUInt8, 2},
        {"int2", Type::kInt8, 2, true},
    };
    return kTypes[number >= 0 && number < std::ssize(kTypes) ? number : 0];
}

/// The undefined one for a name that no type has.
inline DataType dataType(std::string_view name) {
    int64_t number = 1;
    while (dataType(number).name != name && dataType(number).name != std::string_view(dataType(int64_t{0}).name)) {
        ++number;
    }
    return dataType(number);
}

} // namespace kiln::parsers::onnx
