#include "core/builder/splitter.h"

#include "core/builder/ladder.h"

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

bool isSameVariant(Option const& first, Option const& second) {
    return first.tactic == second.tactic && first.offer.variant == second.offer.variant;
}

std::string weightFormOf(Operation const& operation, Option const& option) {
    std::string form;
    for (size_t index = 0; operation.conversion == nullptr && index < operation.inputs.size(); ++index) {
        ValueInfo const& value = *operation.inputs[index].value;
        if (value.data != nullptr && volume(value.shape).value >= kLeastWeights) {
            Format const format = option.offer.inputs[index];
            form += text(format.type, format.layout == Layout::kStrided ? Layout::kLinear : format.layout, " ");
            if (format.layout == Layout::kPacked) {
                form += option.offer.packing.empty() ? option.tactic->name() : option.offer.packing;
            }
        }
    }
    return form;
}

/// Null when none of them can share a step with `main`.
Option const* bestKinOf(Option const& main, std::vector<Option> const& options) {
    Option const* best = nullptr;
    for (Option const& option : options) {
        if ((areKin(main, option) || isSameVariant(main, option)) &&
            (best == nullptr || microsecondsOf(option) < microsecondsOf(*best))) {
            best = &option;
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

std::vector<Option> Splitter::rate(Operation const& operation, std::vector<Option> options) {
    if (!operation.usedSymbols().empty()) {
        for (Option& option : options) {
            option.extraMicroseconds +=
                std::min(option.offer.configureMicroseconds, kMostConfigureShare * option.offer.microseconds);
        }
    }
    if (auto const form = mWeightForms.find(operation.name); form != mWeightForms.end() && !mTuner.obeysSelector()) {
        auto const differs = [&](Option const& option) { return weightFormOf(operation, option) != form->second; };
        if (!std::ranges::all_of(options, differs)) {
            std::erase_if(options, differs);
        }
    }
    return mTuner.rate(operation, std::move(options));
}

Splitter::Rungs Splitter::climb(Operation const& operation, Rung optimum, Offerer const& offerAgain) {
    Rungs rungs{std::move(optimum)};
    Dim const elements = operation.elements();
    for (auto const& point : mLadder) {
        AtPoint const scope(point.get());
        if (std::ranges::count(rungs, optimumOf(elements), &Rung::elements) > 0) {
            continue;
        }
        std::vector<Option> options = offerAgain();
        auto const isLong = [](Option const& option) { return option.offer.microseconds > kLongestMicroseconds; };
        if (options.empty() || (std::ranges::all_of(options, isLong) && optimumOf(elements) > rungs[0].elements)) {
            continue;
        }
        std::ranges::for_each(options, [&](Option& option) { option.point = point; });
        try {
            rungs.push_back({optimumOf(elements), rate(operation, std::move(options))});
        } catch (Error const& error) {
            // The device may lack the memory for a size that no run will ever have.
            mTarget.environment().say(Severity::kInfo, "left out a tuning point: ", error.what());
        }
    }
    std::ranges::sort(rungs, {}, &Rung::elements);
    return rungs;
}

Option const& Splitter::bestOverall(Rungs const& rungs, size_t optimum) {
    auto const lossOf = [&](Option const& main) {
        double total = 0;
        for (Rung const& rung : rungs) {
            bool const isOptimum = &rung == &rungs[optimum];
            Option const* const own = isOptimum ? &main : bestKinOf(main, rung.options);
            double const best = microsecondsOf(*std::ranges::min_element(rung.options, {}, microsecondsOf));
            double const loss = own != nullptr ? microsecondsOf(*own) / std::max(best, 1e-3) : kUntimedLoss;
            total += loss * (isOptimum ? kOptimumWeight : 1);
        }
        return total;
    };
    return *std::ranges::min_element(rungs[optimum].options, {}, lossOf);
}

std::vector<Option> Splitter::partsFor(Rungs const& rungs, size_t optimum, Option const& main) const {
    std::deque<Option> parts{main};
    parts[0].mostElements = rungs[optimum].elements;
    for (bool const upwards : {false, true}) {
        int64_t tunedElements = rungs[optimum].elements;
        for (size_t index = optimum; upwards ? ++index < rungs.size() : index-- > 0;) {
            Rung const& rung = rungs[index];
            Option const& neighbour = upwards ? parts.back() : parts.front();
            Option const* const best = bestKinOf(main, rung.options);
            auto const isAsGood = [&](Option const& option) {
                return isSameVariant(option, neighbour) && microsecondsOf(option) <= kTolerance * microsecondsOf(*best);
            };
            bool const isFar = !mTarget.traits().isHost && std::max(rung.elements, tunedElements) / kWidestPart >=
                                                               std::min(rung.elements, tunedElements);
            if (best != nullptr && areKin(main, *best) && (isFar || std::ranges::none_of(rung.options, isAsGood))) {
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

Option Splitter::choose(Operation const& operation, std::vector<Option> options, Offerer const& offerAgain) {
    Factors const symbols = operation.usedSymbols();
    bool const splits =
        !mLadder.empty() && !symbols.empty() && operation.side == Side::kDevice && !operation.hasSubgraphs() &&
        !areAlternatives(options) &&
        std::ranges::all_of(symbols, [&](Atom const* symbol) { return mInputSymbols.contains(symbol); });
    options = rate(operation, std::move(options));
    Option chosen = *std::ranges::min_element(options, {}, microsecondsOf);
    if (splits && operation.node->symbols.empty()) {
        int64_t const elements = optimumOf(operation.elements());
        Rungs const rungs = climb(operation, {elements, std::move(options)}, offerAgain);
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
