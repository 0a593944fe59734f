#include "backends/cuda/dispatch.h"

#include <algorithm>

namespace kiln::cuda {

void Dispatch::load() const {
    Checked checked;
    checked(function->load(grid.sharedBytes, checked));
}

Launch::Launch(Dispatch const& dispatch, Shapes shapes, void const* packed)
    : mDispatch(&dispatch), mFunction(dispatch.function), mWorkspaceBytes(shapes.evaluate(dispatch.workspaceBytes)) {
    if (std::ranges::any_of(dispatch.magnitudes, [&](Dim dim) { return needsWideIndex(shapes.evaluate(dim)); })) {
        mFunction = dispatch.wideFunction();
    }
    mArguments.reserve(2 * dispatch.pointers.size() + dispatch.sizes.size());
    mArguments.assign(dispatch.pointers.size(), reinterpret_cast<intptr_t>(packed));
    for (Dim const size : dispatch.sizes) {
        mArguments.push_back(shapes.evaluate(size));
    }
    for (Operand const& operand : dispatch.pointers) {
        if (operand.home == Operand::Home::kWorkspace) {
            mArguments.push_back(shapes.evaluate(operand.offset) * static_cast<int64_t>(sizeOf(operand.type)));
        }
    }
    for (size_t axis = 0; axis < 3; ++axis) {
        int64_t const blocks = shapes.evaluate(dispatch.grid.blocks[axis]);
        int64_t const limit = axis == 0 ? INT32_MAX : UINT16_MAX;
        if (blocks > limit) {
            fail("these shapes need ", blocks, " blocks along axis ", axis, " of a CUDA grid; the limit is ", limit);
        }
        mGeometry.blocks[axis] = static_cast<uint32_t>(blocks);
        mGeometry.cluster[axis] = dispatch.grid.cluster[axis];
    }
    mGeometry.threads = dispatch.grid.threads;
    mGeometry.sharedBytes = dispatch.grid.sharedBytes;
    mGeometry.startsEarly = true;
    Checked checked;
    checked(mFunction->load(mGeometry.sharedBytes, checked));
}

Span<char> Launch::gatherArguments(Run run) const {
    auto const* const workspace = static_cast<char*>(mWorkspaceBytes == 0 ? nullptr : run.workspace(mWorkspaceBytes));
    size_t const count = mDispatch->pointers.size() + mDispatch->sizes.size();
    for (size_t slot = 0, nextOffset = count; slot < mDispatch->pointers.size(); ++slot) {
        size_t const index = mDispatch->pointers[slot].index;
        switch (mDispatch->pointers[slot].home) {
        case Operand::Home::kInput: mArguments[slot] = reinterpret_cast<intptr_t>(run.in(index)); break;
        case Operand::Home::kOutput: mArguments[slot] = reinterpret_cast<intptr_t>(run.out(index)); break;
        case Operand::Home::kWorkspace:
            mArguments[slot] = reinterpret_cast<intptr_t>(workspace + mArguments[nextOffset++]);
            break;
        case Operand::Home::kPacked: break;
        case Operand::Home::kFaultWord:
            mArguments[slot] = reinterpret_cast<intptr_t>(FaultBoard::of(run).wordFor(mDispatch->checks[index]));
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

void DispatchKernel::load(Site site) {
    for (WeightLoader const& loader : std::exchange(mLoaders, {})) {
        mWeights.push_back(loader(site));
    }
    std::ranges::for_each(mDispatches, &Dispatch::load);
}

Launcher DispatchKernel::configure(Shapes shapes, Site /*site*/) const {
    if (mDispatches.size() == 1) {
        return launchAt(shapes);
    }
    std::vector<Launch> launches;
    launches.reserve(mDispatches.size());
    for (size_t dispatch = 0; dispatch < mDispatches.size(); ++dispatch) {
        launches.push_back(launchAt(shapes, dispatch));
    }
    return [launches = std::move(launches)](Run run) {
        for (Launch const& launch : launches) {
            launch(run);
        }
    };
}

KernelPtr kernelOf(std::vector<Dispatch> dispatches, WeightLoader loadWeights) {
    std::vector<WeightLoader> loaders;
    if (loadWeights) {
        loaders.push_back(std::move(loadWeights));
    }
    return std::make_unique<DispatchKernel>(std::move(dispatches), std::move(loaders));
}

} // namespace kiln::cuda
