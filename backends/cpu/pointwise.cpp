// Pointwise programs. Inputs are read where they lie, and the output takes the layout that most of them have.
#include "backends/cpu/support/tensors.h"
#include "backends/cpu/support/threads.h"

#include <kiln/ops/pointwise.h>
#include <kiln/sdk/plugin.h>

namespace kiln::cpu {
namespace {

/// How many elements are read against the grain of an output in `layout`.
int64_t crossingElements(Task const& task, Layout layout) {
    Value const output = task.output();
    Ints order = axisOrder(layout, output.rank());
    std::erase_if(order, [&](int64_t axis) { return output.dim(axis) == 1; });
    int64_t elements = 0;
    for (size_t input = 0; input < task.inputs.size() && !order.empty(); ++input) {
        int64_t const axis = order.back() - output.rank() + task.input(input).rank();
        if (axis >= 0 && !Task::isBlocked(task.inputs[input].layout) &&
            optimumOf(task.inputs[input].strides[axis]) > 1) {
            elements += optimumOf(task.input(input).count());
        }
    }
    return elements;
}

Proposal proposeIn(Task const& task, Layout layout) {
    Proposal proposal = task.propose(layout, toText(layout));
    for (size_t input = 0; input < task.inputs.size(); ++input) {
        Value const value = task.input(input);
        proposal.inputs[input] = anyStrides(task, input, layout);
        if (!value.isConstant() && !value.isInput() && value.shape() == task.output().shape() &&
            task.inputs[input].type == task.outputs[0].type && task.inputIs(input, layout) &&
            (proposal.inPlaceInput < 0 || value.soleUser())) {
            proposal.inputs[input].layout = layout;
            proposal.inPlaceInput = static_cast<int32_t>(input);
        }
    }
    // About a transposition: a read and a write of floats.
    auto const crossingBytes = static_cast<double>(2 * sizeof(float) * crossingElements(task, layout));
    proposal.microseconds = task.estimate(0, 0.8) + crossingBytes / task.device->traits().bytesPerMicrosecond;
    return proposal;
}

/// The program runs over the last two axes at once. A pair that is read backwards, as in a rotary embedding, would make
/// those runs tiny, so it moves out of them.
ElementMap mapWithLongRuns(CompiledProgram const& program, TensorShape const& output, Layout layout,
                           std::vector<TensorShape> const& inputs) {
    Grid grid = coalesce(gridOver(output, layout, inputs), inputs.size() + 1);
    if (grid.size() > 2) {
        auto const pair = std::find_if(grid.end() - 2, grid.end(), [](GridAxis const& axis) {
            return axis.length == 2 && std::ranges::min(axis.strides) < 0;
        });
        if (pair != grid.end()) {
            std::rotate(grid.end() - 3, pair, pair + 1);
        }
    }
    return {program, std::move(grid), typesOf(inputs, output)};
}

class PointwiseKernel final : public Kernel {
public:
    explicit PointwiseKernel(Task const& task, Layout layout)
        : mProgram(task.as<ops::Pointwise>().program), mInputCount(task.inputs.size()), mLayout(layout),
          mThreads(threadCount(task.settings())) {}

    Launcher configure(Shapes shapes, Site /*site*/) const override {
        return [this, map = mapWithLongRuns(mProgram, shapes.output(), mLayout, inputShapes(shapes, 0, mInputCount))](
                   Run run) {
            ProgramTensors tensors{{}, run.out()};
            for (size_t input = 0; input < mInputCount; ++input) {
                tensors.inputs[input] = run.in(input);
            }
            map.runAll(tensors, mThreads);
        };
    }

private:
    CompiledProgram mProgram;
    size_t mInputCount;
    Layout mLayout;
    int mThreads;
};

class PointwiseTactic final : public Tactic {
public:
    Proposals offer(Task const& task) const override {
        if (!CompiledProgram::accepts(task.as<ops::Pointwise>().program) || task.inputs.size() > kMaxProgramInputs) {
            return {};
        }
        Proposals proposals{proposeIn(task, Layout::kLinear)};
        for (Layout const layout : {Layout::kChannelsLast, Layout::kTransposed}) {
            Proposal const proposal = proposeIn(task, layout);
            if (proposal.microseconds < proposals.back().microseconds) {
                proposals.push_back(proposal);
            }
        }
        return proposals;
    }

    KernelPtr create(Task const& task, std::string const& variant) const override {
        return std::make_unique<PointwiseKernel>(task, layoutNamed(variant));
    }
};

} // namespace

KILN_REGISTER(registry) { registry.addTactic<PointwiseTactic>("cpu.pointwise", ops::Pointwise::op(), "cpu"); }

} // namespace kiln::cpu
