// Changes aligned numbers where they lie. Inserting or removing a byte of a FlatBuffer breaks every offset across it.
#include "tests/fuzz/dice.h"

#include <cstring>

extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t size, size_t maxSize, unsigned seed) {
    kiln::fuzz::Dice dice(seed);
    size_t const width = dice.below(2) == 0 ? sizeof(int32_t) : sizeof(int64_t);
    if (size < width || dice.below(16) == 0) {
        return LLVMFuzzerMutate(bytes, size, maxSize);
    }
    // Small numbers are lengths, axes and kinds; the rest is mostly offsets and names.
    char* word = nullptr;
    for (uint64_t value = UINT64_MAX; value > 16 && (word == nullptr || dice.below(16) != 0);) {
        word = bytes + dice.below(size / width) * width;
        value = 0;
        std::memcpy(&value, word, width);
    }
    if (int64_t const number = dice.number(); dice.below(4) != 0) {
        std::memcpy(word, &number, width);
    } else {
        LLVMFuzzerMutate(word, width, width);
    }
    return size;
}
