// Deciding between the tactics that offer to run an operation.
#pragma once

#include "core/plan/plan.h"
#include "core/schedule/target.h"

namespace kiln::core {

/// The operation with its operands as `proposal` asks for them. Those that change have no buffer.
Operation asOffered(Operation operation, Proposal const& proposal);

/// The measured time where there is one, else the estimate, with the conversions that it causes.
double microsecondsOf(RatedOffer const& offer);

/// Whether the two can serve parts of one step: all around it stays the same, and its weights lie on the device once.
bool areKin(RatedOffer const& first, RatedOffer const& second);

/// Several offers of one tactic that runs on the host are a plugin's own alternatives. No estimate ranks them, so all
/// are timed, and as the plugin may keep state, one serves the whole range.
bool areAlternatives(std::vector<RatedOffer> const& offers);

/// Asks the tactics for their offers at the tuning point of the moment.
using Offerer = std::function<std::vector<RatedOffer>()>;

/// Chooses by estimate.
class Chooser {
public:
    Chooser() = default;
    Chooser(Chooser const&) = delete;
    Chooser& operator=(Chooser const&) = delete;
    virtual ~Chooser() = default;

    /// A choice that is already made, which saves asking the other tactics.
    virtual Choice const* recall(std::string const& /*step*/) const { return nullptr; }
    virtual RatedOffer choose(Operation const& operation, std::vector<RatedOffer> offers, Offerer const& offerAgain);
};

/// Keeps to the choices of a plan, and notes where it cannot.
class RecallingChooser final : public Chooser {
public:
    explicit RecallingChooser(Choices const& choices) : mChoices(choices) {}

    Choice const* recall(std::string const& step) const override;
    RatedOffer choose(Operation const& operation, std::vector<RatedOffer> offers, Offerer const& offerAgain) override;

    std::vector<std::string> chosenAgain;

private:
    Choices const& mChoices;
};

} // namespace kiln::core
