// The block of a mobile network: see kernels/cuda/inverted_bottleneck.cuh.
#include "backends/cuda/bottleneck_tiling.h"
#include "backends/cuda/window.h"

namespace kiln::cuda {
namespace {

Space pixelSpace(Shape const& shape) { return {shape, {{0}, {2}, {3}, {1}}}; }

Proposals offerBottleneck(Task const& task) {
    std::optional<BottleneckNode> const node = BottleneckNode::of(task);
    if (!node) {
        return {};
    }
    Proposal proposal = node->first.propose();
    if (node->first.image.type != node->first.element || node->pieceBytes() < BottleneckNode::kWordBytes) {
        proposal.inputs[0] = {node->first.element, Layout::kChannelsLast};
    }
    proposal.inputs[node->block.depthwiseWeights()] = {node->taps.type(), Layout::kPacked};
    if (node->block.projects) {
        proposal.inputs[node->block.projectingWeights()] = {node->projectingWeights().type(), Layout::kPacked};
    }
    proposal.packing = node->packing();
    Proposals proposals;
    for (BottleneckTiling const& tiling : promisingTilingsOf(*node)) {
        proposal.variant = tiling.variant();
        proposal.microseconds = tiling.microseconds();
        proposals.push_back(proposal);
    }
    return proposals;
}

/// The constant `varies` tells whether an operand differs from pixel to pixel.
void addEpilogue(Generator& generator, char const* name, char const* varies, Program const& program, size_t weights,
                 Shape const& shape) {
    bool isVarying = false;
    for (size_t input = 1; input < inputCount(program); ++input) {
        isVarying = isVarying || variesAlong(inputOf(generator.task(), weights + input), channelSpace(shape), 0);
    }
    generator.constant(varies, isVarying);
    generator.epilogue(name, program, weights + 1, pixelSpace(shape));
}

void addProjection(Generator& generator, BottleneckNode const& node) {
    generator.type("Middle", node.middle());
    generator.type("ProjectionSum", accumulatorFor(node.middle()));
    generator.constant("kColumns", node.columns());
    generator.constant("kProjectionSteps", node.projectionSteps());
    generator.epilogue("projection", node.block.projection, node.block.projectingWeights() + 1,
                       pixelSpace(node.task.output().shape()));
    node.first.addNarrowing(generator, node.middle(), node.filteredType(), node.task.output());
}

Dispatch compile(BottleneckNode const& node, BottleneckTiling const& tiling) {
    ops::InvertedBottleneck const& block = node.block;
    Shape const output = node.task.output().shape();
    Generator generator(node.task);
    generator.type("Element", node.first.element);
    generator.type("Accumulator", accumulatorFor(node.first.element));
    generator.type("WideElement", node.hasByteWindow() ? node.widenedType() : Type::kFloat32);
    generator.constant("kChannels", block.groups);
    generator.constant("kDepthBytes", node.depthBytes());
    generator.constant("kSteps", node.steps());
    generator.constant("kStages", BottleneckTiling::kStages);
    generator.constant("kPieceBytes", node.pieceBytes());
    generator.constant("kWindow", node.window());
    generator.constant("kStride", node.stride());
    generator.constant("kRun", tiling.run);
    generator.constant("kLanes", tiling.lanes);
    generator.constant("kIsWhole", tiling.isWhole());
    generator.constant("kLeft", tiling.isWhole() ? block.padsBefore[1].value : 0);
    generator.constant("kStripColumns", tiling.stripColumns());
    generator.sizes("blocks", tiling.blocks());
    generator.sizes("pads", block.padsBefore);
    generator.sizes("outputDims", output);
    generator.tensor("x", node.first.image);
    generator.tensor("weights", {Operand::Home::kPacked, 0, Type::kUInt8, {}, {}, 0});
    generator.view("y", outputOf(node.task), pixelSpace(output));
    addEpilogue(generator, "widening", "kWideningVaries", block.widening, 1, node.first.space.shape);
    Shape filtered = output;
    filtered[1] = block.groups;
    addEpilogue(generator, "epilogue", "kEpilogueVaries", block.epilogue, block.depthwiseWeights(), filtered);
    generator.define(text("#define KILN_PROJECTS ", block.projects ? 1 : 0));
    if (block.projects) {
        addProjection(generator, node);
    }
    return generator.compile(
        "inverted_bottleneck",
        {{volume(tiling.blocks()), 1, 1}, 32 * tiling.warps, static_cast<uint32_t>(tiling.sharedBytes())});
}

class BottleneckKernel final : public DispatchKernel {
public:
    using DispatchKernel::DispatchKernel;

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        return [launch = launchAt(shapes), taps = weights(1), projection = weights(2)](Run run) {
            launch(run, taps, projection);
        };
    }
};

KernelPtr createBottleneck(Task const& task, std::string const& variant) {
    BottleneckNode const node = BottleneckNode::of(task).value();
    return std::make_unique<BottleneckKernel>(std::vector{compile(node, named(tilingsOf(node), variant))},
                                              node.loaders());
}

KILN_REGISTER(registry) { addTactic<ops::InvertedBottleneck>(registry, createBottleneck, offerBottleneck); }

} // namespace
} // namespace kiln::cuda
