// Nearest and linear resizing of one axis, or of two that are neighbours in a dense layout.
#include "kernels/cpu/resize.h"
#include "backends/cpu/axis_span.h"
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"

#include <kiln/ops/sampling.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

using ops::Mapping;

/// 0 where the ratio of the sizes decides.
double givenScale(ops::Resize const& schema, int64_t axis) { return schema.scales.empty() ? 0 : schema.scales[axis]; }

AxisSpan resizedSpan(ops::Resize const& schema, Value input, Layout layout) {
    Ints axes;
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
        if (schema.sizes[axis] != input.dim(axis) || (givenScale(schema, axis) != 0 && givenScale(schema, axis) != 1)) {
            axes.push_back(axis);
        }
    }
    return {layout, input.rank(), axes};
}

double sourceOf(Mapping mapping, double position, double scale, double input, double output) {
    // The ratio of the sizes is never formed: its rounding would move a source that lies exactly between two.
    double const divisor = scale != 0 ? scale : output;
    double const factor = scale != 0 ? 1 : input;
    double const length = scale != 0 ? scale * input : output;
    double const centered = (position + 0.5) * factor / divisor;
    switch (mapping) {
    case Mapping::kHalfPixelSymmetric: return input / 2 * (1 - output / length) + centered - 0.5;
    case Mapping::kPytorchHalfPixel: return output > 1 ? centered - 0.5 : 0;
    case Mapping::kAlignCorners: return output > 1 ? position * (input - 1) / (length - 1) : 0;
    case Mapping::kAsymmetric: return position * factor / divisor;
    default: return centered - 0.5;
    }
}

double nearest(ops::Rounding rounding, double position) {
    switch (rounding) {
    case ops::Rounding::kHalfDown: return std::ceil(position - 0.5);
    case ops::Rounding::kHalfUp: return std::floor(position + 0.5);
    case ops::Rounding::kFloor: return std::floor(position);
    case ops::Rounding::kCeil: break;
    }
    return std::ceil(position);
}

ResizeAxis sampleAxis(ops::Resize const& schema, Shapes shapes, int64_t axis) {
    ResizeAxis sampled{shapes.input().dims[axis], {}};
    auto const input = static_cast<double>(sampled.input);
    auto const output = static_cast<double>(shapes.output().dims[axis]);
    if (input == 0 && output > 0) {
        fail("axis ", axis, " is empty, so it cannot be resized to ", shapes.output().dims[axis]);
    }
    for (int64_t position = 0; position < shapes.output().dims[axis]; ++position) {
        double const exact =
            sourceOf(schema.mapping, static_cast<double>(position), givenScale(schema, axis), input, output);
        bool const isLinear = schema.interpolation == ops::Interpolation::kLinear;
        double const source = std::clamp(isLinear ? exact : nearest(schema.rounding, exact), 0.0, input - 1);
        sampled.samples.push_back({static_cast<int64_t>(source), static_cast<int64_t>(std::ceil(source)),
                                   static_cast<float>(source - std::floor(source))});
    }
    return sampled;
}

class ResizeTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        auto const schema = task.as<ops::Resize>();
        if (!fitsFloat32(task.input().type()) || schema.interpolation == ops::Interpolation::kCubic ||
            schema.antialias || schema.mapping > Mapping::kAsymmetric) {
            return {};
        }
        Proposals proposals;
        for (Layout const layout : denseLayouts(task.input().rank())) {
            if (resizedSpan(schema, task.input(), layout).axes().size() <= 2) {
                proposals.push_back(proposeFloat32(task, layout, toText(layout)));
                proposals.back().microseconds = task.estimate(0, layout == Layout::kLinear ? 0.2 : 0.7);
            }
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        auto const schema = task.as<ops::Resize>();
        AxisSpan const span = resizedSpan(schema, task.input(), layoutNamed(variant));
        return makeKernel([=, threads = threadCount(task.settings())](Shapes shapes, Site) -> Launcher {
            Ints const axes = span.axes();
            ResizeAxis const unchanged{1, {{0, 0, 0}}};
            ResizeShape const shape{
                span.outer(shapes.input()), axes.size() == 2 ? sampleAxis(schema, shapes, axes[0]) : unchanged,
                axes.empty() ? unchanged : sampleAxis(schema, shapes, axes.back()), span.inner(shapes.input())};
            return [shape, threads](Run run) { resize(shape, run.in<float>(), run.out<float>(), threads); };
        });
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<ResizeTactic>("cpu.resize", ops::Resize::op(), "cpu"); }

} // namespace kiln::cpu
