#include "backends/cuda/step.h"

namespace kiln::cuda {
namespace {

class StepKernel final : public Kernel {
public:
    StepKernel(std::vector<Step> steps, std::function<std::vector<char>()> pack)
        : mSteps(std::move(steps)), mPack(std::move(pack)) {}

    void load(Site site) override {
        if (mPack) {
            std::vector<char> const bytes = mPack();
            mPacked = site.upload(bytes.data(), bytes.size());
        }
    }

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        std::vector<Launch> launches;
        for (Step const& step : mSteps) {
            launches.emplace_back(step, shapes, mPacked.get());
        }
        return [launches = std::move(launches)](Run run) {
            for (Launch const& launch : launches) {
                launch(run);
            }
        };
    }

private:
    std::vector<Step> mSteps;
    std::function<std::vector<char>()> mPack;
    DeviceBlock mPacked;
};

} // namespace

Launch::Launch(Step const& step, Shapes shapes, void const* packed)
    : mFunction(step.function), mWorkspaceBytes(shapes.evaluate(step.workspaceBytes)),
      mArguments(step.pointers.size(), reinterpret_cast<intptr_t>(packed)) {
    for (Operand const& operand : step.pointers) {
        bool const isScratch = operand.home == Operand::Home::kWorkspace;
        mPointers.push_back(
            {operand.home, isScratch ? shapes.evaluate(operand.offset) * sizeOf(operand.type) : operand.index});
    }
    for (Dim const size : step.sizes) {
        mArguments.push_back(shapes.evaluate(size));
    }
    for (size_t axis = 0; axis < 3; ++axis) {
        int64_t const blocks = shapes.evaluate(step.grid.blocks[axis]);
        int64_t const limit = axis == 0 ? INT32_MAX : UINT16_MAX;
        if (blocks > limit) {
            fail("these shapes need ", blocks, " blocks along axis ", axis, " of a CUDA grid; the limit is ", limit);
        }
        mGeometry.blocks[axis] = static_cast<uint32_t>(blocks);
        mGeometry.cluster[axis] = step.grid.cluster[axis];
    }
    mGeometry.threads = step.grid.threads;
    mGeometry.sharedBytes = step.grid.sharedBytes;
    mGeometry.startsEarly = true;
    Checked checked;
    checked(step.function->load(mGeometry.sharedBytes, checked));
}

void const* Launch::gatherArguments(Run run) const {
    auto const* const workspace = static_cast<char*>(mWorkspaceBytes == 0 ? nullptr : run.workspace(mWorkspaceBytes));
    for (size_t slot = 0; slot < mPointers.size(); ++slot) {
        auto const [home, index] = mPointers[slot];
        switch (home) {
        case Operand::Home::kInput: mArguments[slot] = reinterpret_cast<intptr_t>(run.in(index)); break;
        case Operand::Home::kOutput: mArguments[slot] = reinterpret_cast<intptr_t>(run.out(index)); break;
        case Operand::Home::kWorkspace: mArguments[slot] = reinterpret_cast<intptr_t>(workspace + index); break;
        case Operand::Home::kPacked: break;
        }
    }
    return mArguments.data();
}

void Launch::launch(Run run, void const* const* arguments) const {
    Checked checked;
    checked(mFunction->launch(mGeometry, arguments, run.stream(), checked));
}

KernelPtr kernelOf(std::vector<Step> steps, std::function<std::vector<char>()> pack) {
    return std::make_unique<StepKernel>(std::move(steps), std::move(pack));
}

} // namespace kiln::cuda
