#include "backends/cuda/step.h"

#include <algorithm>

namespace kiln::cuda {
namespace {

class StepKernel final : public Kernel {
public:
    StepKernel(std::vector<Step> steps, WeightLoader loadWeights)
        : mSteps(std::move(steps)), mLoadWeights(std::move(loadWeights)) {}

    void load(Site site) override {
        if (mLoadWeights) {
            mPacked = std::exchange(mLoadWeights, nullptr)(site);
        }
        std::ranges::for_each(mSteps, &Step::load);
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
    WeightLoader mLoadWeights;
    std::shared_ptr<void> mPacked;
};

} // namespace

void Step::load() const {
    Checked checked;
    checked(function->load(grid.sharedBytes, checked));
}

Launch::Launch(Step const& step, Shapes shapes, void const* packed)
    : mFunction(step.function), mWorkspaceBytes(shapes.evaluate(step.workspaceBytes)), mChecks(step.checks),
      mArguments(step.pointers.size(), reinterpret_cast<intptr_t>(packed)) {
    if (std::ranges::any_of(step.magnitudes, [&](Dim dim) { return needsWideIndex(shapes.evaluate(dim)); })) {
        mFunction = step.wideFunction();
    }
    mPointers.reserve(step.pointers.size());
    mArguments.reserve(step.pointers.size() + step.sizes.size());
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
    checked(mFunction->load(mGeometry.sharedBytes, checked));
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
        case Operand::Home::kFaultWord:
            mArguments[slot] = reinterpret_cast<intptr_t>(FaultBoard::of(run).wordFor(mChecks[index]));
            break;
        }
    }
    return mArguments.data();
}

void Launch::launch(Run run, void const* const* arguments) const {
    Checked checked;
    checked(mFunction->launch(mGeometry, arguments, run.stream(), checked));
}

KernelPtr kernelOf(std::vector<Step> steps, WeightLoader loadWeights) {
    return std::make_unique<StepKernel>(std::move(steps), std::move(loadWeights));
}

} // namespace kiln::cuda
