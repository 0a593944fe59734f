#include "core/schedule/independence.h"

#include <bitset>

namespace kiln::core {
namespace {

constexpr size_t kHorizon = 64;

/// Bit n stands for the step that lies n before a step.
using EarlierSteps = std::bitset<kHorizon>;

} // namespace

std::vector<size_t> lastIndependentSteps(Schedule const& schedule) {
    std::vector<size_t> last(schedule.steps.size());
    std::vector<EarlierSteps> needed(schedule.steps.size(), 1);
    for (size_t position = 0; position < schedule.steps.size(); ++position) {
        std::vector<Placement> const& inputs = schedule.steps[position].inputs;
        auto const isRead = [&](Placement const& output) {
            return std::ranges::any_of(inputs, [&](Placement const& input) {
                return input.buffer != kNoBuffer &&
                       schedule.rootOf(input.buffer).first == schedule.rootOf(output.buffer).first;
            });
        };
        last[position] = position;
        for (size_t distance = 1; distance < kHorizon && distance <= position; ++distance) {
            size_t const earlier = position - distance;
            if (needed[position][distance] || std::ranges::any_of(schedule.steps[earlier].outputs, isRead)) {
                needed[position] |= needed[earlier] << distance;
            } else {
                last[earlier] = position;
            }
        }
    }
    return last;
}

} // namespace kiln::core
