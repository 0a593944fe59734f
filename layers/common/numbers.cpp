#include "layers/common/numbers.h"

#include <algorithm>

namespace kiln::layers {
namespace {

template <typename Body>
void withElement(Type type, Body const& body) {
    switch (type) {
    case Type::kFloat32: return body(float{});
    case Type::kFloat16: return body(Float16{});
    case Type::kBFloat16: return body(BFloat16{});
    case Type::kFloat64: return body(double{});
    case Type::kFloat8: return body(Float8{});
    case Type::kInt8: return body(int8_t{});
    case Type::kUInt8: return body(uint8_t{});
    case Type::kInt32: return body(int32_t{});
    case Type::kInt64: return body(int64_t{});
    case Type::kBool: return body(bool{});
    }
}

/// An inexact result gets an odd last bit, so that narrowing it further does not round twice.
float roundToOdd(double number) {
    auto const nearest = static_cast<float>(number);
    if (!std::isfinite(nearest) || nearest == number) {
        return nearest;
    }
    uint32_t const truncated = bitCast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(number) ? 1 : 0);
    return bitCast<float>(truncated | 1U);
}

} // namespace

template <typename Number>
void load(void const* from, Type type, int64_t step, int64_t count, Number* to) {
    withElement(type, [=]<typename Element>(Element) {
        // A caller's bool may be any byte.
        using Stored = std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
        using Plain = std::conditional_t<std::is_class_v<Element>, float, Element>;
        for (int64_t index = 0; index < count; ++index) {
            to[index] = static_cast<Number>(static_cast<Plain>(static_cast<Stored const*>(from)[index * step]));
        }
    });
}

template <typename Number>
void store(Number const* from, int64_t count, void* to, Type type, int64_t step) {
    withElement(type, [=]<typename Element>(Element) {
        for (int64_t index = 0; index < count; ++index) {
            if constexpr (std::is_class_v<Element>) {
                static_cast<Element*>(to)[index * step] = Element(roundToOdd(static_cast<double>(from[index])));
            } else {
                static_cast<Element*>(to)[index * step] = static_cast<Element>(from[index]);
            }
        }
    });
}

void convertFloats(void const* from, Type fromType, int64_t fromStep, int64_t count, void* to, Type toType,
                   int64_t toStep) {
    withElement(toType, [=]<typename Element>(Element) {
        // All of a model's weights take the first path when its engine loads.
        if constexpr (std::is_class_v<Element>) {
            if (fromType == Type::kFloat32) {
                for (int64_t index = 0; index < count; ++index) {
                    static_cast<Element*>(to)[index * toStep] =
                        Element(static_cast<float const*>(from)[index * fromStep]);
                }
                return;
            }
        }
        for (int64_t index = 0; index < count; ++index) {
            auto const number = loadElement<double>(from, fromType, index * fromStep);
            store(&number, 1, static_cast<Element*>(to) + index * toStep, toType, 1);
        }
    });
}

DimRange limitsOf(Type type) {
    switch (type) {
    case Type::kBool: return {0, 1};
    case Type::kInt8: return {INT8_MIN, INT8_MAX};
    case Type::kUInt8: return {0, UINT8_MAX};
    case Type::kInt32: return {INT32_MIN, INT32_MAX};
    default: return {INT64_MIN, INT64_MAX};
    }
}

int64_t saturate(double number, Type type) {
    DimRange const limits = limitsOf(type);
    if (number >= static_cast<double>(limits.max)) {
        return limits.max;
    }
    if (number <= static_cast<double>(limits.min)) {
        return limits.min;
    }
    return std::isnan(number) ? 0 : static_cast<int64_t>(number);
}

template <typename Number>
void addProduct(Number const* left, Number const* right, Number* sums, int64_t rows, int64_t depth, int64_t columns) {
    // A block of `right` stays in the cache while every row of `left` passes over it.
    constexpr int64_t kBlock = 192;
    for (int64_t firstColumn = 0; firstColumn < columns; firstColumn += kBlock) {
        int64_t const lastColumn = std::min(columns, firstColumn + kBlock);
        for (int64_t firstInner = 0; firstInner < depth; firstInner += kBlock) {
            int64_t const lastInner = std::min(depth, firstInner + kBlock);
            for (int64_t row = 0; row < rows; ++row) {
                for (int64_t inner = firstInner; inner < lastInner; ++inner) {
                    Number const factor = left[row * depth + inner];
                    for (int64_t column = firstColumn; column < lastColumn; ++column) {
                        sums[row * columns + column] += factor * right[inner * columns + column];
                    }
                }
            }
        }
    }
}

void softmaxOf(double* row, int64_t count, int64_t step, bool logarithm) {
    double peak = -INFINITY;
    for (int64_t index = 0; index < count; ++index) {
        peak = larger(peak, row[index * step]);
    }
    double sum = 0;
    for (int64_t index = 0; index < count; ++index) {
        sum += std::exp(row[index * step] - peak);
    }
    for (int64_t index = 0; index < count; ++index) {
        double const shifted = row[index * step] - peak;
        row[index * step] = logarithm ? shifted - std::log(sum) : std::exp(shifted) / sum;
    }
}

template void load(void const*, Type, int64_t, int64_t, double*);
template void load(void const*, Type, int64_t, int64_t, int64_t*);
template void store(double const*, int64_t, void*, Type, int64_t);
template void store(int64_t const*, int64_t, void*, Type, int64_t);
template void addProduct(double const*, double const*, double*, int64_t, int64_t, int64_t);
template void addProduct(int64_t const*, int64_t const*, int64_t*, int64_t, int64_t, int64_t);

} // namespace kiln::layers
