#include "core/builder/tuner.h"

#include "core/graph/cancellation.h"
#include "core/graph/checks.h"
#include "core/graph/parallel.h"

namespace kiln::core {
namespace {

/// What an effort times: offers estimated within `slack` times the best, and so many of each tactic.
struct Breadth {
    double slack;
    size_t perTactic;
};
constexpr Breadth kBreadths[] = {{1, 1}, {2.5, 8}, {5, 24}, {20, 256}};

/// Equal for Dims that are equal in all but the names of their symbols.
std::string signatureOf(Span<Dim> dims) {
    std::string signature;
    for (Dim const dim : dims) {
        signature +=
            dim.isConstant() ? text(dim, " ") : text(rangeOf(dim).min, ":", optimumOf(dim), ":", rangeOf(dim).max, " ");
    }
    return signature;
}

/// The optimum of a size that depends on data is a guess, and those of two inputs may disagree. A kernel that
/// got such shapes would reach beyond its operands.
bool fitsAtOptimum(Operation const& operation) {
    GraphImpl const* const graph = implOf(operation.outputs[0].value).graph;
    return std::ranges::none_of(operation.usedSymbols(), std::bind_front(&GraphImpl::conflictsAtOptimum, graph));
}

/// A Candidate with the shapes that it points to.
struct Described {
    std::vector<TensorShape> inputs;
    std::vector<TensorShape> outputs;

