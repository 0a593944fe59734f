#include "layers/common/numbers.h"
#include "layers/common/rules.h"
#include "layers/sampling/filter.h"

#include <kiln/sdk/plugin.h>

namespace kiln::layers {
namespace {

using ops::Interpolation;

class GridSampleOp final : public Op {
public:
    void infer(Node node, Inference result) const override {
        auto const sampling = node.as<ops::GridSample>();
        expectInputs(node, 2);
        expectChoice(sampling.interpolation, Interpolation::kCubic, "'interpolation'");
        expectChoice(sampling.border, ops::Border::kReflect, "'border'");
        Value const input = node.input(0);
        Value const grid = node.input(1);
        expectFloat(input, "the input");
        expectFloat(grid, "the grid");
        expectAtLeastRank(input, 3, "the input");
        expectRank(grid, input.rank(), "the grid");
        requireEqual(result, input.dim(0), grid.dim(0), "the batch lengths of the input and the grid");
        requireEqual(result, grid.dim(-1), input.rank() - 2, "the grid's coordinates and the input's spatial axes");
        result.output(input.type(), joined(axesOf(input, 0, 2), axesOf(grid, 1, grid.rank() - 1)));
    }

    void reference(Node node, Run run) const override {
        auto const sampling = node.as<ops::GridSample>();
        TensorShape const& shape = run.input();
        std::vector<double> const input = loadInput<double>(run, 0);
        std::vector<double> const grid = loadInput<double>(run, 1);
        std::vector<double> output(volume(run.output()));
        int64_t const plane = volume(shape, 2);
        int64_t const points = volume(run.output(), 2);
        for (int64_t image = 0; image < shape.dims[0] && plane > 0; ++image) {
            for (int64_t point = 0; point < points; ++point) {
                Samples const samples =
                    planeSamples(sampling, shape, &grid[(image * points + point) * (shape.rank - 2)]);
                for (int64_t channel = image * shape.dims[1]; channel < (image + 1) * shape.dims[1]; ++channel) {
                    for (Sample const sample : samples) {
                        output[channel * points + point] += sample.weight * input[channel * plane + sample.index];
                    }
                }
            }
        }
        storeOutput(run, output);
    }

private:
    /// The index that stands in for one beyond the border, or -1 for zero.
    static int64_t within(ops::GridSample const& sampling, int64_t index, int64_t length) {
        if (sampling.border == ops::Border::kZeros) {
            return index < length ? std::max<int64_t>(index, -1) : -1;
        }
        if (sampling.border == ops::Border::kClamp || length == 1) {
            return std::clamp<int64_t>(index, 0, length - 1);
        }
        int64_t const period = sampling.alignsCorners ? 2 * length - 2 : 2 * length;
        int64_t const phase = floorMod(index, period).value;
        return phase < length ? phase : period - phase - (sampling.alignsCorners ? 0 : 1);
    }

    static Samples planeSamples(ops::GridSample const& sampling, TensorShape const& shape, double const* point) {
        Samples samples{{0, 1}};
        for (int axis = 2; axis < shape.rank; ++axis) {
            int64_t const length = shape.dims[axis];
            double const fraction = (point[shape.rank - 1 - axis] + 1) / 2;
            double const coordinate = bounded(sampling.alignsCorners ? fraction * static_cast<double>(length - 1)
                                                                     : fraction * static_cast<double>(length) - 0.5);
            Samples const along = sampling.interpolation == Interpolation::kNearest
                                      ? Samples{{static_cast<int64_t>(std::nearbyint(coordinate)), 1}}
                                      : neighbours(coordinate, sampling.interpolation, -0.75);
            Samples next;
            for (Sample const outer : samples) {
                for (Sample const inner : along) {
                    if (int64_t const index = within(sampling, inner.index, length); index >= 0) {
                        next.push_back({outer.index * length + index, outer.weight * inner.weight});
                    }
                }
            }
            samples = std::move(next);
        }
        return samples;
    }
};

KILN_REGISTER(registry) { registry.addOp<GridSampleOp>(ops::GridSample::op()); }

} // namespace
} // namespace kiln::layers
