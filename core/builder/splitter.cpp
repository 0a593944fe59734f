#include "core/builder/splitter.h"

#include "core/schedule/ladder.h"

namespace kiln::core {
namespace {

/// A neighbour's kernel serves a point too unless it is this much slower than the best, which is about the noise.
constexpr double kTolerance = 1.02;
/// A device's kernel is generated for its tuning point, so it serves sizes only up to this factor away.
constexpr int64_t kWidestPart = 16;
/// How much more the optimum counts than another point, when the formats are chosen.
constexpr double kOptimumWeight = 3;
/// What formats are taken to lose at a point where none of their offers was worth timing.
constexpr double kUntimedLoss = 2;
/// Larger problems than this are not timed: the kernel of the last point serves them.
constexpr double kLongestMicroseconds = 4000;
/// Shapes may well repeat, so an offer that is slow to configure is charged at most this share of its time.
constexpr double kMostConfigureShare = 0.5;
/// A second copy of a smaller constant does not matter.
constexpr int64_t kLeastWeights = 4096;

bool isSameVariant(RatedOffer const& first, RatedOffer const& second) {
    return first.tactic == second.tactic && first.proposal.variant == second.proposal.variant;
}

std::string weightFormOf(Operation const& operation, RatedOffer const& offer) {
    std::string form;
    for (size_t index = 0; operation.conversion == nullptr && index < operation.inputs.size(); ++index) {
        ValueInfo const& value = *operation.inputs[index].value;
        if (value.data != nullptr && volume(value.shape).value >= kLeastWeights) {
            Format const format = offer.proposal.inputs[index];
            form += text(format.type, format.layout == Layout::kStrided ? Layout::kLinear : format.layout, " ");
            if (format.layout == Layout::kPacked) {
                form += offer.proposal.packing.empty() ? offer.tactic->name() : offer.proposal.packing;
            }
        }
    }
    return form;
}

/// Null when none of them can share a step with `main`.
RatedOffer const* bestKinOf(RatedOffer const& main, std::vector<RatedOffer> const& offers) {
    RatedOffer const* best = nullptr;
    for (RatedOffer const& offer : offers) {
        if ((areKin(main, offer) || isSameVariant(main, offer)) &&
            (best == nullptr || microsecondsOf(offer) < microsecondsOf(*best))) {
            best = &offer;
        }
    }
    return best;
}

} // namespace

void Splitter::beginProfile(GraphImpl const& graph) {
    Factors const symbols = inputSymbolsOf(graph);
    mInputSymbols = {symbols.begin(), symbols.end()};
    mLadder.clear();
    if (mTarget.effort() > 0 && !mTarget.isReference() && mTuner.maySplit()) {
        mLadder = ladderOf(graph, mTarget.traits().isHost);
    }
}

std::vector<RatedOffer> Splitter::rate(Operation const& operation, std::vector<RatedOffer> offers) {
    if (!operation.usedSymbols().empty()) {
        for (RatedOffer& offer : offers) {
            offer.extraMicroseconds +=
                std::min(offer.proposal.configureMicroseconds, kMostConfigureShare * offer.proposal.microseconds);
        }
    }
    if (auto const form = mWeightForms.find(operation.name); form != mWeightForms.end() && !mTuner.obeysSelector()) {
        auto const differs = [&](RatedOffer const& offer) { return weightFormOf(operation, offer) != form->second; };
        if (!std::ranges::all_of(offers, differs)) {
            std::erase_if(offers, differs);
        }
    }
    return mTuner.rate(operation, std::move(offers));
}

Splitter::Rungs Splitter::climb(Operation const& operation, Rung optimum, Offerer const& offerAgain) {
    Rungs rungs{std::move(optimum)};
    Dim const elements = operation.elements();
    for (auto const& point : mLadder) {
        AtPoint const scope(point.get());
        if (std::ranges::count(rungs, optimumOf(elements), &Rung::elements) > 0) {
            continue;
        }
        std::vector<RatedOffer> offers = offerAgain();
        auto const isLong = [](RatedOffer const& offer) { return offer.proposal.microseconds > kLongestMicroseconds; };
        if (offers.empty() || (std::ranges::all_of(offers, isLong) && optimumOf(elements) > rungs[0].elements)) {
            continue;
        }
        std::ranges::for_each(offers, [&](RatedOffer& offer) { offer.point = point; });
        try {
            rungs.push_back({optimumOf(elements), rate(operation, std::move(offers))});
        } catch (Error const& error) {
            // The device may lack the memory for a size that no run will ever have.
            mTarget.environment().say(Severity::kInfo, "left out a tuning point: ", error.what());
        }
    }
    std::ranges::sort(rungs, {}, &Rung::elements);
    return rungs;
}

RatedOffer const& Splitter::bestOverall(Rungs const& rungs, size_t optimum) {
    auto const lossOf = [&](RatedOffer const& main) {
        double total = 0;
        for (Rung const& rung : rungs) {
            bool const isOptimum = &rung == &rungs[optimum];
            RatedOffer const* const own = isOptimum ? &main : bestKinOf(main, rung.offers);
            double const best = microsecondsOf(*std::ranges::min_element(rung.offers, {}, microsecondsOf));
            double const loss = own != nullptr ? microsecondsOf(*own) / std::max(best, 1e-3) : kUntimedLoss;
            total += loss * (isOptimum ? kOptimumWeight : 1);
        }
        return total;
    };
    return *std::ranges::min_element(rungs[optimum].offers, {}, lossOf);
}

std::vector<RatedOffer> Splitter::partsFor(Rungs const& rungs, size_t optimum, RatedOffer const& main) const {
    std::deque<RatedOffer> parts{main};
    parts[0].mostElements = rungs[optimum].elements;
    for (bool const upwards : {false, true}) {
        int64_t tunedElements = rungs[optimum].elements;
        for (size_t index = optimum; upwards ? ++index < rungs.size() : index-- > 0;) {
            Rung const& rung = rungs[index];
            RatedOffer const& neighbour = upwards ? parts.back() : parts.front();
            RatedOffer const* const best = bestKinOf(main, rung.offers);
            auto const isAsGood = [&](RatedOffer const& offer) {
                return isSameVariant(offer, neighbour) && microsecondsOf(offer) <= kTolerance * microsecondsOf(*best);
            };
            bool const isFar = !mTarget.traits().isHost && std::max(rung.elements, tunedElements) / kWidestPart >=
                                                               std::min(rung.elements, tunedElements);
            if (best != nullptr && areKin(main, *best) && (isFar || std::ranges::none_of(rung.offers, isAsGood))) {
                (upwards ? parts.emplace_back(*best) : parts.emplace_front(*best)).mostElements = rung.elements;
                tunedElements = rung.elements;
            } else if (upwards) {
                parts.back().mostElements = rung.elements;
            }
        }
    }
    parts.back().mostElements = INT64_MAX;
    return {parts.begin(), parts.end()};
}

RatedOffer Splitter::choose(Operation const& operation, std::vector<RatedOffer> offers, Offerer const& offerAgain) {
    Factors const symbols = operation.usedSymbols();
    bool const splits =
        !mLadder.empty() && !symbols.empty() && operation.side == Side::kDevice && !operation.hasSubgraphs() &&
        !areAlternatives(offers) &&
        std::ranges::all_of(symbols, [&](Atom const* symbol) { return mInputSymbols.contains(symbol); });
    offers = rate(operation, std::move(offers));
    RatedOffer chosen = *std::ranges::min_element(offers, {}, microsecondsOf);
    if (splits && operation.node->symbols.empty()) {
        int64_t const elements = optimumOf(operation.elements());
        Rungs const rungs = climb(operation, {elements, std::move(offers)}, offerAgain);
        auto const optimum = static_cast<size_t>(std::ranges::find(rungs, elements, &Rung::elements) - rungs.begin());
        chosen = bestOverall(rungs, optimum);
        chosen.setParts(partsFor(rungs, optimum, chosen));
    }
    if (!mTuner.isRehearsing()) {
        mWeightForms.try_emplace(operation.name, weightFormOf(operation, chosen));
    }
    return chosen;
}

} // namespace kiln::core
