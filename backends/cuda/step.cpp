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
        if (mSteps.size() == 1) {
            return Launch(mSteps[0], shapes, mPacked.get());
        }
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
    : mStep(&step), mFunction(step.function), mWorkspaceBytes(shapes.evaluate(step.workspaceBytes)) {
    if (std::ranges::any_of(step.magnitudes, [&](Dim dim) { return needsWideIndex(shapes.evaluate(dim)); })) {
        mFunction = step.wideFunction();
    }
    mArguments.reserve(2 * step.pointers.size() + step.sizes.size());
    mArguments.assign(step.pointers.size(), reinterpret_cast<intptr_t>(packed));
    for (Dim const size : step.sizes) {
        mArguments.push_back(shapes.evaluate(size));
    }
    for (Operand const& operand : step.pointers) {
        if (operand.home == Operand::Home::kWorkspace) {
            mArguments.push_back(shapes.evaluate(operand.offset) * static_cast<int64_t>(sizeOf(operand.type)));
        }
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

Span<char> Launch::gatherArguments(Run run) const {
    auto const* const workspace = static_cast<char*>(mWorkspaceBytes == 0 ? nullptr : run.workspace(mWorkspaceBytes));
    size_t const count = mStep->pointers.size() + mStep->sizes.size();
    for (size_t slot = 0, nextOffset = count; slot < mStep->pointers.size(); ++slot) {
        size_t const index = mStep->pointers[slot].index;
        switch (mStep->pointers[slot].home) {
        case Operand::Home::kInput: mArguments[slot] = reinterpret_cast<intptr_t>(run.in(index)); break;
        case Operand::Home::kOutput: mArguments[slot] = reinterpret_cast<intptr_t>(run.out(index)); break;
        case Operand::Home::kWorkspace:
            mArguments[slot] = reinterpret_cast<intptr_t>(workspace + mArguments[nextOffset++]);
            break;
        case Operand::Home::kPacked: break;
        case Operand::Home::kFaultWord:
            mArguments[slot] = reinterpret_cast<intptr_t>(FaultBoard::of(run).wordFor(mStep->checks[index]));
            break;
        }
    }
    return {reinterpret_cast<char const*>(mArguments.data()), count * sizeof(int64_t)};
}

void Launch::launch(Run run, Parameters parameters) const {
    if (void* const list = run.site().queue().queryInterface(kLaunchListId, 1)) {
        static_cast<LaunchList*>(list)->add(*mFunction, mGeometry, parameters);
        return;
    }
    std::array<void const*, kMostParameters> pointers{};
    std::ranges::transform(parameters, pointers.begin(), &Span<char>::data);
    Checked checked;
    checked(mFunction->launch(mGeometry, pointers.data(), run.stream(), checked));
}

KernelPtr kernelOf(std::vector<Step> steps, WeightLoader loadWeights) {
    return std::make_unique<StepKernel>(std::move(steps), std::move(loadWeights));
}

} // namespace kiln::cuda
