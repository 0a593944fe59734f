// What the rewrites into the ops of kiln/ops/image_statistics.h share.
#pragma once

#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/image_statistics.h>

namespace kiln::rewrites {

/// After the rewrites that need to know the parts.
constexpr auto kImageStatisticsPhase = static_cast<Phase>(static_cast<int32_t>(Phase::kFinish) + 40);

/// Only CUDA has kernels for these ops.
inline bool suitsImageKernels(Value image, Environment environment) {
    return environment.setting("backend") == "cuda" && isFloat(image.type()) && image.type() != Type::kFloat64 &&
           image.rank() >= 3 && image.rank() < kMaxRank && image.dim(1).isConstant() && image.count() != 0;
}

} // namespace kiln::rewrites
