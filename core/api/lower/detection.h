// What INMSLayer and the stock plugins share.
#pragma once

#include "core/lowering/indexing.h"

namespace kiln::api {

/// keepSurvivors() for scores [images, boxes, classes], and boxes [images, boxes, 4] or
/// [images, boxes, classes or 1, 4].
Value survivingScores(Graph const& graph, lowering::Suppression suppression);
/// keepHighest() for each image of [images, boxes, classes].
Value keepHighestOfImage(Graph const& graph, Value scores, int64_t count);

/// The best of each image, by falling score. All are [images, count].
struct Ranking {
    Value scores;
    /// Int64.
    Value boxes;
    Value classes;
    /// False where there was no survivor left.
    Value isFound;
};

Ranking rankSurvivors(Graph const& graph, Value survivors, Dim count);

} // namespace kiln::api
