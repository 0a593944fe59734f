// What the plugins that round weights share. Each is a rewrite of linear nodes, chosen by "quantize.rounding".
#pragma once

#include "calibrators/common/triangle.h"

#include <kiln/ops/linear.h>
#include <kiln/sdk/plugin.h>

#include <optional>
#include <span>

namespace kiln::calibrators {

/// The node as the settings want it, if the rounding called `name` is to make it so.
std::optional<ops::Linear> wantedForm(Node node, Environment environment, std::string const& name);

/// The levels of one group: weight = (code - zero) * scale.
class Levels {
public:
    /// From the least to the greatest of `weights` times `shrink`, with a level at 0.
    Levels(WeightRows const& rows, std::span<float const> weights, float shrink = 1);

    uint8_t nearestCode(float weight) const;
    float weightOf(uint8_t code) const;
    /// Of rounding to nearest, with a factor for each weight.
    float squaredError(std::span<float const> weights, float const* factors) const;
    void store(WeightRows const& rows, uint8_t* row, int64_t group) const { rows.setGroup(row, group, mScale, mZero); }

private:
    bool mIsFloat8;
    float mTopCode;
    float mScale;
    uint8_t mZero = 0;
};

/// Gets up to kLanes rows of finite weights, and fills their bytes, which start as zeros. Called from several threads.
using RowRounding = std::function<void(std::span<float const> weights, uint8_t* bytes)>;

int threadsFor(Environment environment);

/// Puts a node of `form` in the place of `node`. Always true.
bool replaceWithRounded(Node node, Graph const& graph, Environment environment, ops::Linear const& form,
                        RowRounding const& round);
/// Likewise, with each weight at the nearest level between the extremes of its group.
bool replaceWithNearest(Node node, Graph const& graph, Environment environment, ops::Linear const& form);

} // namespace kiln::calibrators
