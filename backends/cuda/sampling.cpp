// Ops that read a tensor between its elements.
#include "backends/cuda/checks.h"
#include "backends/cuda/team.h"

#include <kiln/ops/sampling.h>

namespace kiln::cuda {
namespace {

/// Of an axis that is not resized, as many elements share a thread's filters.
constexpr int64_t kMostSharers = 24;

/// A resize with its axes in the memory order of the output.
struct OrderedResize {
    Operand input;
    Operand output;
    Reals scales;
    Reals starts;
    Reals ends;
    int resizedAxes = 0;
    /// A thread gives `width` elements along this axis. They are one access if it is the last.
    int64_t packAxis;
    int64_t width = 1;

    OrderedResize(Task const& task, Operand const& result) {
        auto const resize = task.as<ops::Resize>();
        Ints const order = memoryOrder(result);
        input = permuted(inputOf(task), order);
        output = permuted(result, order);
        int64_t const rank = std::ssize(order);
        bool const crops = resize.mapping == ops::Mapping::kCropAndResize;
        packAxis = rank - 1;
        bool isKept = false;
        for (int64_t place = 0; place < rank; ++place) {
            int64_t const axis = order[place];
            scales.push_back(resize.scales.empty() ? 0 : resize.scales[axis]);
            starts.push_back(crops ? resize.region[axis] : 0);
            ends.push_back(crops ? resize.region[rank + axis] : 1);
            Dim const length = output.shape[place];
            isKept = input.shape[place] == length && (scales.back() == 0 || scales.back() == 1) && starts.back() == 0 &&
                     ends.back() == 1;
            resizedAxes |= isKept ? 0 : 1 << place;
            if (isKept && length.isConstant() && length.value > 1) {
                packAxis = place;
                width = ceilDiv(length, ceilDiv(length, sharersWanted(task))).value;
            }
        }
        if (isKept) {
            std::vector<Ints> const lines{axesBetween(0, rank - 1), {rank - 1}};
            packAxis = rank - 1;
            width = std::min(packWidth(input, {input.shape, lines}), packWidth(output, {output.shape, lines}));
        }
    }

    /// Few enough to leave the GPU a thread for each of its places.
    static int64_t sharersWanted(Task const& task) {
        return std::clamp<int64_t>(optimumOf(task.output().count()) / threadsToFill(task), 1, kMostSharers);
    }
};

/// The variant without a name writes in the layout of the input.
Proposals offerResize(Task const& task) {
    // The filters of one thread take about as long as moving this many elements.
    constexpr double kElementsForFilters = 6;
    Proposals proposals{proposeLikeInput(task)};
    Layout const own = proposals[0].outputs[0].layout;
    if (own == Layout::kChannelsLast) {
        proposals.push_back(proposeRowMajor(task));
        proposals.back().variant = "planar";
    } else if (task.input().rank() > 2 && contiguousAxis(inputOf(task)) == 1) {
        proposals.push_back(proposeAsLying(task, Layout::kChannelsLast));
        proposals.back().variant = "channels-last";
    }
    for (Proposal& proposal : proposals) {
        Format const format = proposal.outputs[0];
        OrderedResize const resize(task, scratch(format.type, task.output().shape(), 0, format.layout));
        bool const isWholePack = resize.packAxis == task.output().rank() - 1;
        proposal.microseconds = task.estimate(
            0, 1 / std::max(kElementsForFilters / static_cast<double>(resize.width), isWholePack ? 1 : 1.5));
    }
    return proposals;
}

Dispatch createResize(Task const& task) {
    auto const resize = task.as<ops::Resize>();
    OrderedResize const ordered(task, outputOf(task));
    Operand const& input = ordered.input;
    Shape threads = ordered.output.shape;
    threads[ordered.packAxis] = ceilDiv(threads[ordered.packAxis], ordered.width);
    Generator generator(task);
    generator.type("Accumulator", isFloat(input.type) ? accumulatorFor(input.type) : Type::kFloat64);
    generator.constant("kWidth", ordered.width);
    generator.constant("kPackAxis", ordered.packAxis);
    generator.constant("kResizedAxes", ordered.resizedAxes);
    generator.constant("kInterpolation", resize.interpolation);
    generator.constant("kMapping", resize.mapping);
    generator.constant("kRounding", resize.rounding);
    generator.constant("kExcludesOutside", resize.excludesOutside);
    generator.constant("kAntialias", resize.antialias);
    generator.real("kCubicCoefficient", resize.cubicCoefficient);
    generator.real("kOutsideValue", resize.outsideValue);
    generator.reals("scales", ordered.scales);
    generator.reals("starts", ordered.starts);
    generator.reals("ends", ordered.ends);
    generator.tensor("x", input);
    generator.tensor("y", ordered.output);
    generator.sizes("threads", threads);
    generator.size("threadCount", volume(threads));
    return generator.compile("resize", gridFor(volume(threads)));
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
    addTactic<ops::Resize>(registry, createResize, offerResize);
    addTactic<ops::GridSample>(registry, createGridSample);
    addTactic<ops::RoiAlign>(registry, createRoiAlign);
}

} // namespace
} // namespace kiln::cuda
