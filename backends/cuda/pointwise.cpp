#include "backends/cuda/pointwise.h"

#include "backends/cuda/checks.h"
#include "backends/cuda/tactic.h"

#include <kiln/ops/checked.h>

namespace kiln::cuda {

Dispatch pointwiseDispatch(Task const& task, Program const& program, std::vector<Operand> const& inputs,
                           Operand const& output, Dim workspaceBytes) {
    Space const space{output.shape, {memoryOrder(output)}};
    int const width = std::min({contiguousWidth(output, space), vectorWidth(output.type), 8});
    Dim const count = space.length(0);
    Generator generator(task, workspaceBytes);
    generator.constant("kWidth", width);
    generator.size("count", count);
    generator.view("y", output, space);
    generator.program("program", program, inputs, space);
    return generator.compile("pointwise", gridFor(floorDiv(count, width) + floorMod(count, width)));
}

Dispatch epilogueDispatch(Task const& task, Epilogue const& epilogue) {
    Operand const output = outputOf(task);
    if (epilogue.program.empty() && !epilogue.readsWorkspace && isWatched(task, output)) {
        return overflowWatchDispatch(task);
    }
    std::vector<Operand> inputs{output};
    Dim workspaceBytes = 0;
    if (epilogue.readsWorkspace) {
        inputs = {scratch(epilogue.workspaceType, output.shape, 0, task.outputs[0].layout)};
        workspaceBytes = volume(output.shape) * static_cast<int64_t>(sizeOf(epilogue.workspaceType));
    }
    if (epilogue.program.empty()) {
        return copyDispatch(task, inputs[0], output, workspaceBytes);
    }
    while (inputs.size() < inputCount(epilogue.program)) {
        inputs.push_back(inputOf(task, epilogue.firstOperand + inputs.size() - 1));
    }
    return pointwiseDispatch(task, {epilogue.program.begin(), epilogue.program.end()}, inputs, output, workspaceBytes);
}

Dispatch copyDispatch(Task const& task, Operand const& input, Operand const& output, Dim workspaceBytes) {
    return pointwiseDispatch(task, passThrough(input.type), {input}, output, workspaceBytes);
}

namespace {

/// The output takes the layout of the first input that is as large.
Proposal offerPointwise(Task const& task) {
    Values const inputs = task.self().inputs();
    auto const leader = std::find_if(inputs.begin(), inputs.end(), [&](Value input) {
        return !input.isConstant() && input.shape() == task.output().shape();
    });
    if (leader == inputs.end()) {
        return proposeRowMajor(task);
    }
    auto const index = static_cast<int32_t>(leader - inputs.begin());
    Proposal proposal = proposeAsLying(task, layoutOf(inputOf(task, index)));
    proposal.inPlaceInput = index;
    return proposal;
}

Dispatch createPointwise(Task const& task) {
    return pointwiseDispatch(task, task.as<ops::Pointwise>().program, inputsOf(task, task.inputs.size()),
                             outputOf(task));
}

Dispatch createCheckedPointwise(Task const& task) {
    auto const schema = task.as<ops::CheckedPointwise>();
    Space const space = flatSpace(task.output().shape());
    Generator generator(task);
    generator.constant("kChecked", schema.checked);
    generator.size("count", task.output().count());
    generator.view("y", outputOf(task), space);
    generator.program("program", schema.program, inputsOf(task, task.inputs.size()), space);
    generator.program("condition", schema.condition, inputsOf(task, task.inputs.size()), space);
    generator.method("fault", errorWord(generator, schema.fault));
    return generator.compile("checked_pointwise", gridFor(task.output().count()));
}

KILN_REGISTER(registry) {
    addTactic<ops::Pointwise>(registry, createPointwise, offerPointwise);
    addTactic<ops::CheckedPointwise>(registry, createCheckedPointwise);
}

} // namespace
} // namespace kiln::cuda
