// Times the offers of tactics, within what the program's selector allows.
#pragma once

#include "core/builder/stopwatch.h"
#include "core/plan/code_store.h"
#include "core/plan/timing_cache.h"
#include "core/schedule/chooser.h"

namespace kiln::core {

class Tuner {
public:
    /// `selector` may be null.
    Tuner(Target& target, TimingCache& cache, VSelector* selector, CodeStore& code);

    bool measures() const { return mMeasures; }

    bool hasSelector() const { return mSelector != nullptr; }
    bool obeysSelector() const { return mSelector != nullptr && !mTarget.environment().flag("selector-watches"); }
    /// A selector's one choice for a step must hold over the whole range, unless it asks to choose at every point.
    bool maySplit() const { return !obeysSelector() || mTarget.environment().flag("selector-splits"); }

    /// While rehearsing it leaves the estimates, and notes what it would have timed. The end compiles all
    /// that side by side, which is far quicker than one operation after another.
    void beginRehearsal() { mIsRehearsing = true; }
    void endRehearsal();
    bool isRehearsing() const { return mIsRehearsing; }
    void setProfile(int32_t profile) { mProfile = profile; }

    /// The offers that are promising and allowed, timed where that is possible. It never gives none.
    std::vector<RatedOffer> rate(Operation const& operation, std::vector<RatedOffer> offers);
    /// Of the step alone, in microseconds. It is timed where that is possible, even if it had no rival.
    double time(Step const& step);
    void report(Step const& step) const;

private:
    struct Trial {
        Operation operation;
        RatedOffer offer;
        Owned<VKernel> kernel;
        std::string failure;
    };

    bool canTime(Operation const& operation, std::vector<RatedOffer> const& offers) const;
    void keepPromising(std::vector<RatedOffer>& offers) const;
    std::string keyOf(Operation const& offered, RatedOffer const& offer) const;
    void compile(std::vector<Trial>& trials, char const* stage);
    void measure(Operation const& operation, std::vector<RatedOffer>& offers);
    void select(Operation const& operation, std::vector<RatedOffer>& offers) const;

    Target& mTarget;
    TimingCache& mCache;
    VSelector* mSelector;
    CodeStore& mCode;
    bool mMeasures;
    std::optional<Stopwatch> mStopwatch;
    int32_t mProfile = 0;
    bool mIsRehearsing = false;
    std::map<std::string, Trial> mRehearsed;
    /// Not for the cache: the cause, such as a lack of memory, may pass.
    std::map<std::string, std::string> mFailures;
    size_t mExpected = 0;
    size_t mTimed = 0;
};

} // namespace kiln::core
