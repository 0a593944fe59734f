#include "core/schedule/states.h"

#include <kiln/abi/state.h>

namespace kiln::core {
namespace {

/// Empty when the two buffers may be one.
std::string obstacleToSharing(Schedule const& schedule, size_t input, size_t output) {
    auto const countIn = [&](std::vector<Placement> const& operands, size_t buffer) {
        return std::ranges::count_if(operands, [&](Placement const& operand) {
            return operand.buffer != kNoBuffer && schedule.rootOf(operand.buffer).first == buffer;
        });
    };
    bool isWritten = false;
    for (Step const& step : schedule.steps) {
        if (isWritten && countIn(step.inputs, input) > 0) {
            return text("step '", step.name, "' reads the input after it has been updated");
        }
        if (countIn(step.outputs, output) == 0) {
            continue;
        }
        if (!step.mayOverwrite(input) || step.outputs[0].buffer != output || countIn(step.inputs, input) != 1) {
            return text("step '", step.name, "' (", step.offer.tactic->name(), ") would need a copy");
        }
        isWritten = true;
    }
    return "";
}

} // namespace

ValueInfo const* inputUpdatedBy(ValueInfo const& output) {
    NodeInfo const* const node = output.producer;
    return node != nullptr && std::strcmp(node->op, kStateOp) == 0 ? node->inputs[1] : nullptr;
}

void checkStates(Schedule const& schedule) {
    Span<ValueInfo const*> const inputs = schedule.graph->inputs();
    Span<GraphOutput> const outputs = schedule.graph->outputs();
    std::vector<bool> isTaken(inputs.size());
    for (size_t index = 0; index < outputs.size(); ++index) {
        ValueInfo const* const input = inputUpdatedBy(*outputs[index].value);
        if (input == nullptr) {
            continue;
        }
        auto const number = static_cast<size_t>(std::ranges::find(inputs, input) - inputs.begin());
        std::string const obstacle =
            isTaken.at(number) ? "another output does"
                               : obstacleToSharing(schedule, schedule.inputs[number], schedule.outputs[index]);
        if (!obstacle.empty()) {
            fail("output '", outputs[index].name, "' cannot update input '", input->name, "' in place: ", obstacle);
        }
        isTaken[number] = true;
    }
}

} // namespace kiln::core
