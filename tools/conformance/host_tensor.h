// Tensors in host memory, and how closely two must agree.
#pragma once

#include <kiln/sdk/dim.h>
#include <kiln/sdk/half.h>

#include <map>

namespace kiln::test {

/// Dense and row-major.
struct HostTensor {
    Type type = Type::kFloat32;
    Ints shape;
    std::vector<char> bytes;

    int64_t count() const { return static_cast<int64_t>(bytes.size() / sizeOf(type)); }
    double real(int64_t index) const { return loadElement<double>(bytes.data(), type, index); }
    std::vector<double> reals() const;
    Ints integers() const;
};

/// By name.
using Tensors = std::map<std::string, HostTensor>;

HostTensor tensorOf(Type type, Ints shape, std::vector<double> const& elements);
/// Exact beyond 2^53.
HostTensor integersOf(Type type, Ints shape, Ints const& elements);
inline HostTensor floatsOf(Ints shape, std::vector<double> const& elements) {
    return tensorOf(Type::kFloat32, std::move(shape), elements);
}
/// Uniform from `low` to `high`, inclusive for integers. A bool is true half of the time.
HostTensor randomTensor(Type type, Ints shape, uint64_t seed, double low = -1, double high = 1);

/// The relative error that one op may have in a type; 0 for integers.
double toleranceOf(Type type);
/// Likewise for a build's "precision" setting.
double toleranceOf(std::string const& precision);

/// Empty when the two agree, else a description. A float may be off by `tolerance` times the sum of its own
/// magnitude and the tensor's typical one. Integers, infinities and NaN must match.
std::string difference(HostTensor const& actual, HostTensor const& expected, double tolerance);
std::string difference(Tensors const& actual, Tensors const& expected, double tolerance);

} // namespace kiln::test
