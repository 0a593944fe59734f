// Ops that read a tensor between its elements.
#include "backends/cuda/checks.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/sampling.h>

namespace kiln::cuda {
namespace {

Dispatch createResize(Task const& task) {
    auto const resize = task.as<ops::Resize>();
    Ints const order = memoryOrder(outputOf(task));
    Operand const input = permuted(inputOf(task), order);
    Operand const output = permuted(outputOf(task), order);
    int64_t const rank = std::ssize(order);
    bool const crops = resize.mapping == ops::Mapping::kCropAndResize;
    Reals scales;
    Reals starts;
    Reals ends;
    int resizedAxes = 0;
    bool lastIsKept = false;
    for (int64_t place = 0; place < rank; ++place) {
        int64_t const axis = order[place];
        scales.push_back(resize.scales.empty() ? 0 : resize.scales[axis]);
        starts.push_back(crops ? resize.region[axis] : 0);
        ends.push_back(crops ? resize.region[rank + axis] : 1);
        lastIsKept = input.shape[place] == output.shape[place] && (scales.back() == 0 || scales.back() == 1) &&
                     starts.back() == 0 && ends.back() == 1;
        resizedAxes |= lastIsKept ? 0 : 1 << place;
    }
    std::vector<Ints> const lines{axesBetween(0, rank - 1), {rank - 1}};
    int const width =
        lastIsKept ? std::min(packWidth(input, {input.shape, lines}), packWidth(output, {output.shape, lines})) : 1;

    Generator generator(task);
    generator.type("Accumulator", isFloat(input.type) ? accumulatorFor(input.type) : Type::kFloat64);
    generator.constant("kWidth", width);
    generator.constant("kResizedAxes", resizedAxes);
    generator.constant("kInterpolation", resize.interpolation);
    generator.constant("kMapping", resize.mapping);
    generator.constant("kRounding", resize.rounding);
    generator.constant("kExcludesOutside", resize.excludesOutside);
    generator.constant("kAntialias", resize.antialias);
    generator.real("kCubicCoefficient", resize.cubicCoefficient);
    generator.real("kOutsideValue", resize.outsideValue);
    generator.reals("scales", scales);
    generator.reals("starts", starts);
    generator.reals("ends", ends);
    generator.tensor("x", input);
    generator.tensor("y", output);
    return generator.compile("resize", gridFor(floorDiv(task.output().count(), width)));
}

/// For a kernel that gives each element of a.y() from a.x().
Generator samplerOf(Task const& task) {
    Generator generator(task);
    generator.type("Accumulator", accumulatorFor(task.input().type()));
    generator.tensor("x", inputOf(task));
    generator.tensor("y", outputOf(task));
    return generator;
}

Dispatch createGridSample(Task const& task) {
    auto const sampling = task.as<ops::GridSample>();
    Generator generator = samplerOf(task);
    generator.constant("kInterpolation", sampling.interpolation);
    generator.constant("kBorder", sampling.border);
    generator.constant("kAlignsCorners", sampling.alignsCorners);
    generator.real("kCubicCoefficient", -0.75);
    generator.tensor("grid", inputOf(task, 1));
    return generator.compile("grid_sample", gridFor(task.output().count()));
}

Dispatch createRoiAlign(Task const& task) {
    auto const align = task.as<ops::RoiAlign>();
    Generator generator = samplerOf(task);
    generator.constant("kSamples", align.samples);
    generator.constant("kTakesMax", align.takesMax);
    generator.constant("kHalfPixel", align.halfPixel);
    generator.real("kScale", align.scale);
    generator.tensor("boxes", inputOf(task, 1));
    generator.tensor("images", inputOf(task, 2));
    generator.constant("kChecked", align.checked);
    generator.method("strayImage", indexWord(generator, task.self().name()));
    generator.method("hugeBox", errorWord(generator, "a box needs more than 16384 samples in each bin"));
    return generator.compile("roi_align", gridFor(task.output().count()));
}

KILN_REGISTER(registry) {
    addTactic<ops::Resize>(registry, createResize, proposeLikeInput);
    addTactic<ops::GridSample>(registry, createGridSample);
    addTactic<ops::RoiAlign>(registry, createRoiAlign);
}

} // namespace
} // namespace kiln::cuda
