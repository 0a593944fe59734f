// Splits the range of a step's sizes into parts, each with the kernel that is fastest there.
#pragma once

#include "core/builder/tuner.h"

namespace kiln::core {

class Splitter final : public Chooser {
public:
    Splitter(Target& target, Tuner& tuner) : mTarget(target), mTuner(tuner) {}

    void beginProfile(GraphImpl const& graph);
    RatedOffer choose(Operation const& operation, std::vector<RatedOffer> offers, Offerer const& offerAgain) override;

private:
    /// The offers at one tuning point, with their times.
    struct Rung {
        int64_t elements;
        std::vector<RatedOffer> offers;
    };
    using Rungs = std::vector<Rung>;

    /// By rising size, with `optimum` among them.
    Rungs climb(Operation const& operation, Rung optimum, Offerer const& offerAgain);
    std::vector<RatedOffer> rate(Operation const& operation, std::vector<RatedOffer> offers);
    /// Of the offers at the optimum, the best among those whose kin do best over all rungs.
    static RatedOffer const& bestOverall(Rungs const& rungs, size_t optimum);
    std::vector<RatedOffer> partsFor(Rungs const& rungs, size_t optimum, RatedOffer const& main) const;

    Target& mTarget;
    Tuner& mTuner;
    std::vector<std::shared_ptr<TuningPoint const>> mLadder;
    std::unordered_set<Atom const*> mInputSymbols;
    /// By step, the form in which an earlier profile keeps its weights on the device.
    std::map<std::string, std::string> mWeightForms;
};

} // namespace kiln::core
