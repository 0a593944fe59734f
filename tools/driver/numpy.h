// NumPy's .npy and .npz files.
#pragma once

#include "tools/driver/array.h"

namespace kiln::driver {

bool isNpy(std::string_view file);
bool isNpz(std::string_view file);

/// Takes either byte order and either axis order. Integer types that Kiln lacks become int64.
Array decodeNpy(std::string_view file);
/// Floating types that NumPy lacks become float32, which holds them exactly.
std::string encodeNpy(Array const& array);

Arrays decodeNpz(std::string_view file);
std::string encodeNpz(Arrays const& arrays);

} // namespace kiln::driver
