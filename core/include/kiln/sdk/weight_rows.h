// Weights of 8 or 4 bits as they lie in a plan and on a device: a row of bytes for each output, with its own scales.
//
//     codes     8 bits: a byte each. 4 bits: of each 32 weights, byte i has weight i in its low half and i + 16 above.
//     scales    a float32 for each group
//     zeros     a byte for each group, which holds a code
//     padding   to a multiple of 32 bytes
//
// A weight is (code - zero) * scale. With `float8`, a code is a finite E4M3 number, and the weight is that * scale.
#pragma once

#include <kiln/sdk/half.h>

namespace kiln {

struct WeightRows {
    /// The depth and the group are multiples of this.
    static constexpr int64_t kBlock = 32;

    /// The weights of a row.
    int64_t depth;
    int64_t bits;
    bool float8;
    /// So many neighbouring weights share a scale and a zero. It divides the depth.
    int64_t group;

    int64_t groups() const { return depth / group; }
    int64_t scalesOffset() const { return depth * bits / 8; }
    int64_t zerosOffset() const { return scalesOffset() + groups() * 4; }
    int64_t bytes() const { return (zerosOffset() + groups() + 31) / 32 * 32; }

    float scale(uint8_t const* row, int64_t number) const {
        float found;
        std::memcpy(&found, row + scalesOffset() + number * 4, sizeof found);
        return found;
    }
    void setGroup(uint8_t* row, int64_t number, float factor, uint8_t zero) const {
        std::memcpy(row + scalesOffset() + number * 4, &factor, sizeof factor);
        row[zerosOffset() + number] = zero;
    }

    uint8_t code(uint8_t const* row, int64_t index) const {
        return bits == 8 ? row[index] : static_cast<uint8_t>(row[byteOfHalf(index)] >> shiftOfHalf(index) & 15);
    }
    /// The row started as zeros.
    void setCode(uint8_t* row, int64_t index, uint8_t given) const {
        row[bits == 8 ? index : byteOfHalf(index)] |=
            static_cast<uint8_t>(given << (bits == 8 ? 0 : shiftOfHalf(index)));
    }

    float weight(uint8_t const* row, int64_t index) const {
        int64_t const number = index / group;
        float const level = float8 ? static_cast<float>(bitCast<Float8>(code(row, index)))
                                   : static_cast<float>(code(row, index) - row[zerosOffset() + number]);
        return level * scale(row, number);
    }

private:
    static int64_t byteOfHalf(int64_t index) { return index / kBlock * 16 + index % 16; }
    static int shiftOfHalf(int64_t index) { return index % kBlock < 16 ? 0 : 4; }
};

} // namespace kiln
