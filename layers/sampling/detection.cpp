// Ops on boxes.
#include "layers/common/numbers.h"
#include "layers/common/rules.h"

#include <kiln/ops/sampling.h>
#include <kiln/sdk/plugin.h>

#include <array>

namespace kiln::layers {
namespace {

constexpr int64_t kMaxBinSamples = 1 << 14;

/// A coordinate between two neighbours. Both weights are 0 when it is more than one element outside.
struct Between {
    std::array<int64_t, 2> indices{};
    std::array<double, 2> weights{};

    Between(double coordinate, int64_t length) {
        if (coordinate >= -1 && coordinate <= static_cast<double>(length)) {
            double const inside = std::clamp(coordinate, 0.0, static_cast<double>(length - 1));
            auto const low = static_cast<int64_t>(inside);
            indices = {low, std::min(low + 1, length - 1)};
            weights = {1 - (inside - std::floor(inside)), inside - std::floor(inside)};
        }
    }
};

using Bin = std::vector<Between>;

class RoiAlignOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const align = node.as<ops::RoiAlign>();
        expectInputs(node, 3);
        expectWithin(align.height, 1, INT32_MAX, "'height'");
        expectWithin(align.width, 1, INT32_MAX, "'width'");
        expectWithin(align.samples, 0, kMaxBinSamples, "'samples'");
        expectFinite(align.scale, "'scale'");
        Value const input = node.input(0);
        Value const boxes = node.input(1);
        expectFloat(input, "the input");
        expectRank(input, 4, "the input");
        expectFloat(boxes, "the boxes");
        expectRank(boxes, 2, "the boxes");
        expectIndices(node.input(2), "the images");
        expectRank(node.input(2), 1, "the images");
        result.require(isEqual(boxes.dim(1), 4), "a box has 4 coordinates, not ", boxes.dim(1));
        requireEqual(result, boxes.dim(0), node.input(2).dim(0), "the numbers of boxes and of their images");
        result.output(input.type(), {boxes.dim(0), input.dim(1), align.height, align.width});
    }

    void reference(Node node, Run run) const override {
        auto const align = node.as<ops::RoiAlign>();
        TensorShape const& shape = run.input();
        std::vector<double> const input = loadInput<double>(run, 0);
        std::vector<double> const boxes = loadInput<double>(run, 1);
        Ints const images = loadInput<int64_t>(run, 2);
        std::vector<double> output(volume(run.output()));
        for (size_t box = 0; box < images.size() && !input.empty(); ++box) {
            if (images[box] < 0 || images[box] >= shape.dims[0]) {
                continue;
            }
            double const* const corners = &boxes[4 * box];
            std::vector<Bin> const rows = binsOf(align, corners[1], corners[3], align.height, shape.dims[2]);
            std::vector<Bin> const columns = binsOf(align, corners[0], corners[2], align.width, shape.dims[3]);
            double* next = output.data() + box * volume(run.output(), 1);
            for (int64_t channel = 0; channel < shape.dims[1]; ++channel) {
                double const* const plane = &input[(images[box] * shape.dims[1] + channel) * volume(shape, 2)];
                for (Bin const& row : rows) {
                    for (Bin const& column : columns) {
                        *next++ = pooled(plane, shape.dims[3], row, column, align.takesMax);
                    }
                }
            }
        }
        storeOutput(run, output);
    }

private:
    static std::vector<Bin> binsOf(ops::RoiAlign const& align, double low, double high, int64_t count, int64_t length) {
        double const start = low * align.scale - (align.halfPixel ? 0.5 : 0);
        double const extent = (high - low) * align.scale;
        double const size = (align.halfPixel ? extent : std::max(extent, 1.0)) / static_cast<double>(count);
        int64_t const samples = align.samples > 0 ? align.samples : saturate(std::ceil(size), Type::kInt64);
        if (samples > kMaxBinSamples) {
            fail("a box from ", low, " to ", high, " needs more than ", kMaxBinSamples, " samples in each bin");
        }
        std::vector<Bin> bins(count);
        for (int64_t bin = 0; bin < count; ++bin) {
            for (int64_t sample = 0; sample < samples; ++sample) {
                double const within = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples);
                bins[bin].emplace_back(start + (static_cast<double>(bin) + within) * size, length);
            }
        }
        return bins;
    }

    /// As in ONNX, the maximum is over the weighted neighbours, not over the interpolated samples.
    static double pooled(double const* plane, int64_t width, Bin const& rows, Bin const& columns, bool takesMax) {
        double sum = 0;
        double peak = -INFINITY;
        for (Between const& y : rows) {
            for (Between const& x : columns) {
                for (int corner = 0; corner < 4; ++corner) {
                    double const term = y.weights[corner / 2] * x.weights[corner % 2] *
                                        plane[y.indices[corner / 2] * width + x.indices[corner % 2]];
                    sum += term;
                    peak = larger(peak, term);
                }
            }
        }
        size_t const count = rows.size() * columns.size();
        if (count == 0) {
            return 0;
        }
        return takesMax ? peak : sum / static_cast<double>(count);
    }
};

