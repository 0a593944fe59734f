// Activations that multiply a value by a function of itself, in one pass over a block that is in the cache.
//
// The vector units bound it. Four vectors go through a polynomial side by side, since one would wait for its own steps,
// and eight through GELU's long ones.
#pragma once

#include <cstdint>

namespace kiln::cpu {

/// y = x * gate(x).
struct Gate {
    enum class Kind {
        kNone,
        /// clamp(slope * x + offset, low, high), as in hard swish.
        kRamp,
        /// sigmoid(slope * x), as in SiLU.
        kSigmoid,
        kGelu,
        kGeluTanh,
    };

    Kind kind = Kind::kNone;
    float slope = 1;
    float offset = 0;
    float low = 0;
    float high = 0;

    explicit operator bool() const { return kind != Kind::kNone; }
};

/// In place.
void applyGate(Gate const& gate, float* data, int64_t rowStride, int64_t rows, int64_t columns);

} // namespace kiln::cpu
