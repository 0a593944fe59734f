#include "core/api/lower/detection.h"
#include "core/api/plugins/stock.h"
#include "core/lowering/layers.h"
#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/sampling.h>

#include <cmath>

namespace kiln::api {

using namespace lowering;

namespace {

/// How many of an image's best scores EfficientNMS_TRT considers.
constexpr int64_t kEfficientCandidates = 4096;

void requireInputs(Values const& inputs, size_t least, size_t most) {
    if (inputs.size() < least || inputs.size() > most) {
        fail("the plugin takes from ", least, " to ", most, " inputs, not ", inputs.size());
    }
}

/// [images, boxes, classes], which may have come with a last axis of 1.
Value foregroundScores(Graph const& graph, Value given, int64_t background) {
    Value const scores = given.rank() == 4 ? squeeze(graph, given, {3}) : given;
    requireRank(scores, 3, "the scores");
    Term const isBackground = equal(ops::iota(graph, scores.dim(2)), static_cast<double>(background));
    return background < 0 ? scores : emit(graph, where(isBackground, -HUGE_VAL, scores));
}

/// [images, boxes, classes or 1, 4].
Value boxesByClass(Graph const& graph, Value boxes) { return boxes.rank() == 3 ? unsqueeze(graph, boxes, {2}) : boxes; }

Value survivorsOf(Graph const& graph, Value boxes, Value scores, int64_t limit, double overlap, double least) {
    return survivingScores(graph, {boxes, scores, graph.scalar(static_cast<double>(limit), Type::kInt64),
                                   graph.scalar(overlap, Type::kFloat32), graph.scalar(least, Type::kFloat32)});
}

/// The count of each image as [images, 1], then its boxes, scores and int32 classes, filled up with zeros.
Values detections(Graph const& graph, Value boxes, Value survivors, int64_t count, double noClass) {
    Ranking const best = rankSurvivors(graph, survivors, count);
    Term const classes = scalarOf(graph, boxes.dim(2));
    Value const places = emit(graph, best.boxes * classes + apply(Opcode::kModulo, best.classes, classes));
    Value const chosen = graph.add(ops::GatherNd{1}, {mergeAxes(graph, boxes, 1, 3), unsqueeze(graph, places, {2})});
    return {ops::reduce(graph, ops::cast(graph, best.isFound, Type::kInt32), ops::Reduction::kSum, {1}),
            emit(graph, where(unsqueeze(graph, best.isFound, {2}), chosen, 0)),
            emit(graph, where(best.isFound, best.scores, 0)),
            emit(graph, where(best.isFound, best.classes, noClass).as(Type::kInt32))};
}

/// As corners, after applying them to the anchors if there are any.
Value decodeBoxes(Graph const& graph, Value boxes, Value anchors, bool centered) {
    if (!centered) {
        return emit(graph, plus(boxes, anchors));
    }
    Values const halves = splitEvenly(graph, boxes, -1, 2);
    Term center = halves[0];
    Term size = halves[1];
    if (anchors) {
        Values const anchor = splitEvenly(graph, anchors, -1, 2);
        center = center * anchor[1] + anchor[0];
        size = exponential(size) * anchor[1];
    }
    return ops::concat(graph, {emit(graph, center - size * 0.5), emit(graph, center + size * 0.5)}, -1);
}

Values efficientNms(StockPlugin const& plugin, Graph const& graph, Values const& inputs) {
    requireInputs(inputs, 2, 3);
    Value const anchors = inputs.size() == 3 ? boxesByClass(graph, inputs[2]) : Value();
    Value const boxes = decodeBoxes(graph, boxesByClass(graph, inputs[0]), anchors, plugin.integer("box_coding") == 1);
    Value scores = plugin.integer("score_activation") != 0 ? emit(graph, sigmoid(inputs[1])) : inputs[1];
    scores = keepHighestOfImage(graph, foregroundScores(graph, scores, plugin.integer("background_class")),
                                kEfficientCandidates);
    Shape const shape = scores.shape();
    Value rivals = boxes;
    if (plugin.integer("class_agnostic") != 0) {
        rivals = mergeAxes(graph, ops::expand(graph, boxes, joined(shape, {4})), 1, 3);
        scores = unsqueeze(graph, mergeAxes(graph, scores, 1), {2});
    }
    // A score equal to the threshold passes.
    float const least = std::nextafter(static_cast<float>(plugin.real("score_threshold")), -HUGE_VALF);
    int64_t const count = plugin.integer("max_output_boxes");
    Value const survivors = survivorsOf(graph, rivals, scores, count, plugin.real("iou_threshold"), least);
    return detections(graph, boxes, ops::reshape(graph, survivors, shape), count, 0);
}

Values batchedNmsDynamic(StockPlugin const& plugin, Graph const& graph, Values const& inputs) {
    requireInputs(inputs, 2, 2);
    Value const boxes = boxesByClass(graph, inputs[0]);
    Value const scores = keepHighest(graph, foregroundScores(graph, inputs[1], plugin.integer("backgroundLabelId")), 1,
                                     plugin.integer("topK"));
    int64_t const classes = plugin.integer("numClasses");
    graph.require(
        isEqual(scores.dim(2), classes) * isEqual(boxes.dim(2), plugin.integer("shareLocation") != 0 ? 1 : classes),
        text("numClasses and shareLocation do not fit the boxes ", boxes.shape(), " and the scores ", scores.shape()));
    bool const isNormalized = plugin.integer("isNormalized") != 0;
    Value rivals = boxes;
    if (!isNormalized && plugin.integer("caffeSemantics") != 0) {
        // Both corners are pixels of the box.
        rivals = emit(graph, boxes + graph.constant(Type::kFloat32, {4}, std::vector<float>{0, 0, 1, 1}));
    }
    int64_t const count = plugin.integer("keepTopK");
    Values results = detections(
        graph, boxes,
        survivorsOf(graph, rivals, scores, count, plugin.real("iouThreshold"), plugin.real("scoreThreshold")), count,
        -1);
    if (isNormalized && plugin.integer("clipBoxes") != 0) {
        results[1] = emit(graph, clamp(results[1], 0, 1));
    }
    results[3] = ops::cast(graph, results[3], Type::kFloat32);
    return results;
}

Values batchedNms(StockPlugin const& plugin, Graph const& graph, Values const& inputs) {
    Values results = batchedNmsDynamic(plugin, graph, inputs);
    results[0] = squeeze(graph, results[0], {1});
    return results;
}

Values instanceNormalization(StockPlugin const& plugin, Graph const& graph, Values const& inputs) {
    requireInputs(inputs, 1, 1);
    auto const perChannel = [&](char const* field) {
        Reals const& numbers = plugin.reals(field);
        return graph.constant(Type::kFloat32, {std::ssize(numbers)},
                              std::vector<float>(numbers.begin(), numbers.end()));
    };
    Value const result = scaleAndShift(graph, normalize(graph, inputs[0], 2, plugin.real("epsilon")),
                                       perChannel("scales"), perChannel("bias"));
    return {plugin.integer("relu") != 0 ? emit(graph, leakyRelu(result, plugin.real("alpha"))) : result};
}

Values roiAlign(StockPlugin const& plugin, Graph const& graph, Values const& inputs) {
    requireInputs(inputs, 3, 3);
    return {graph.add(ops::RoiAlign{plugin.integer("output_height"), plugin.integer("output_width"),
                                    plugin.integer("sampling_ratio"), plugin.real("spatial_scale"),
                                    plugin.integer("mode") == 0, plugin.integer("coordinate_transformation_mode") != 0,
                                    true},
                      inputs)};
}

} // namespace

std::vector<StockRecipe> const& stockRecipes() {
    constexpr PluginFieldType kInt = PluginFieldType::kINT32;
    constexpr PluginFieldType kFloat = PluginFieldType::kFLOAT32;
    // scoreBits trades the order of close scores for speed; the exact order is always kept.
    static std::vector<StockField> const kBatched = {{"shareLocation", kInt},      {"backgroundLabelId", kInt},
                                                     {"numClasses", kInt},         {"topK", kInt},
                                                     {"keepTopK", kInt},           {"scoreThreshold", kFloat},
                                                     {"iouThreshold", kFloat},     {"isNormalized", kInt, {1}},
                                                     {"clipBoxes", kInt, {1}},     {"scoreBits", kInt, {16}},
                                                     {"caffeSemantics", kInt, {1}}};
    static std::vector<StockRecipe> const kRecipes = {
        {"EfficientNMS_TRT",
         4,
         efficientNms,
         {{"score_threshold", kFloat, {0.5}},
          {"iou_threshold", kFloat, {0.5}},
          {"max_output_boxes", kInt, {100}},
          {"background_class", kInt, {-1}},
          {"score_activation", kInt, {0}},
          {"class_agnostic", kInt, {0}},
          {"box_coding", kInt, {0}}}},
        {"BatchedNMS_TRT", 4, batchedNms, kBatched},
        {"BatchedNMSDynamic_TRT", 4, batchedNmsDynamic, kBatched},
        {"InstanceNormalization_TRT",
         1,
         instanceNormalization,
         {{"epsilon", kFloat}, {"scales", kFloat}, {"bias", kFloat}, {"relu", kInt, {0}}, {"alpha", kFloat, {0}}}},
        {"ROIAlign_TRT",
         1,
         roiAlign,
         {{"coordinate_transformation_mode", kInt, {1}},
          {"mode", kInt, {1}},
          {"output_height", kInt, {1}},
          {"output_width", kInt, {1}},
          {"sampling_ratio", kInt, {0}},
          {"spatial_scale", kFloat, {1}}}}};
    return kRecipes;
}

} // namespace kiln::api
