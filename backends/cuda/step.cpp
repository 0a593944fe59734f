#include "backends/cuda/step.h"

namespace kiln::cuda {

Launch::Launch(Step const& step, Shapes shapes)
    : mFunction(step.function), mWorkspaceBytes(shapes.evaluate(step.workspaceBytes)),
      mArguments(step.pointers.size()) {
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
        geometry.blocks[axis] = static_cast<uint32_t>(blocks);
        geometry.cluster[axis] = step.grid.cluster[axis];
    }
    geometry.threads = step.grid.threads;
    geometry.sharedBytes = step.grid.sharedBytes;
    geometry.startsEarly = true;
    Checked checked;
    checked(step.function->load(geometry.sharedBytes, checked));
}

void const* Launch::gatherArguments(Run run) const {
    auto const* const workspace = static_cast<char*>(mWorkspaceBytes == 0 ? nullptr : run.workspace(mWorkspaceBytes));
    for (size_t slot = 0; slot < mPointers.size(); ++slot) {
        auto const [home, index] = mPointers[slot];
        void const* const address = home == Operand::Home::kInput    ? run.in(index)
                                    : home == Operand::Home::kOutput ? run.out(index)
                                                                     : workspace + index;
        mArguments[slot] = reinterpret_cast<intptr_t>(address);
    }
    return mArguments.data();
}

void Launch::launch(Run run, void const* const* arguments) const {
    Checked checked;
    checked(mFunction->launch(geometry, arguments, run.stream(), checked));
}

KernelPtr kernelOf(std::vector<Step> steps) {
    return makeKernel([steps = std::move(steps)](Shapes shapes, Site) -> Launcher {
        std::vector<Launch> launches;
        for (Step const& step : steps) {
            launches.emplace_back(step, shapes);
        }
        return [launches = std::move(launches)](Run run) {
            for (Launch const& launch : launches) {
                launch(run);
            }
        };
    });
}

} // namespace kiln::cuda
