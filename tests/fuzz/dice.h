// The random choices of the mutators.
#pragma once

#include <array>
#include <cstdint>
#include <random>

/// libFuzzer's own changes to plain bytes.
extern "C" size_t LLVMFuzzerMutate(char* bytes, size_t size, size_t maxSize);

namespace kiln::fuzz {

class Dice : public std::mt19937 {
public:
    using std::mt19937::mt19937;

    size_t below(size_t limit) { return (*this)() % limit; }

    /// Small, or next to a power of two.
    int64_t number() {
        constexpr std::array kPowers{8, 16, 20, 31, 32, 40, 62, 63, 63};
        uint64_t const magnitude =
            below(2) == 0 ? below(14) : (uint64_t{1} << kPowers[below(kPowers.size())]) - below(2);
        return static_cast<int64_t>(below(4) == 0 ? -magnitude : magnitude);
    }
};

} // namespace kiln::fuzz
