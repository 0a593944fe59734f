// Facts about element types.
#pragma once

#include <kiln/abi/run.h>
#include <kiln/sdk/error.h>

namespace kiln {

constexpr int kTypeCount = static_cast<int>(Type::kBool) + 1;

inline size_t sizeOf(Type type) {
    static constexpr size_t kSizes[kTypeCount] = {4, 2, 2, 8, 1, 1, 1, 4, 8, 1};
    return kSizes[static_cast<int>(type)];
}

inline bool isFloat(Type type) { return type <= Type::kFloat8; }
inline bool isInteger(Type type) { return !isFloat(type) && type != Type::kBool; }

inline std::string toText(Type type) {
    static char const* const kNames[kTypeCount] = {"float32", "float16", "bfloat16", "float64", "float8",
                                                   "int8",    "uint8",   "int32",    "int64",   "bool"};
    return kNames[static_cast<int>(type)];
}

inline std::string toText(Layout layout) {
    static char const* const kNames[] = {"linear",    "channels-last", "transposed", "blocked8",
                                         "blocked16", "strided",       "packed"};
    return kNames[static_cast<int>(layout)];
}

} // namespace kiln
