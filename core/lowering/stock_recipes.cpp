#include "core/lowering/stock_recipes.h"

#include "core/lowering/detection.h"
#include "core/lowering/layers.h"
#include "core/lowering/shapes.h"
#include "core/lowering/term.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/pointwise.h>
#include <kiln/ops/sampling.h>

#include <algorithm>
#include <cmath>

namespace kiln::lowering {

namespace {

/// How many of an image's best scores EfficientNMS_TRT considers.
constexpr int64_t kEfficientCandidates = 4096;

void requireInputs(Values const& inputs, size_t least, size_t most) {
    if (inputs.size() < least || inputs.size() > most) {
        fail("the plugin takes from ", least, " to ", most, " inputs, not ", inputs.size());
    }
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

Values efficientNms(StockSettings const& plugin, Graph const& graph, Values const& inputs) {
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
    return detections(graph, boxes, rankSurvivors(graph, ops::reshape(graph, survivors, shape), count), 0);
}

Values batchedNmsDynamic(StockSettings const& plugin, Graph const& graph, Values const& inputs) {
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
    Value const survivors =
        survivorsOf(graph, rivals, scores, count, plugin.real("iouThreshold"), plugin.real("scoreThreshold"));
    Values results = detections(graph, boxes, rankSurvivors(graph, survivors, count), -1);
    if (isNormalized && plugin.integer("clipBoxes") != 0) {
        results[1] = emit(graph, clamp(results[1], 0, 1));
    }
    results[3] = ops::cast(graph, results[3], Type::kFloat32);
    return results;
}

Values batchedNms(StockSettings const& plugin, Graph const& graph, Values const& inputs) {
    Values results = batchedNmsDynamic(plugin, graph, inputs);
    results[0] = squeeze(graph, results[0], {1});
    return results;
}

Values instanceNormalization(StockSettings const& plugin, Graph const& graph, Values const& inputs) {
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

Values roiAlign(StockSettings const& plugin, Graph const& graph, Values const& inputs) {
    requireInputs(inputs, 3, 3);
    return {graph.add(ops::RoiAlign{plugin.integer("output_height"), plugin.integer("output_width"),
                                    plugin.integer("sampling_ratio"), plugin.real("spatial_scale"),
                                    plugin.integer("mode") == 0, plugin.integer("coordinate_transformation_mode") != 0,
                                    true},
                      inputs)};
}

/// (values [images, pixels, heads, width], each level's height and width, each level's first pixel, places [images,
/// queries, heads, levels, points, 2] from 0 to 1, their weights) -> [images, queries, heads, width].
Values deformableAttention(StockSettings const& /*plugin*/, Graph const& graph, Values const& inputs) {
    requireInputs(inputs, 5, 5);
    requireRank(inputs[0], 4, "the values");
    requireRank(inputs[3], 6, "the sampling places");
    requireRank(inputs[4], 5, "the weights");
    auto const elementsOf = [&](Value list) {
        Value const constant = graph.evaluate(list);
        return graph.readElements(constant ? constant : list);
    };
    Shape const sizes = elementsOf(inputs[1]);
    Shape const starts = elementsOf(inputs[2]);
    graph.require(isEqual(inputs[3].dim(3), std::ssize(starts)) *
                      (sizes.size() == 2 * starts.size() && !starts.empty() ? 1 : 0),
                  "each level needs its sampling places, a height, a width and a start");
    auto const byHead = [&](Value value) { return mergeAxes(graph, swapAxes(graph, value, 1, 2), 0, 2); };
    Value const planes = swapAxes(graph, byHead(inputs[0]), 1, 2);
    Value const grids = emit(graph, byHead(inputs[3]) * 2 - 1);
    Value const weights = unsqueeze(graph, byHead(inputs[4]), {1});
    Value total;
    for (int64_t level = 0; level < std::ssize(starts); ++level) {
        Shape const size = part(sizes, 2 * level, 2 * level + 2);
        Value const image = ops::reshape(graph, ops::slice(graph, planes, 2, starts[level], volume(size)),
                                         joined(part(planes.shape(), 0, 2), size));
        Value const samples = graph.add(ops::GridSample{}, {image, pick(graph, grids, 2, level)});
        total = emit(graph, plus(samples * pick(graph, weights, 3, level), total));
    }
    Value const sums = ops::reshape(graph, ops::reduce(graph, total, ops::Reduction::kSum, {3}),
                                    {inputs[0].dim(0), inputs[0].dim(2), inputs[0].dim(3), inputs[3].dim(1)});
    return {moveAxis(graph, sums, 3, 1)};
}

} // namespace

Values StockSettings::addTo(Graph const& graph, Values const& inputs) const {
    Values operands;
    for (Value const input : inputs) {
        operands.push_back(isFloat(input.type()) ? ops::cast(graph, input, Type::kFloat32) : input);
    }
    Values results = recipe.add(*this, graph, operands);
    for (Value& result : results) {
        result = isFloat(result.type()) ? ops::cast(graph, result, inputs[0].type()) : result;
    }
    return results;
}

Reals const& StockSettings::reals(std::string_view field) const {
    return fields.at(std::ranges::find(recipe.fields, field, &StockField::name) - recipe.fields.begin());
}

std::vector<StockRecipe> const& stockRecipes() {
    constexpr Type kInt = Type::kInt32;
    constexpr Type kFloat = Type::kFloat32;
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
        {"MultiscaleDeformableAttnPlugin_TRT", 1, deformableAttention, {}},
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

} // namespace kiln::lowering
