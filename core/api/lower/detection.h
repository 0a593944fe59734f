// What INMSLayer and the stock plugins share.
#pragma once

#include <kiln/sdk/graph.h>

namespace kiln::api {

struct Suppression {
    /// [images, boxes, 4], or [images, boxes, classes or 1, 4].
    Value boxes;
    /// [images, boxes, classes].
    Value scores;
    /// Scalars, as ops::Nms takes them.
    Value limitPerClass;
    Value overlapThreshold;
    Value scoreThreshold;
    bool centered = false;
};

/// The scores, with minus infinity for each box that was suppressed or scored too low.
Value survivingScores(Graph const& graph, Suppression const& suppression);
/// Minus infinity for all but the `count` highest along `axis`.
Value keepHighest(Graph const& graph, Value scores, int64_t axis, int64_t count);
/// The same for each image of [images, boxes, classes].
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
