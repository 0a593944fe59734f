#include "core/builder/chooser.h"

#include <algorithm>

namespace kiln::core {

Operation asOffered(Operation operation, Proposal const& offer) {
    if (operation.conversion != nullptr) {
        return operation;
    }
    for (size_t index = 0; index < operation.inputs.size(); ++index) {
        Placement& input = operation.inputs[index];
        Format const format = offer.inputs[index];
        input =
            input.satisfies(format) ? input.labelled(format) : Placement::dense(input.value, format, operation.side);
    }
    for (size_t index = 0; index < operation.outputs.size(); ++index) {
        operation.outputs[index] =
            Placement::dense(operation.outputs[index].value, offer.outputs[index], operation.side);
    }
    return operation;
}

double microsecondsOf(Option const& option) {
    return (option.milliseconds >= 0 ? option.milliseconds * 1000 : option.offer.microseconds) +
           option.extraMicroseconds;
}

bool areKin(Option const& first, Option const& second) {
    auto const areEqual = [](Format one, Format other) { return one.type == other.type && one.layout == other.layout; };
    Proposal const& one = first.offer;
    Proposal const& other = second.offer;
    bool const packs = std::ranges::count(one.inputs, Layout::kPacked, &Format::layout) > 0;
    return std::ranges::equal(one.inputs, other.inputs, areEqual) &&
           std::ranges::equal(one.outputs, other.outputs, areEqual) && one.inPlaceInput == other.inPlaceInput &&
           one.allowsPitch == other.allowsPitch && one.runsOnHost == other.runsOnHost &&
           (!packs || (!one.packing.empty() && one.packing == other.packing));
}

bool areAlternatives(std::vector<Option> const& options) {
    return options.size() > 1 && std::ranges::all_of(options, [&](Option const& option) {
               return option.offer.runsOnHost && option.tactic == options[0].tactic;
           });
}

Option Chooser::choose(Operation const& /*operation*/, std::vector<Option> options, Offerer const& /*offerAgain*/) {
    return std::move(*std::ranges::min_element(options, {}, microsecondsOf));
}

Choice const* RecallingChooser::recall(std::string const& step) const {
    auto const found = mChoices.find(step);
    return found != mChoices.end() ? &found->second : nullptr;
}

Option RecallingChooser::choose(Operation const& operation, std::vector<Option> options, Offerer const& offerAgain) {
    chosenAgain.push_back(operation.name);
    return Chooser::choose(operation, std::move(options), offerAgain);
}

} // namespace kiln::core
