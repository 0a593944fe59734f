#include "core/builder/stopwatch.h"

#include <numeric>

namespace kiln::core {
namespace {

constexpr int kUnrecordedRuns = 5;

bool multipliesBytes(Operation const& operation) {
    auto const& inputs = operation.inputs;
    return inputs.size() > 1 && (inputs[0].type == Type::kInt8 || inputs[0].type == Type::kUInt8) &&
           inputs[1].type == Type::kInt8 && inputs[1].value->data != nullptr;
}

} // namespace

class Stopwatch::Trial final : public BasicRun, public VWork {
public:
    Trial(Stopwatch& owner, DimValues& values) : BasicRun(values, owner.mSite), mOwner(owner) {}

    void* workspace(size_t bytes, VErrorSink& error) noexcept override {
        return guard(error, [&] { return mOwner.filled(mOwner.mWorkspace, bytes); });
    }
    bool launch(VErrorSink& error) noexcept override { return launcher->run(*this, error); }

    Owned<VLauncher> launcher;

private:
    Stopwatch& mOwner;
};

Stopwatch::Stopwatch(Target& target) : mSite(target.device(), target.memory()), mIsHost(target.traits().isHost) {}

void* Stopwatch::filled(Scratch& scratch, size_t bytes) {
    if (scratch.block == nullptr || bytes > scratch.bytes) {
        mSite.synchronize();
        std::vector<uint8_t> contents(bytes);
        if (&scratch == &mSteps) {
            std::iota(contents.begin(), contents.end(), uint8_t{0});
        }
        scratch = {};
        scratch = {Site(mSite).upload(contents.data(), bytes), bytes};
    }
    return scratch.block.get();
}

void* Stopwatch::memoryFor(Placement const& operand, Scratch& scratch) {
    if (operand.layout == Layout::kPacked) {
        return nullptr;
    }
    auto const bytes = static_cast<size_t>(optimumOf(operand.capacity));
    if (operand.value->data == nullptr || Task::isBlocked(operand.layout) || !operand.fillsBuffer()) {
        return static_cast<char*>(filled(scratch, bytes)) + optimumOf(operand.offset * operand.elementBytes());
    }
    DeviceBlock& block = mConstants[{operand.value, operand.type, operand.layout}];
    if (block == nullptr) {
        block = Site(mSite).upload(convertConstant(implOf(operand.value), operand.type, operand.layout).get(), bytes);
    }
    return block.get();
}

double Stopwatch::time(Operation const& operation, VKernel& kernel, bool runsOnHost) {
    DimValues optimum = DimValues::atOptimum();
    Trial trial(*this, optimum);
    auto const bind = [&](std::vector<Placement> const& operands, std::deque<Scratch>& pool,
                          std::vector<Tensor>& tensors) {
        pool.resize(std::max(pool.size(), operands.size()));
        for (Placement const& operand : operands) {
            bool const isSteps = &operand == operation.inputs.data() && mIsHost && multipliesBytes(operation);
            tensors.push_back({operand.shapeAt(optimum), memoryFor(operand, isSteps ? mSteps : pool[tensors.size()])});
        }
    };
    bind(operation.inputs, mInputs, trial.inputs);
    bind(operation.outputs, mOutputs, trial.outputs);
    if (trial.hasNothingToWrite()) {
        return 0;
    }
    Checked checked;
    checked(kernel.load(mSite, checked));
    trial.launcher.reset(checked(kernel.configure(trial, mSite, checked)));
    checked(trial.launch(checked));
    mSite.synchronize();
    if (!runsOnHost) {
        return checked(mSite.queue()->measure(trial, true, checked));
    }
    // A device would record the repeats, which such a kernel does not allow.
    double fastest = INFINITY;
    for (int run = 0; run < kUnrecordedRuns; ++run) {
        fastest = std::min(fastest, checked(mSite.queue()->measure(trial, false, checked)));
    }
    return fastest;
}

} // namespace kiln::core
