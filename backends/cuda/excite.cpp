// Squeeze and excitation: see kernels/cuda/excite.cuh.
#include "backends/cuda/image_tiles.h"
#include "backends/cuda/window.h"

#include <kiln/ops/image_statistics.h>

namespace kiln::cuda {
namespace {

/// Of either weights, in one thread's registers.
constexpr int64_t kMostKeptWeightBytes = 128;

int64_t hiddenOf(Task const& task) { return toInt(task.input(1).dim(0)); }

ImageTiles tilesOf(Task const& task) {
    auto const excite = task.as<ops::Excite>();
    return {task,
            {.name = "excite",
             .source = passThrough(task.input().type()),
             .epilogue = excite.epilogue,
             .firstEpilogueOperand = excite.firstEpilogueOperand(),
             .results = 2,
             .imageFindings = hiddenOf(task),
             .weightBytes = 2 * hiddenOf(task) * static_cast<int64_t>(sizeOf(task.inputs[1].type)),
             .elementsPerMicrosecond = 32'000,
             .residentThreads = 1024}};
}

Proposals offer(Task const& task) {
    auto const isCarriedInFloat = [](Type type) { return isFloat(type) && type != Type::kFloat64; };
    Program const gate = task.as<ops::Excite>().gate;
    if (!isCarriedInFloat(task.input().type()) || !isCarriedInFloat(task.input(2).type()) ||
        (!gate.empty() && !isCarriedInFloat(gate.back().type)) || task.input().count() == 0 || hiddenOf(task) == 0) {
        return {};
    }
    Proposal proposal = proposeAsLying(task, Layout::kChannelsLast);
    if (windowLayout(inputOf(task)) != Layout::kChannelsLast) {
        proposal.inputs[0].layout = Layout::kChannelsLast;
    }
    proposal.inPlaceInput = 0;
    return tilesOf(task).offer(proposal);
}

KernelPtr create(Task const& task, std::string const& variant) {
    auto const excite = task.as<ops::Excite>();
    auto const matrixOf = [](Shape const& shape) { return Space{shape, {{0}, axesBetween(1, std::ssize(shape))}}; };
    auto const vectorsOf = [&](size_t weights) {
        Shape shape = task.input(weights).shape();
        shape[1] = std::exchange(shape[0], task.input().dim(0));
        return matrixOf(shape);
    };
    return tilesOf(task).create(variant, [&](Generator& generator) {
        generator.constant("kHidden", hiddenOf(task));
        generator.constant("kHiddenWidth",
                           widthDividing(hiddenOf(task), std::min(vectorWidth(task.inputs[2].type), 8)));
        generator.constant("kMostKeptWeightBytes", kMostKeptWeightBytes);
        generator.view("v", inputOf(task, 1), matrixOf(task.input(1).shape()));
        generator.view("w", inputOf(task, 2), matrixOf(task.input(2).shape()));
        generator.epilogue("squeeze", excite.squeeze, ops::Excite::firstSqueezeOperand(), vectorsOf(1));
        generator.epilogue("gate", excite.gate, excite.firstGateOperand(), vectorsOf(2));
    });
}

KILN_REGISTER(registry) { addTactic<ops::Excite>(registry, create, offer); }

} // namespace
} // namespace kiln::cuda
