// Nodes that exporters write for the plugins of TensorRT, ModelOpt and mmdeploy.
#include "core/lowering/detection.h"
#include "core/lowering/stock_recipes.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/sampling.h>

#include <algorithm>

namespace kiln::parsers::onnx {

namespace {

StockRecipe const& recipeNamed(std::string_view name) {
    return *std::ranges::find(stockRecipes(), name, &StockRecipe::name);
}

Values stockPlugin(Call const& call) {
    if (call.string("plugin_version", "1") != "1") {
        unsupported("attribute 'plugin_version' is not 1");
    }
    StockSettings settings{recipeNamed(call.node().type), {}};
    for (StockField const& field : settings.recipe.fields) {
        settings.fields.push_back(call.reals(field.name, field.initial));
        if (settings.fields.back().empty()) {
            fail("attribute '", field.name, "' is missing");
        }
    }
    return settings.addTo(call, call.inputs());
}

Values withFloat8Zero(Call const& call, char const* type) {
    return lowerAs(call, type, {call[0], call[1], call.scalar(0, Type::kFloat8)});
}

Values batchedNms(Call const& call) {
    Value const boxes = call.emit(Term(boxesByClass(call, call[0])).as(Type::kFloat32));
    Value const scores =
        foregroundScores(call, call.emit(Term(call[1]).as(Type::kFloat32)), call.integer("background_label_id", -1));
    int64_t const most = call.integer("topk", -1);
    int64_t const count = call.positive("keep_topk");
    Value const survivors = survivorsOf(call, boxes, most > 0 ? keepHighest(call, scores, 1, most) : scores, count,
                                        call.real("iou_threshold"), call.real("score_threshold"));
    Ranking const best = rankSurvivors(call, survivors, count);
    Values const found = detections(call, boxes, best, -1);
    Value const corners = call.flag("clip_boxes") ? call.emit(clamp(found[1], 0, 1)) : found[1];
    Value const rows = ops::concat(call, {corners, unsqueeze(call, found[2], {2})}, 2);
    return {call.emit(Term(rows).as(call[0].type())), found[3],
            call.emit(where(best.isFound, best.boxes, -1).as(Type::kInt32))};
}

Value gridSampler(Call const& call) {
    using namespace ops;
    constexpr Interpolation kKinds[] = {Interpolation::kLinear, Interpolation::kNearest, Interpolation::kCubic};
    return call.add(GridSample{kKinds[call.position("interpolation_mode", {"bilinear", "nearest", "bicubic"})],
                               static_cast<Border>(call.position("padding_mode", {"zeros", "border", "reflection"})),
                               call.flag("align_corners")},
                    call.inputs());
}

Values deformConv(Call const& call, Value weights, Value mask, Value bias) {
    auto const pair = [&](char const* name, int64_t otherwise) {
        Ints const given = call.integers(name, {otherwise});
        return Ints{given.front(), given.back()};
    };
    Ints const pads = pair("padding", 0);
    SourceAttributes attributes;
    attributes["strides"].integers = pair("stride", 1);
    attributes["dilations"].integers = pair("dilation", 1);
    attributes["pads"].integers = {pads[0], pads[1], pads[0], pads[1]};
    attributes["group"].integers = {call.integer("groups", call.integer("group", 1))};
    attributes["offset_group"].integers = {call.integer("deform_groups", call.integer("deformable_group", 1))};
    return lowerAs(call, "DeformConv", {call[0], weights, call[1], bias, mask}, attributes);
}

/// `rois` has an image and two corners in each row.
Value alignRois(Call const& call, Value features, Value rois, Value corners, double scale, bool takesMax) {
    Value const images = call.emit(Term(pick(call, rois, 1, 0)).as(Type::kInt64));
    return call.add(ops::RoiAlign{call.positive("output_height", 7), call.positive("output_width", 7),
                                  call.integer("sampling_ratio", 0), scale, takesMax, call.flag("aligned", true), true},
                    {features, corners, images});
}

/// mmcv numbers the modes max, avg.
bool poolsByMax(Call const& call, char const* name) { return call.position(name, {"max", "avg"}, 1) == 0; }

Value roiAlign(Call const& call) {
    requireRank(call[1], 2, "the regions");
    return alignRois(call, call[0], call[1], ops::slice(call, call[1], 1, 1, 4), call.real("spatial_scale", 1),
                     poolsByMax(call, "mode"));
}

/// Each region is pooled from the level that suits its size.
Value multiLevelRoiAlign(Call const& call) {
    Value const rois = call[0];
    requireRank(rois, 2, "the regions");
    Reals const strides = call.reals("featmap_strides");
    if (strides.empty() || strides.size() + 1 != call.inputCount()) {
        fail("attribute 'featmap_strides' needs one entry for each feature map");
    }
    Value const low = ops::slice(call, rois, 1, 1, 2);
    Value const high = ops::slice(call, rois, 1, 3, 2);
    Value const area = ops::reduce(call, call.emit(high - low), ops::Reduction::kProduct, {1});
    Term const ratio = squareRoot(unsqueeze(call, area, {2, 3})) / call.real("finest_scale", 56) + 1e-6;
    double const factor = call.real("roi_scale_factor", -1);
    Term const margin = (high - low) * ((factor - 1) / 2);
    Value const corners = factor > 0 ? ops::concat(call, {call.emit(low - margin), call.emit(high + margin)}, 1)
                                     : ops::slice(call, rois, 1, 1, 4);
    Value result;
    for (size_t level = 0; level < strides.size(); ++level) {
        Value const pooled =
            alignRois(call, call[level + 1], rois, corners, 1 / strides[level], poolsByMax(call, "pool_mode"));
        result = result ? call.emit(where(ratio >= std::ldexp(1.0, static_cast<int>(level)), pooled, result)) : pooled;
    }
    return result;
}

Value gatherTopk(Call const& call) {
    return call.add(ops::GatherNd{call[1].rank() - 1, true}, {call[0], unsqueeze(call, call[1], {-1})});
}

Value deformableAttention(Call const& call) {
    StockSettings const settings{recipeNamed("MultiscaleDeformableAttnPlugin_TRT"), {}};
    return mergeAxes(call, settings.addTo(call, call.inputs())[0], 2);
}

constexpr char const* kBatchedNms = "backgroundLabelId caffeSemantics clipBoxes iouThreshold isNormalized keepTopK "
                                    "numClasses plugin_version scoreBits scoreThreshold shareLocation topK";
constexpr char const* kDeformConv =
    "bias deform_groups deformable_group dilation group groups im2col_step padding stride";

constexpr Rule kRules[] = {
    {"BatchedNMS_TRT", stockPlugin, kBatchedNms},
    {"BatchedNMSDynamic_TRT", stockPlugin, kBatchedNms},
    {"EfficientNMS_TRT", stockPlugin,
     "background_class box_coding class_agnostic iou_threshold max_output_boxes plugin_version score_activation "
     "score_threshold"},
    {"GatherTopk", gatherTopk},
    {"grid_sampler", gridSampler, "align_corners interpolation_mode padding_mode"},
    {"InstanceNormalization_TRT", stockPlugin, "alpha bias epsilon plugin_version relu scales"},
    {"MMCVDeformConv2d", [](Call const& c) { return deformConv(c, c[2], {}, {}); }, kDeformConv},
    {"MMCVModulatedDeformConv2d", [](Call const& c) { return deformConv(c, c[3], c[2], c.optional(4)); }, kDeformConv},
    {"MMCVMultiLevelRoiAlign", multiLevelRoiAlign,
     "aligned featmap_strides finest_scale output_height output_width pool_mode roi_scale_factor sampling_ratio"},
    {"MMCVMultiScaleDeformableAttention", deformableAttention, "im2col_step"},
    {"MMCVRoiAlign", roiAlign, "aligned mode output_height output_width sampling_ratio spatial_scale"},
    {"MultiscaleDeformableAttnPlugin_TRT", stockPlugin, "plugin_version"},
    {"ROIAlign_TRT", stockPlugin,
     "coordinate_transformation_mode mode output_height output_width plugin_version sampling_ratio spatial_scale"},
    {"TRT_FP8DequantizeLinear", [](Call const& c) { return withFloat8Zero(c, "DequantizeLinear"); }},
    {"TRT_FP8QuantizeLinear", [](Call const& c) { return withFloat8Zero(c, "QuantizeLinear"); }},
    {"TRTBatchedNMS", batchedNms,
     "background_label_id clip_boxes iou_threshold is_normalized keep_topk num_classes return_index score_threshold "
     "topk"},
    {"TRTInstanceNormalization", [](Call const& c) { return lowerAs(c, "InstanceNormalization", c.inputs()); },
     "epsilon"},
};

} // namespace

Rules pluginNodeRules() { return kRules; }

} // namespace kiln::parsers::onnx
