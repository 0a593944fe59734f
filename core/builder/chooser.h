// Deciding between the tactics that offer to run an operation.
#pragma once

#include "core/builder/target.h"
#include "core/plan/plan.h"

namespace kiln::core {

/// The operation with its operands as `offer` asks for them. Those that change have no buffer.
Operation asOffered(Operation operation, Proposal const& offer);

/// The measured time where there is one, else the estimate, with the conversions that it causes.
double microsecondsOf(Option const& option);

/// Whether the two can serve parts of one step: all around it stays the same, and its weights lie on the device once.
bool areKin(Option const& first, Option const& second);

/// Several offers of one tactic that runs on the host are a plugin's own alternatives. No estimate ranks them, so all
/// are timed, and as the plugin may keep state, one serves the whole range.
bool areAlternatives(std::vector<Option> const& options);

/// Asks the tactics for their offers at the tuning point of the moment.
using Offerer = std::function<std::vector<Option>()>;

/// Chooses by estimate.
class Chooser {
public:
    Chooser() = default;
    Chooser(Chooser const&) = delete;
    Chooser& operator=(Chooser const&) = delete;
    virtual ~Chooser() = default;

    /// A choice that is already made, which saves asking the other tactics.
    virtual Choice const* recall(std::string const& /*step*/) const { return nullptr; }
    virtual Option choose(Operation const& operation, std::vector<Option> options, Offerer const& offerAgain);
};

/// Keeps to the choices of a plan, and notes where it cannot.
class RecallingChooser final : public Chooser {
public:
    explicit RecallingChooser(Choices const& choices) : mChoices(choices) {}

    Choice const* recall(std::string const& step) const override;
    Option choose(Operation const& operation, std::vector<Option> options, Offerer const& offerAgain) override;

    std::vector<std::string> chosenAgain;

private:
    Choices const& mChoices;
};

} // namespace kiln::core
