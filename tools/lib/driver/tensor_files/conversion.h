// Arrays of another type.
#pragma once

#include <kiln/sdk/array.h>

#include <string_view>

namespace kiln::driver {

/// Floats become other floats, and integers or bools other integers or bools. Fails for any other
/// pair of types, and for a value that `type` has no room for.
Array convert(Array array, Type type);

} // namespace kiln::driver
