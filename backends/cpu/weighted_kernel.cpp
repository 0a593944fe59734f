#include "backends/cpu/weighted_kernel.h"

#include "backends/cpu/support/threads.h"
#include "kernels/cpu/scratch.h"

#include <kiln/sdk/shared_weights.h>

namespace kiln::cpu {

WeightedKernel::WeightedKernel(Task const& task, Program const& epilogue, Layout layout)
    : mWeights(task.input(1)), mThreads(threadCount(task.settings())), mEpilogue(task.self(), epilogue, layout) {}

void WeightedKernel::load(Site site) {
    if (mWeights.isConstant()) {
        TensorShape const shape = linearShape(mWeights.type(), toInts(mWeights.shape()));
        mPacked = shareWeights(site, mWeights, form(), [&] {
            DeviceBlock block = site.allocate(packedSize(shape) * sizeof(float));
            pack(shape, mWeights.data(), static_cast<float*>(block.get()));
            return block;
        });
    }
}

int64_t WeightedKernel::scratchOffset(Shapes shapes) const {
    return mWeights.isConstant() ? 0 : roundUp(packedSize(shapes.input(1)), kLineFloats);
}

Launcher WeightedKernel::configure(Shapes shapes, Site /*site*/) const {
    return [this, routine = routineFor(shapes), offset = scratchOffset(shapes),
            epilogue = Epilogue::Configured(mEpilogue, shapes)](Run run) {
        float* const workspace = floatWorkspace(run, offset + routine.scratchSize);
        if (!mPacked) {
            pack(run.input(1), run.in(1), workspace);
        }
        routine.run(run.in<float>(), mPacked ? static_cast<float const*>(mPacked.get()) : workspace,
                    epilogue.resultOf(run), workspace + offset);
    };
}

Proposal WeightedKernel::propose(Task const& task, double microseconds, std::string variant) const {
    OptimumShapes const optimum(task.self());
    Shapes const shapes(optimum);
    double const packing = 2.0 * sizeof(float) * static_cast<double>(scratchOffset(shapes));
    Proposal proposal =
        mEpilogue.propose(task, microseconds + packing / task.device->traits().bytesPerMicrosecond, std::move(variant));
    proposal.workspaceBytes = (scratchOffset(shapes) + routineFor(shapes).scratchSize) * sizeof(float);
    proposal.packing = form();
    return proposal;
}

} // namespace kiln::cpu
