// The layers of the single-shot detector, SSD.
#include "core/lowering/indexing.h"
#include "parsers/caffe/layers.h"

#include <kiln/ops/indexing.h>

#include <algorithm>

namespace kiln::parsers::caffe {

namespace {

constexpr Type kFloat = Type::kFloat32;

Value normalizeLength(Call const& call) {
    Value const input = call[0];
    Value const sum = reduceAxes(call, call.emit(input * input), ops::Reduction::kSum,
                                 axesBetween(1, call.flag("across_spatial", true) ? input.rank() : 2), true);
    return scaleAndShift(call, call.emit(input / squareRoot(sum + call.real("eps", 1e-10))),
                         flatten(call, call.weight(0)), {});
}

Reals aspectRatios(Call const& call) {
    Reals ratios{1};
    for (double const ratio : call.reals("aspect_ratio")) {
        if (std::ranges::none_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; })) {
            ratios.push_back(ratio);
            if (call.flag("flip", true)) {
                ratios.push_back(1 / ratio);
            }
        }
    }
    return {ratios.begin() + 1, ratios.end()};
}

/// [box, corner, x or y]: where the corners of one cell's boxes lie from its centre, in pixels.
Value cornerOffsets(Call const& call) {
    Reals const smallest = call.reals("min_size");
    Reals const largest = call.reals("max_size");
    if (smallest.empty() || (!largest.empty() && largest.size() != smallest.size())) {
        fail("it needs a 'min_size', and a 'max_size' for each or for none");
    }
    Reals offsets;
    auto const addBox = [&](double size, double ratio) {
        double const x = size * std::sqrt(ratio) / 2;
        double const y = size / std::sqrt(ratio) / 2;
        offsets.insert(offsets.end(), {-x, -y, x, y});
    };
    for (size_t index = 0; index < smallest.size(); ++index) {
        addBox(smallest[index], 1);
        if (!largest.empty()) {
            addBox(std::sqrt(smallest[index] * largest[index]), 1);
        }
        for (double const ratio : aspectRatios(call)) {
            addBox(smallest[index], ratio);
        }
    }
    return call.constant(tensorOfNumbers(kFloat, {std::ssize(offsets) / 4, 2, 2}, offsets));
}

Value priorBox(Call const& call) {
    Shape const cells{call[0].dim(2), call[0].dim(3)};
    Value const offsets = cornerOffsets(call);
    Values coordinates;
    for (auto const& [axis, imageField, stepField] :
         {std::tuple{1, "img_w", "step_w"}, std::tuple{0, "img_h", "step_h"}}) {
        int64_t const fixedLength = call.integer(imageField, call.integer("img_size", 0));
        double const fixedStep = call.real(stepField, call.real("step", 0));
        Value const length = scalarOf(call, fixedLength != 0 ? fixedLength : call[1].dim(2 + axis), kFloat);
        Term const step = fixedStep != 0 ? fixedStep : length / scalarOf(call, cells[axis], kFloat);
        Term const centre = (Term(positions(call, cells[axis], 4 - axis)).as(kFloat) + call.real("offset", 0.5)) * step;
        Term const corner = (centre + pick(call, offsets, 2, 1 - axis)) / length;
        coordinates.push_back(
            ops::expand(call, call.emit(call.flag("clip") ? clamp(corner, 0, 1) : corner), joined(cells, {1, 1})));
    }
    Value const boxes = mergeAxes(call, mergeAxes(call, stack(call, coordinates, 4), 3), 0, 3);
    Reals const variances = call.reals("variance", {0.1});
    Value const spreads =
        ops::expand(call, call.constant(tensorOfNumbers(kFloat, {std::ssize(variances)}, variances)), boxes.shape());
    return ops::reshape(call, stack(call, {boxes, spreads}, 0), {1, 2, boxes.count()});
}

/// [image, prior, 4], as x and y of two corners.
Value decodeBoxes(Call const& call) {
    Dim const count = floorDiv(call[2].dim(2), 4);
    Value const priors = ops::reshape(call, pick(call, call[2], 0, 0), {2, count, 4});
    Value const corners = pick(call, priors, 0, 0);
    Value shifts = ops::reshape(call, call[0], {call[0].dim(0), count, 4});
    if (!call.flag("variance_encoded_in_target")) {
        shifts = call.emit(shifts * pick(call, priors, 0, 1));
    }
    Values const ends = splitEvenly(call, corners, -1, 2);
    Value const sizes = call.emit(ends[1] - ends[0]);
    size_t const code = call.position("code_type", {"", "CORNER", "CENTER_SIZE", "CORNER_SIZE"}, 1);
    if (code != 2) {
        return call.emit(corners + (code == 3 ? shifts * ops::concat(call, {sizes, sizes}, -1) : shifts));
    }
    Values const moves = splitEvenly(call, shifts, -1, 2);
    Term const centre = moves[0] * sizes + (ends[0] + ends[1]) / 2;
    Term const half = exponential(moves[1]) * sizes / 2;
    return ops::concat(call, {call.emit(centre - half), call.emit(centre + half)}, -1);
}

