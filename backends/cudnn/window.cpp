#include "backends/cudnn/window.h"

#include "backends/cudnn/restage.h"
#include "backends/vendor/epilogue.h"

#include <kiln/ops/window.h>

namespace kiln::cudnn {

std::optional<vendor::Arithmetic> arithmeticFor(Task const& task) {
    Value const weights = task.input(1);
    auto const axes = static_cast<size_t>(weights.rank() - 2);
    if (axes == 0 || axes > kMostAxes || !isStatic(weights.shape()) || weights.count() == 0 ||
        !task.input().dim(1).isConstant() || task.output().type() != task.input().type() ||
        !isSmallEnough(task.input().count()) || !isSmallEnough(task.output().count())) {
        return {};
    }
    // cuDNN writes its operands' type, so a result that must stay in FP32 is computed in FP32.
    bool const staysWide = task.output().info()->hasStorage && task.outputs[0].type == Type::kFloat32;
    return staysWide && weights.type() == Type::kFloat32 ? vendor::Arithmetic::of(task, Type::kFloat32)
                                                         : vendor::Arithmetic::wantedBy(task);
}

bool isSmallEnough(Dim count) { return rangeOf(count).max <= INT32_MAX || rangeOf(count).max == INT64_MAX; }

Proposal proposeChannelsLast(Task const& task, vendor::Arithmetic arithmetic, Value positions) {
    Proposal proposal = task.propose(Layout::kStrided);
    proposal.inputs[0] = proposal.inputs[1] = proposal.outputs[0] = {arithmetic.type, Layout::kChannelsLast};
    auto const taps = static_cast<double>(toInt(volume(task.input(1).shape(), 1)));
    proposal.microseconds = arithmetic.estimate(task, 2 * taps * static_cast<double>(optimumOf(positions.count())));
    // The engines for groups that pass their probes took 1.5 to 30 times as long as Kiln's own kernels on an H200.
    constexpr double kGroupedSlowdown = 3;
    if (task.self().is<ops::Conv>() && task.as<ops::Conv>().groups > 1 && task.input(1).dim(1) != 1) {
        proposal.microseconds *= kGroupedSlowdown;
    }
    return proposal;
}

void addSeparateEpilogue(Task const& task, Proposal& proposal) {
    if (proposal.outputs[0].type != Type::kFloat32) {
        for (Value const widened : {task.input(0), task.input(1), task.output()}) {
            proposal.workspaceBytes += vendor::workspaceFor(widened.count(), Type::kFloat32);
        }
        // TF32 takes twice as long.
        proposal.microseconds =
            2 * proposal.microseconds + vendor::estimatePass(task, task.input().count(), Type::kFloat32);
    }
    proposal.microseconds += vendor::estimatePass(task);
}

} // namespace kiln::cudnn
