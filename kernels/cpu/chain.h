// The epilogue of an 8-bit product as a chain: each link changes the running value, which stays in registers.
//
// A tile is 6 rows by 2 vectors, so a link's operands are loaded, and the link decoded, once for 12 vectors. A
// pointwise program would take a pass through the L1 cache for each link. Bound by the vector units.
#pragma once

#include "kernels/cpu/gate.h"
#include "kernels/cpu/parallel.h"

#include <kiln/abi/base.h>

#include <array>
#include <optional>

namespace kiln::cpu {

/// The running value is a float, but for an int32 from kToInteger to kToFloat.
enum class LinkKind {
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kAtLeast,
    kAtMost,
    kRound,
    kToInteger,
    /// The same for a value that is known to fit, as the sums do.
    kSumsToInteger,
    kAddInteger,
    kSubtractInteger,
    kToFloat,
    /// Quantizes to the link's type, int8 or uint8, with its zero point, and takes that from the result again.
    kRequantize,
    /// Adds (element - zero) * scale, for the element of a tensor that lies like the output.
    kAddTensor,
    kAddIntegerTensor,
};

struct Link {
    LinkKind kind;
    /// The operand where there is no other; for kAddTensor, the scale.
    float number = 0;
    float zero = 0;
    /// Of the tensor or the cast: float32, int32, int8 or uint8.
    Type type = Type::kFloat32;
    /// The tensor, or a number for each column and kChainColumns more that may be read.
    void const* operand = nullptr;
};

constexpr size_t kMaxLinks = 24;
/// A row of a block has room for a whole multiple of these.
constexpr int64_t kChainColumns = 16;

struct Chain {
    std::array<Link, kMaxLinks> links;
    size_t length = 0;
    /// Comes before the link `gatePlace`.
    Gate gate;
    size_t gatePlace = 0;
    /// For bytes: the result is rounded, and this is added, on the way to the cast.
    std::optional<int32_t> zeroPoint;
    /// Null leaves the results in the block.
    void* output = nullptr;
    /// Float32, or int8 or uint8 after a cast. An int32 is the running value's own bits.
    Type outputType = Type::kFloat32;
    /// Of the output and the tensors.
    int64_t rowStride = 0;
};

/// A part of the output, whose sums lie in scratch memory.
struct SumBlock {
    float* sums;
    int64_t rowStride;
    Range rows;
    Range columns;
};

void runChain(Chain const& chain, SumBlock const& block);

/// By the rules of Opcode::kCast, between float32 and int8 or uint8.
void castBytes(void const* from, Type fromType, void* to, Type toType, int64_t count);

} // namespace kiln::cpu