Dim limited(Call const& call, char const* name, Dim count) {
    return call.integer(name, -1) < 0 ? count : minOf(call.integer(name), count);
}

/// [image, class, prior]: the scores of the boxes that survive suppression, and minus infinity for the rest.
Value survivingScores(Call const& call, Value boxes) {
    Dim const classes = call.positive("num_classes");
    Value const all = swapAxes(call, ops::reshape(call, call[1], {boxes.dim(0), boxes.dim(1), classes}), 1, 2);
    Term const isBackground =
        equal(positions(call, classes, 2), scalarOf(call, call.integer("background_label_id", 0)));
    Dim const limit = limited(call, "nms_param.top_k", boxes.dim(1));
    Value const candidates = keepHighest(call, call.emit(where(isBackground, -INFINITY, all)), 2, limit);
    return keepSurvivors(
        call, {boxes, candidates, scalarOf(call, limit), call.scalar(call.real("nms_param.nms_threshold", 0.3), kFloat),
               call.scalar(call.real("confidence_threshold", std::numeric_limits<float>::lowest()), kFloat)});
}

/// Caffe lists what it found by image and class, or one empty row for each image when it found nothing at all.
Value listFound(Call const& call, Value rows, Value found) {
    Value const labels = call.emit(where(found > 0, pick(call, rows, 2, 1), INFINITY));
    Value const order = call.addNode(ops::TopK{1, rows.dim(1), false}, {labels}).output(1);
    Value const sorted =
        call.add(ops::GatherElements{1}, {rows, ops::expand(call, unsqueeze(call, order, {2}), rows.shape())});
    Value const counts = ops::reduce(call, found, ops::Reduction::kSum, {1});
    Term const listed = where(ops::reduce(call, counts, ops::Reduction::kMax, {0}) > 0, counts, 1);
    Value const places =
        call.add(ops::NonZero{}, {call.emit(Term(positions(call, rows.dim(1))).as(found.type()) < listed)});
    return withRank(call, call.add(ops::GatherNd{}, {sorted, swapAxes(call, places, 0, 1)}), 4);
}

Values detectionOutput(Call const& call) {
    if (!call.flag("share_location", true) || call.real("nms_param.eta", 1) != 1 || call.inputCount() > 3) {
        unsupported("it needs three bottoms, 'share_location' true and 'eta' 1");
    }
    Value const boxes = decodeBoxes(call);
    Value const scores = mergeAxes(call, survivingScores(call, boxes), 1);
    Values const best = call.addNode(ops::TopK{1, limited(call, "keep_top_k", scores.dim(1))}, {scores}).outputs();
    Value const index = unsqueeze(call, best[1], {2});
    Value const score = unsqueeze(call, best[0], {2});
    Value const priorCount = scalarOf(call, boxes.dim(1));
    Value const box = call.add(ops::GatherNd{1}, {boxes, call.emit(apply(Opcode::kModulo, index, priorCount))});
    Value const details = ops::concat(call, {call.emit((index / priorCount).as(kFloat)), score, box}, 2);
    Value const image = ops::expand(call, call.emit(Term(positions(call, boxes.dim(0), 3)).as(kFloat)), score.shape());
    Value const rows = ops::concat(call, {image, call.emit(where(score > -INFINITY, details, -1))}, 2);
    Value const found = call.emit((best[0] > -INFINITY).as(Type::kInt32));
    if (call.outputCount() == 1) {
        return {listFound(call, rows, found)};
    }
    return {unsqueeze(call, rows, {1}), unsqueeze(call, ops::reduce(call, found, ops::Reduction::kSum, {1}), {2, 3})};
}

constexpr Rule kRules[] = {
    {"DetectionOutput", detectionOutput,
     "background_label_id code_type confidence_threshold keep_top_k nms_param.eta nms_param.nms_threshold "
     "nms_param.top_k "
     "num_classes share_location variance_encoded_in_target",
     "Shared locations, eta 1. With a second top, for the counts, the first is [images, 1, keep_top_k, 7] by falling "
     "score"},
    {"Normalize", normalizeLength, "across_spatial channel_shared eps"},
    {"PriorBox", priorBox,
     "aspect_ratio clip flip img_h img_size img_w max_size min_size offset step step_h step_w variance"},
};

} // namespace

Rules detectionRules() { return kRules; }

} // namespace kiln::parsers::caffe
