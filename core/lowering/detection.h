// The ends of detectors: what INMSLayer and the plugins for suppression share.
#pragma once

#include "core/lowering/indexing.h"

namespace kiln::lowering {

/// keepSurvivors() for scores [images, boxes, classes], and boxes [images, boxes, 4] or
/// [images, boxes, classes or 1, 4].
Value survivingScores(Graph const& graph, Suppression suppression);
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

/// [images, boxes, classes], which may have come with a last axis of 1. A negative `background` is none.
Value foregroundScores(Graph const& graph, Value given, int64_t background);
/// [images, boxes, classes or 1, 4].
Value boxesByClass(Graph const& graph, Value boxes);
/// survivingScores() with constant limits.
Value survivorsOf(Graph const& graph, Value boxes, Value scores, int64_t limit, double overlap, double least);
/// The count of each image as [images, 1], then its boxes, scores and int32 classes, filled up with zeros.
Values detections(Graph const& graph, Value boxes, Ranking const& best, double noClass);

} // namespace kiln::lowering