/// In float32 like the threshold, so that an overlap that equals it is not pushed over.
struct Box {
    std::array<float, 2> low{};
    std::array<float, 2> high{};

    Box(double const* numbers, bool centered) {
        for (int axis = 0; axis < 2; ++axis) {
            auto const first = static_cast<float>(numbers[axis]);
            auto const second = static_cast<float>(numbers[axis + 2]);
            low[axis] = centered ? first - second / 2 : std::min(first, second);
            high[axis] = centered ? first + second / 2 : std::max(first, second);
        }
    }

    float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

    /// Intersection over union.
    float overlap(Box const& other) const {
        float shared = 1;
        for (int axis = 0; axis < 2; ++axis) {
            shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
        }
        return shared > 0 ? shared / (area() + other.area() - shared) : 0;
    }
};

class NmsOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        node.as<ops::Nms>();
        expectInputs(node, 5);
        Value const boxes = node.input(0);
        Value const scores = node.input(1);
        Value const limit = node.input(2);
        expectFloat(boxes, "the boxes");
        expectRank(boxes, 3, "the boxes");
        expectFloat(scores, "the scores");
        expectRank(scores, 3, "the scores");
        expectScalar(limit, Type::kInt64, "the limit");
        expectScalar(node.input(3), Type::kFloat32, "the overlap threshold");
        expectScalar(node.input(4), Type::kFloat32, "the score threshold");
        result.require(isEqual(boxes.dim(2), 4), "a box has 4 coordinates, not ", boxes.dim(2));
        requireEqual(result, boxes.dim(0), scores.dim(0), "the batch lengths of the boxes and the scores");
        requireEqual(result, boxes.dim(1), scores.dim(2), "the numbers of boxes and of scores");
        Dim const perClass = limit.hasElements() ? minOf(boxes.dim(1), maxOf(limit.elements()[0], 0)) : boxes.dim(1);
        result.output(Type::kInt64, {result.symbol(scores.dim(0) * scores.dim(1) * perClass), 3});
    }

    void reference(Node node, Run run) const override {
        bool const centered = node.as<ops::Nms>().centered;
        std::vector<double> const corners = loadInput<double>(run, 0);
        std::vector<double> const scores = loadInput<double>(run, 1);
        TensorShape const& shape = run.input(1);
        int64_t const count = shape.dims[2];
        Ints selected;
        for (int64_t image = 0; image < shape.dims[0]; ++image) {
            std::vector<Box> boxes;
            for (int64_t box = 0; box < count; ++box) {
                boxes.emplace_back(&corners[(image * count + box) * 4], centered);
            }
            for (int64_t kind = 0; kind < shape.dims[1]; ++kind) {
                for (int64_t const box :
                     survivors(run, boxes, scores.data() + (image * shape.dims[1] + kind) * count)) {
                    selected.insert(selected.end(), {image, kind, box});
                }
            }
        }
        run.resolve(node.symbols()[0], std::ssize(selected) / 3);
        storeOutput(run, selected);
    }

private:
    static Ints survivors(Run run, std::vector<Box> const& boxes, double const* scores) {
        int64_t const limit = *run.in<int64_t>(2);
        float const maxOverlap = *run.in<float>(3);
        float const minScore = *run.in<float>(4);
        Ints candidates;
        for (int64_t box = 0; box < std::ssize(boxes); ++box) {
            if (scores[box] > minScore) {
                candidates.push_back(box);
            }
        }
        std::stable_sort(candidates.begin(), candidates.end(),
                         [&](int64_t left, int64_t right) { return scores[left] > scores[right]; });
        Ints kept;
        for (int64_t const box : candidates) {
            auto const suppresses = [&](int64_t better) { return boxes[better].overlap(boxes[box]) > maxOverlap; };
            if (std::ssize(kept) < limit && std::ranges::none_of(kept, suppresses)) {
                kept.push_back(box);
            }
        }
        return kept;
    }
};

KILN_REGISTER(registry) {
    registry.addOp<RoiAlignOp>(ops::RoiAlign::op());
    registry.addOp<NmsOp>(ops::Nms::op());
}

} // namespace
} // namespace kiln::layers
