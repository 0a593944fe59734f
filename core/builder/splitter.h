// Splits the range of a step's sizes into parts, each with the kernel that is fastest there.
#pragma once

#include "core/builder/tuner.h"

namespace kiln::core {

class Splitter final : public Chooser {
public:
    Splitter(Target& target, Tuner& tuner) : mTarget(target), mTuner(tuner) {}

    void beginProfile(GraphImpl const& graph);
    Option choose(Operation const& operation, std::vector<Option> options, Offerer const& offerAgain) override;

private:
    /// The options at one tuning point, with their times.
    struct Rung {
        int64_t elements;
        std::vector<Option> options;
    };
    using Rungs = std::vector<Rung>;

    /// By rising size, with `optimum` among them.
    Rungs climb(Operation const& operation, Rung optimum, Offerer const& offerAgain);
    std::vector<Option> rate(Operation const& operation, std::vector<Option> options);
    /// Of the options at the optimum, the best among those whose kin do best over all rungs.
    static Option const& bestOverall(Rungs const& rungs, size_t optimum);
    std::vector<Option> partsFor(Rungs const& rungs, size_t optimum, Option const& main) const;

    Target& mTarget;
    Tuner& mTuner;
    std::vector<std::shared_ptr<TuningPoint const>> mLadder;
    std::unordered_set<Atom const*> mInputSymbols;
    /// By step, the form in which an earlier profile keeps its weights on the device.
    std::map<std::string, std::string> mWeightForms;
};

} // namespace kiln::core
