#include "core/schedule/chooser.h"

#include <algorithm>

namespace kiln::core {

Operation asOffered(Operation operation, Proposal const& proposal) {
    if (operation.conversion != nullptr) {
        return operation;
    }
    for (size_t index = 0; index < operation.inputs.size(); ++index) {
        Placement& input = operation.inputs[index];
        Format const format = proposal.inputs[index];
        input =
            input.satisfies(format) ? input.labelled(format) : Placement::dense(input.value, format, operation.side);
    }
    for (size_t index = 0; index < operation.outputs.size(); ++index) {
        operation.outputs[index] =
            Placement::dense(operation.outputs[index].value, proposal.outputs[index], operation.side);
    }
    return operation;
}

double microsecondsOf(RatedOffer const& offer) {
    return (offer.milliseconds >= 0 ? offer.milliseconds * 1000 : offer.proposal.microseconds) +
           offer.extraMicroseconds;
}

bool areKin(RatedOffer const& first, RatedOffer const& second) {
    auto const areEqual = [](Format one, Format other) { return one.type == other.type && one.layout == other.layout; };
    Proposal const& one = first.proposal;
    Proposal const& other = second.proposal;
    bool const packs = std::ranges::count(one.inputs, Layout::kPacked, &Format::layout) > 0;
    return std::ranges::equal(one.inputs, other.inputs, areEqual) &&
           std::ranges::equal(one.outputs, other.outputs, areEqual) && one.inPlaceInput == other.inPlaceInput &&
           one.allowsPitch == other.allowsPitch && one.runsOnHost == other.runsOnHost &&
           (!packs || (!one.packing.empty() && one.packing == other.packing));
}

bool areAlternatives(std::vector<RatedOffer> const& offers) {
    return offers.size() > 1 && std::ranges::all_of(offers, [&](RatedOffer const& offer) {
               return offer.proposal.runsOnHost && offer.tactic == offers[0].tactic;
           });
}

RatedOffer Chooser::choose(Operation const& /*operation*/, std::vector<RatedOffer> offers,
                           Offerer const& /*offerAgain*/) {
    return std::move(*std::ranges::min_element(offers, {}, microsecondsOf));
}

Choice const* RecallingChooser::recall(std::string const& step) const {
    auto const found = mChoices.find(step);
    return found != mChoices.end() ? &found->second : nullptr;
}

RatedOffer RecallingChooser::choose(Operation const& operation, std::vector<RatedOffer> offers,
                                    Offerer const& offerAgain) {
    chosenAgain.push_back(operation.name);
    return Chooser::choose(operation, std::move(offers), offerAgain);
}

} // namespace kiln::core