    explicit Described(Operation const& offered) {
        DimValues optimum = DimValues::atOptimum();
        auto const shapeOf = [&](Placement const& operand) { return operand.shapeAt(optimum); };
        std::ranges::transform(offered.inputs, std::back_inserter(inputs), shapeOf);
        std::ranges::transform(offered.outputs, std::back_inserter(outputs), shapeOf);
    }
    Candidate candidate(RatedOffer const& offer) const {
        return {offer.tactic->name(), offer.proposal.variant.c_str(), inputs, outputs, offer.proposal.workspaceBytes,
                offer.milliseconds};
    }
};

} // namespace

Tuner::Tuner(Target& target, TimingCache& cache, VSelector* selector, CodeStore& code)
    : mTarget(target), mCache(cache), mSelector(selector), mCode(code),
      mMeasures(target.effort() > 0 && target.traits().canRun && !target.isReference() &&
                target.environment().flag("timing", true)) {}

bool Tuner::canTime(Operation const& operation, std::vector<RatedOffer> const& offers) const {
    bool const isHost = mTarget.traits().isHost;
    auto const runsOnHost = [](RatedOffer const& offer) { return offer.proposal.runsOnHost; };
    // On the host, the zeros that stand in for the data could fail a check.
    return measures() && !(isHost && isChecked(*operation.node)) && operation.side == Side::kDevice &&
           (isHost || std::ranges::none_of(offers, runsOnHost) || areAlternatives(offers)) &&
           operation.node->symbols.empty() && !operation.hasSubgraphs();
}

void Tuner::keepPromising(std::vector<RatedOffer>& offers) const {
    Breadth const breadth = kBreadths[mTarget.effort()];
    std::ranges::stable_sort(offers, {}, microsecondsOf);
    double const limit = microsecondsOf(offers.front()) + offers.front().proposal.microseconds * (breadth.slack - 1);
    std::map<VTactic const*, size_t> taken;
    offers.erase(std::remove_if(offers.begin() + 1, offers.end(),
                                [&](RatedOffer const& offer) {
                                    return microsecondsOf(offer) > limit || ++taken[offer.tactic] > breadth.perTactic;
                                }),
                 offers.end());
}

std::string Tuner::keyOf(Operation const& offered, RatedOffer const& offer) const {
    std::string key = text(mTarget.traits().identity, "\n", offer.tactic->name(), "\n", offer.proposal.variant, "\n",
                           mTarget.precisionOf(offered), mTarget.allowsTf32());
    for (Attribute const& attribute : offered.node->attributes) {
        key += text("\n", attribute.name, "=");
        key += attribute.kind == AttributeKind::kDims
                   ? signatureOf(itemsOf<Dim>(attribute, attribute.kind))
                   : std::string(static_cast<char const*>(attribute.data), attribute.count * itemSize(attribute.kind));
    }
    for (auto const* operands : {&offered.inputs, &offered.outputs}) {
        for (Placement const& operand : *operands) {
            key += text("\n", operand.type, operand.layout, operand.value->data != nullptr,
                        signatureOf(operand.value->shape), "/", signatureOf(operand.strides));
        }
    }
    return key;
}

void Tuner::compile(std::vector<Trial>& trials, char const* stage) {
    std::atomic<size_t> done = 0;
    parallelFor(trials.size(), [&](size_t index) {
        Trial& trial = trials[index];
        try {
            trial.kernel = mTarget.create(trial.operation, trial.offer, mCode);
        } catch (Error const& error) {
            trial.failure = error.what();
        }
        if (stage != nullptr) {
            mTarget.environment().progress(stage, ++done, trials.size());
        }
    });
}

void Tuner::endRehearsal() {
    mIsRehearsing = false;
    std::vector<Trial> trials;
    for (auto& entry : std::exchange(mRehearsed, {})) {
        trials.push_back(std::move(entry.second));
    }
    compile(trials, "compiling");
    mExpected += trials.size();
}

void Tuner::measure(Operation const& operation, std::vector<RatedOffer>& offers) {
    std::vector<std::string> keys;
    std::vector<Trial> trials;
    for (RatedOffer const& offer : offers) {
        Operation offered = asOffered(operation, offer.proposal);
        keys.push_back(keyOf(offered, offer));
        if (mCache.find(keys.back()) || mFailures.contains(keys.back())) {
            continue;
        }
        if (mIsRehearsing) {
            mRehearsed.try_emplace(keys.back(), Trial{std::move(offered), offer});
        } else {
            trials.push_back({std::move(offered), offer});
        }
    }
    if (mIsRehearsing) {
        return;
    }
    compile(trials, nullptr);
    Owned<VKernel> previous;
    for (Trial& trial : trials) {
        throwIfCancelled();
        std::string const key = keyOf(trial.operation, trial.offer);
        std::string const label =
            text(trial.offer.tactic->name(), " '", trial.offer.proposal.variant, "' on '", operation.name, "'");
        try {
            if (trial.kernel == nullptr) {
                fail(trial.failure);
            }
            Stopwatch& stopwatch = mStopwatch ? *mStopwatch : mStopwatch.emplace(mTarget);
            double const milliseconds =
                mCache.store(key, stopwatch.time(trial.operation, *trial.kernel, trial.offer.proposal.runsOnHost));
            mTarget.environment().say(Severity::kVerbose, "timed ", label, ": ", milliseconds * 1000, " us, estimated ",
                                      trial.offer.proposal.microseconds);
        } catch (Error const& error) {
            mFailures[key] = error.what();
            mTarget.environment().say(Severity::kInfo, "dropped ", label, ": ", error.what());
        }
        // The next trial may share this one's packed weights.
        previous = std::move(trial.kernel);
        mExpected = std::max(mExpected, ++mTimed);
        mTarget.environment().progress("timing", mTimed, mExpected);
    }
    if (mStopwatch) {
        mStopwatch->forgetConstants();
    }
    for (size_t index = 0; index < offers.size(); ++index) {
        offers[index].milliseconds = mCache.find(keys[index]).value_or(-1);
    }
    if (std::erase_if(offers, [](RatedOffer const& offer) { return offer.milliseconds < 0; }) == keys.size()) {
        fail("every tactic failed on ", labelOf(*operation.node), "; the first: ", mFailures.at(keys[0]));
    }
}

void Tuner::select(Operation const& operation, std::vector<RatedOffer>& offers) const {
    std::deque<Described> described;
    std::vector<Candidate> candidates;
    for (RatedOffer const& offer : offers) {
        candidates.push_back(described.emplace_back(asOffered(operation, offer.proposal)).candidate(offer));
    }
    auto const allowed = std::make_unique<bool[]>(offers.size());
    std::fill_n(allowed.get(), offers.size(), true);
    mSelector->select({operation.name.c_str(), operation.node, mProfile}, candidates, allowed.get());
    std::erase_if(offers,
                  [&](RatedOffer const& offer) { return !allowed[static_cast<size_t>(&offer - offers.data())]; });
    if (offers.empty()) {
        fail("the selector allows no tactic for '", operation.name, "'");
    }
}

std::vector<RatedOffer> Tuner::rate(Operation const& operation, std::vector<RatedOffer> offers) {
    // A selector is shown every offer, with its time, unless it only watches.
    bool const isShown = offers[0].point == nullptr ? mSelector != nullptr : obeysSelector();
    if (!obeysSelector() && !areAlternatives(offers)) {
        keepPromising(offers);
    }
    if ((offers.size() > 1 || isShown) && canTime(operation, offers) && fitsAtOptimum(operation)) {
        measure(operation, offers);
    }
    if (isShown && !mIsRehearsing) {
        select(operation, offers);
    }
    return offers;
}

double Tuner::time(Step const& step) {
    std::vector<RatedOffer> offers{step.offer};
    offers[0].extraMicroseconds = 0;
    bool const changesSide = step.conversion != nullptr && step.inputs[0].side != step.outputs[0].side;
    if (step.offer.milliseconds < 0 && !changesSide && canTime(step, offers) && fitsAtOptimum(step)) {
        measure(step, offers);
    }
    return microsecondsOf(offers[0]);
}

void Tuner::report(Step const& step) const {
    if (mSelector != nullptr) {
        mSelector->report({step.name.c_str(), step.node, mProfile}, Described(step).candidate(step.offer));
    }
}

} // namespace kiln::core
