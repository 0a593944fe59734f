// Triton's names and numbers for Kiln's element types.
#pragma once

#include "tools/triton/interface.h"

#include <kiln/abi/host.h>
#include <kiln/sdk/type.h>

namespace kiln::triton {

struct TypeNames {
    Type type;
    DataType number;
    char const* inConfig;
};

inline TypeNames typeNamesOf(BindingInfo const& binding) {
    constexpr TypeNames kTypes[] = {
        {Type::kBool, DataType{1}, "TYPE_BOOL"},      {Type::kUInt8, DataType{2}, "TYPE_UINT8"},
        {Type::kInt8, DataType{6}, "TYPE_INT8"},      {Type::kInt32, DataType{8}, "TYPE_INT32"},
        {Type::kInt64, DataType{9}, "TYPE_INT64"},    {Type::kFloat16, DataType{10}, "TYPE_FP16"},
        {Type::kFloat32, DataType{11}, "TYPE_FP32"},  {Type::kFloat64, DataType{12}, "TYPE_FP64"},
        {Type::kBFloat16, DataType{14}, "TYPE_BF16"},
    };
    for (TypeNames const& names : kTypes) {
        if (names.type == binding.type) {
            return names;
        }
    }
    fail("'", binding.name, "' is ", binding.type, ", which Triton has no type for");
}

} // namespace kiln::triton
