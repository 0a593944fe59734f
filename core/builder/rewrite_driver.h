// Runs the plugins' rewrites to a fixed point.
#pragma once

#include "core/schedule/target.h"

namespace kiln::core {

class Ranges;

constexpr auto kBeforeAllPhases = static_cast<Phase>(INT32_MIN);
constexpr auto kAfterAllPhases = static_cast<Phase>(INT32_MAX);

/// The phases from `first` up to `end`. Phase::kCalibrate runs only with `ranges`, and kLearnPhase with `moments`.
void applyRewrites(GraphImpl& graph, Target const& target, Phase first, Phase end, Ranges* ranges = nullptr,
                   VMoments* moments = nullptr);

} // namespace kiln::core
