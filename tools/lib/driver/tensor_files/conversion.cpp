#include "tools/lib/driver/tensor_files/conversion.h"

namespace kiln::driver {

namespace {

/// It saturates instead of overflowing. Its largest is 448, in steps of 32.
constexpr double kMostRoundedToFloat8 = 464;

} // namespace

Array convert(Array array, Type type) {
    if (array.type == type) {
        return array;
    }
    // Pixels from 0 to 255 for a model that wants 0 to 1 would run, and give nonsense.
    if (isFloat(array.type) != isFloat(type)) {
        fail("it holds ", array.type, ", but the model takes ", type, "; convert it with astype()");
    }
    Array converted = Array::zeros(type, array.shape);
    for (int64_t index = 0; index < array.count(); ++index) {
        bool fits = false;
        if (isFloat(type)) {
            converted.setReal(index, array.real(index));
            fits = std::isfinite(converted.real(index)) == std::isfinite(array.real(index)) &&
                   !(type == Type::kFloat8 && std::abs(array.real(index)) > kMostRoundedToFloat8);
        } else {
            converted.setInteger(index, array.integer(index));
            fits = converted.integer(index) == array.integer(index);
        }
        if (!fits) {
            fail("its element ", index, " is beyond the range of the model's type, ", type);
        }
    }
    return converted;
}

} // namespace kiln::driver
