// Tensors in host memory.
#pragma once

#include <kiln/sdk/dim.h>
#include <kiln/sdk/type.h>

#include <map>
#include <string_view>

namespace kiln::driver {

/// Dense and row-major.
struct Array {
    Type type = Type::kFloat32;
    Ints shape;
    std::vector<char> bytes;

    static Array zeros(Type type, Ints shape);
    static Array copyOf(Type type, Ints shape, void const* elements);

    int64_t count() const { return static_cast<int64_t>(bytes.size() / sizeOf(type)); }
    double real(int64_t index) const;
    int64_t integer(int64_t index) const;
    Ints integers() const;
    void setReal(int64_t index, double value);
    void setInteger(int64_t index, int64_t value);
};

/// By tensor name.
using Arrays = std::map<std::string, Array>;

/// Fails for a negative length and for a size that overflows.
size_t byteCount(Ints const& shape, size_t elementBytes);

/// Floats become other floats, and integers or bools other integers or bools. Fails for any other
/// pair of types, and for a value that `type` has no room for.
Array convert(Array array, Type type);

/// Seeded normal values for a floating type. Else ones, which are valid as a mask, an index and a divisor.
Array makeSample(Type type, Ints shape, uint32_t seed);

} // namespace kiln::driver
