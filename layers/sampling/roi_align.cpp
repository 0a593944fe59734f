#include "layers/common/numbers.h"
#include "layers/common/rules.h"

#include <kiln/ops/indexing.h>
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
        for (size_t box = 0; box < images.size(); ++box) {
            bool const hasImage = images[box] >= 0 && images[box] < shape.dims[0];
            if (!hasImage && align.checked) {
                fail(ops::indexFault(images[box], shape.dims[0]));
            }
            if (!hasImage || input.empty()) {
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

KILN_REGISTER(registry) { registry.addOp<RoiAlignOp>(ops::RoiAlign::op()); }

} // namespace
} // namespace kiln::layers
