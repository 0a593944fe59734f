#include "tools/driver/array.h"

#include <kiln/sdk/half.h>

#include <algorithm>
#include <random>

namespace kiln::driver {

size_t byteCount(Ints const& shape, size_t elementBytes) {
    auto bytes = static_cast<int64_t>(elementBytes);
    for (int64_t const length : shape) {
        if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes)) {
            fail("no tensor can have the shape ", shape);
        }
    }
    return static_cast<size_t>(bytes);
}

Array Array::zeros(Type type, Ints shape) {
    size_t const size = byteCount(shape, sizeOf(type));
    return {type, std::move(shape), std::vector<char>(size)};
}

Array Array::copyOf(Type type, Ints shape, void const* elements) {
    Array array = zeros(type, std::move(shape));
    std::copy_n(static_cast<char const*>(elements), array.bytes.size(), array.bytes.data());
    return array;
}

double Array::real(int64_t index) const { return loadElement<double>(bytes.data(), type, index); }
int64_t Array::integer(int64_t index) const { return loadElement<int64_t>(bytes.data(), type, index); }
void Array::setReal(int64_t index, double value) { storeElement(bytes.data(), type, index, value); }
void Array::setInteger(int64_t index, int64_t value) { storeElement(bytes.data(), type, index, value); }

Ints Array::integers() const {
    Ints values;
    for (int64_t index = 0; index < count(); ++index) {
        values.push_back(integer(index));
    }
    return values;
}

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
            fits = std::isfinite(converted.real(index)) == std::isfinite(array.real(index));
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

Array makeSample(Type type, Ints shape, uint32_t seed) {
    Array array = Array::zeros(type, std::move(shape));
    std::mt19937 generator(seed);
    std::normal_distribution<float> normal;
    for (int64_t index = 0; index < array.count(); ++index) {
        array.setReal(index, isFloat(type) ? normal(generator) : 1);
    }
    return array;
}

} // namespace kiln::driver
