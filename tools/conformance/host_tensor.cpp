#include "tools/conformance/host_tensor.h"

#include <algorithm>
#include <cstdio>
#include <random>

namespace kiln::test {
namespace {

HostTensor zeros(Type type, Ints shape) {
    size_t const bytes = toInt(volume(toShape(shape))) * sizeOf(type);
    return {type, std::move(shape), std::vector<char>(bytes)};
}

template <typename Number>
HostTensor filled(Type type, Ints shape, std::vector<Number> const& elements) {
    HostTensor tensor = zeros(type, std::move(shape));
    if (tensor.count() != std::ssize(elements)) {
        fail("a tensor of shape ", tensor.shape, " got ", elements.size(), " elements");
    }
    for (int64_t index = 0; index < tensor.count(); ++index) {
        storeElement(tensor.bytes.data(), type, index, elements[index]);
    }
    return tensor;
}

template <typename Number>
std::vector<Number> elementsOf(HostTensor const& tensor) {
    std::vector<Number> elements(tensor.count());
    for (int64_t index = 0; index < std::ssize(elements); ++index) {
        elements[index] = loadElement<Number>(tensor.bytes.data(), tensor.type, index);
    }
    return elements;
}

/// The upper quartile of a sample of the finite magnitudes but 0: unlike a mean, no outlier inflates it.
double typicalMagnitude(HostTensor const& tensor) {
    std::vector<double> magnitudes;
    for (int64_t index = 0, step = tensor.count() / 4096 * 2 + 1; index < tensor.count(); index += step) {
        if (double const magnitude = std::abs(tensor.real(index)); std::isnormal(magnitude)) {
            magnitudes.push_back(magnitude);
        }
    }
    if (magnitudes.empty()) {
        return 0;
    }
    auto const quartile = magnitudes.begin() + (std::ssize(magnitudes) - 1) * 3 / 4;
    std::nth_element(magnitudes.begin(), quartile, magnitudes.end());
    return *quartile;
}

std::string describeElement(HostTensor const& tensor, int64_t index) {
    if (!isFloat(tensor.type)) {
        return toText(loadElement<int64_t>(tensor.bytes.data(), tensor.type, index));
    }
    char printed[32];
    std::snprintf(printed, sizeof printed, "%.9g", tensor.real(index));
    return printed;
}

Ints coordinatesOf(int64_t index, Ints shape) {
    for (size_t axis = shape.size(); axis-- > 0;) {
        int64_t const length = shape[axis];
        shape[axis] = index % length;
        index /= length;
    }
    return shape;
}

} // namespace

std::vector<double> HostTensor::reals() const { return elementsOf<double>(*this); }
Ints HostTensor::integers() const { return elementsOf<int64_t>(*this); }

HostTensor tensorOf(Type type, Ints shape, std::vector<double> const& elements) {
    return filled(type, std::move(shape), elements);
}

HostTensor integersOf(Type type, Ints shape, Ints const& elements) { return filled(type, std::move(shape), elements); }

HostTensor randomTensor(Type type, Ints shape, uint64_t seed, double low, double high) {
    HostTensor tensor = zeros(type, std::move(shape));
    std::mt19937_64 generator(seed);
    for (int64_t index = 0, count = tensor.count(); index < count; ++index) {
        double const unit = static_cast<double>(generator() >> 11U) * 0x1p-53;
        double const number = isFloat(type)     ? low + unit * (high - low)
                              : isInteger(type) ? std::floor(low + unit * (high - low + 1))
                                                : std::floor(2 * unit);
        storeElement(tensor.bytes.data(), type, index, number);
    }
    return tensor;
}

double toleranceOf(Type type) {
    switch (type) {
    case Type::kFloat64: return 1e-12;
    case Type::kFloat32: return 2e-5;
    case Type::kFloat16: return 4e-3;
    case Type::kBFloat16: return 3e-2;
    default: return 0;
    }
}

double toleranceOf(std::string const& precision) {
    // TF32 has the fraction of FP16.
    static std::map<std::string, Type> const kTypes{
        {"fp32", Type::kFloat32}, {"tf32", Type::kFloat16}, {"fp16", Type::kFloat16}, {"bf16", Type::kBFloat16}};
    return toleranceOf(kTypes.at(precision));
}

std::string difference(HostTensor const& actual, HostTensor const& expected, double tolerance) {
    if (actual.type != expected.type || actual.shape != expected.shape) {
        return text("is ", actual.type, " ", actual.shape, " instead of ", expected.type, " ", expected.shape);
    }
    if (actual.bytes == expected.bytes) {
        return "";
    }
    double const typical = isFloat(expected.type) ? typicalMagnitude(expected) : 0;
    size_t const size = sizeOf(expected.type);
    auto const agrees = [&](int64_t index) {
        if (!isFloat(expected.type)) {
            return std::memcmp(&actual.bytes[index * size], &expected.bytes[index * size], size) == 0;
        }
        double const found = actual.real(index);
        double const wanted = expected.real(index);
        if (!std::isfinite(wanted)) {
            return found == wanted || (std::isnan(found) && std::isnan(wanted));
        }
        return std::abs(found - wanted) <= tolerance * (std::abs(wanted) + typical);
    };
    constexpr int64_t kShown = 4;
    int64_t wrong = 0;
    std::string examples;
    for (int64_t index = 0, count = expected.count(); index < count; ++index) {
        if (!agrees(index) && ++wrong <= kShown) {
            examples += text("; at ", coordinatesOf(index, expected.shape), " ", describeElement(actual, index),
                             " instead of ", describeElement(expected, index));
        }
    }
    return wrong == 0 ? "" : text("differs in ", wrong, " elements of ", expected.shape, examples);
}

std::string difference(Tensors const& actual, Tensors const& expected, double tolerance) {
    if (actual.size() != expected.size()) {
        return text("there are ", actual.size(), " tensors instead of ", expected.size());
    }
    for (auto const& [name, wanted] : expected) {
        auto const found = actual.find(name);
        std::string const problem = found == actual.end() ? "is missing" : difference(found->second, wanted, tolerance);
        if (!problem.empty()) {
            return text("'", name, "' ", problem);
        }
    }
    return "";
}

} // namespace kiln::test
