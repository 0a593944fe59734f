// Enough of protobuf's wire format to write small models.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln::test {

constexpr int kOnnxFloat = 1;
constexpr int kOnnxInt64 = 7;

inline std::string varint(uint64_t number) {
    return number < 128 ? std::string(1, static_cast<char>(number))
                        : static_cast<char>(number | 128U) + varint(number >> 7U);
}
inline std::string field(uint64_t number, int value) { return varint(number << 3U) + varint(value); }
inline std::string field(uint64_t number, std::string const& bytes) {
    return varint(number << 3U | 2U) + varint(bytes.size()) + bytes;
}
inline std::string floatBytes(std::vector<float> const& numbers) {
    return {reinterpret_cast<char const*>(numbers.data()), numbers.size() * sizeof(float)};
}

} // namespace kiln::test
