// Norms over all pixels of a channels-last image: see kernels/cuda/group_norm.cuh.
#include "backends/cuda/image_tiles.h"

#include <kiln/ops/image_statistics.h>
#include <kiln/ops/reduction.h>

namespace kiln::cuda {
namespace {

/// A plain norm from axis 2 on has a group for each channel, and one from axis 1 on a single group.
class ImageNorm {
public:
    explicit ImageNorm(Task const& task) : mTask(task), mIsPlain(task.self().is<ops::Normalize>()) {
        if (mIsPlain) {
            mNorm = task.as<ops::Normalize>();
        } else {
            auto const norm = task.as<ops::GroupNormalize>();
            mNorm = {.firstAxis = 2, .epsilon = norm.epsilon, .epilogue = norm.epilogue};
        }
    }

    Proposals offer() const {
        Value const image = mTask.output();
        if (image.rank() < 3 || !image.dim(1).isConstant() || image.count() == 0 || !mNorm.centered ||
            mNorm.firstAxis < 1 || mNorm.firstAxis > 2 || source().back().type == Type::kFloat64) {
            return {};
        }
        bool const liesSo = std::ranges::any_of(inputsOf(mTask, mNorm.sourceCount()), [&](Operand const& source) {
            return source.shape == image.shape() && layoutOf(source) == Layout::kChannelsLast;
        });
        if (mIsPlain && !liesSo) {
            return {};
        }
        Proposal proposal = proposeAsLying(mTask, Layout::kChannelsLast);
        proposal.inputs[0].layout = liesSo ? proposal.inputs[0].layout : Layout::kChannelsLast;
        return tiles().offer(proposal);
    }

    KernelPtr create(std::string const& variant) const {
        ImageTiles const image = tiles();
        return image.create(variant, [&](Generator& generator) {
            generator.constant("kGroupChannels", groupChannels());
            generator.real("kEpsilon", mNorm.epsilon);
            generator.constant("kGivesInput", mNorm.alsoGivesInput);
            generator.view("copy", outputOf(mTask, mNorm.alsoGivesInput ? 1 : 0), image.space());
            generator.constant("kGivesTwin", !mNorm.twin.empty());
            generator.epilogue("twinProgram", mNorm.twin, mTask.inputs.size(), image.space());
            generator.view("twin", outputOf(mTask, mTask.outputs.size() - 1), image.space());
        });
    }

private:
    Program source() const { return mNorm.prologue.empty() ? passThrough(mTask.input().type()) : mNorm.prologue; }

    int64_t groupChannels() const {
        int64_t const channels = toInt(mTask.output().dim(1));
        return !mIsPlain ? channels / mTask.as<ops::GroupNormalize>().groups : mNorm.firstAxis == 1 ? channels : 1;
    }

    ImageTiles tiles() const {
        return {mTask,
                {.name = "group_norm",
                 .source = source(),
                 .epilogue = mNorm.epilogue,
                 .firstEpilogueOperand = mNorm.sourceCount(),
                 .run = groupChannels(),
                 .elementsPerMicrosecond = 11'500,
                 .residentThreads = 512}};
    }

    Task mTask;
    bool mIsPlain;
    ops::Normalize mNorm;
};

KILN_REGISTER(registry) {
    auto const offer = [](Task const& task) { return ImageNorm(task).offer(); };
    auto const create = [](Task const& task, std::string const& variant) { return ImageNorm(task).create(variant); };
    addTactic<ops::GroupNormalize>(registry, create, offer);
    addTactic<ops::Normalize>(registry, create, offer, ".image");
}

} // namespace
} // namespace kiln::cuda
