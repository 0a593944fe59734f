#pragma once

#include <kiln/abi/base.h>

namespace kiln::rewrites {

constexpr double kLargestFloat16 = 65504;

/// Whether a score of `type` with this number added, or in its place, counts for nothing beside real scores.
inline bool masksOut(double number, Type type) { return number <= (type == Type::kFloat16 ? -kLargestFloat16 : -1e9); }

} // namespace kiln::rewrites
