#include "core/builder/free_axes.h"

#include "core/graph/limits.h"
#include "core/schedule/ladder.h"

#include <algorithm>

namespace kiln::core {
namespace {

/// Lengths that are tried, in this order, where the first guess does not fit the graph.
constexpr int64_t kOtherGuesses[] = {224, 256, 128, 512, 64, 32, 16, 8, 4, 3, 2, 1, 640, 1024, 4096, 16000};
/// In elements of the largest tensor.
constexpr int64_t kLargestGuess = int64_t{1} << 24;

/// Whether a condition simplifies to false, once its symbols have these bounds.
bool provablyFails(Shape const& conditions, Narrowed const& narrowed) {
    DimPool scratch;
    DimMap supposed(scratch);
    return std::ranges::any_of(conditions, [&](Dim condition) {
        for (Atom const* symbol : symbolsOf(condition)) {
            supposed.declare(*symbol, {narrowed.contains(symbol) ? narrowed.at(symbol).range : symbol->range, 0});
        }
        return supposed(condition) == 0;
    });
}

/// Cuts off the ends of a symbol's range where one of the conditions provably fails.
void tighten(Atom const* symbol, Shape const& conditions, Narrowed& narrowed) {
    DimRange& range = narrowed.at(symbol).range;
    auto const failsWithin = [&](DimRange tried) {
        std::swap(range, tried);
        bool const fails = provablyFails(conditions, narrowed);
        std::swap(range, tried);
        return fails;
    };
    auto const firstWhere = [&](auto const& holds) {
        int64_t low = range.min;
        for (int64_t high = std::min(range.max, kMaxTensorBytes); low < high;) {
            int64_t const middle = low + (high - low) / 2;
            holds(middle) ? high = middle : low = middle + 1;
        }
        return low;
    };
    if (failsWithin(range)) {
        return;
    }
    if (failsWithin({kMaxTensorBytes, range.max})) {
        range.max = firstWhere([&](int64_t length) { return failsWithin({length, range.max}); }) - 1;
    }
    if (failsWithin({range.min, range.min})) {
        range.min = firstWhere([&](int64_t length) { return !failsWithin({range.min, length}); });
    }
}

/// One sample, a short text or a small picture.
int64_t usualLength(size_t axis, size_t rank) {
    constexpr int64_t kByRank[] = {0, 0, 128, 128, 256, 32};
    return rank == 1 ? 1024 : axis == 0 ? 1 : kByRank[std::min(rank, std::size(kByRank) - 1)];
}

/// A list says least about its length: it may have an entry for each sample of another input.
std::vector<ValueInfo const*> listsLast(Span<ValueInfo const*> inputs) {
    std::vector<ValueInfo const*> ordered(inputs.begin(), inputs.end());
    std::ranges::stable_partition(ordered, [](ValueInfo const* input) { return input->shape.size() > 1; });
    return ordered;
}

/// Finds optima at which the graph runs, and is of a moderate size.
class Guesser {
public:
    Guesser(Shape conditions, Shape counts, Narrowed& narrowed)
        : mConditions(std::move(conditions)), mCounts(std::move(counts)), mNarrowed(narrowed) {}

    void guess(Atom const* symbol, int64_t length) {
        mGuessed.push_back(symbol);
        set(symbol, length);
    }

    void improve() {
        // Where two lengths must be equal, the larger guess gives way.
        std::ranges::stable_sort(mGuessed, std::greater(),
                                 [&](Atom const* symbol) { return mNarrowed.at(symbol).optimum; });
        Score best = score();
        for (Atom const* symbol : mGuessed) {
            for (size_t next = 0; best != Score() && next < std::size(kOtherGuesses); ++next) {
                int64_t const before = mNarrowed.at(symbol).optimum;
                set(symbol, kOtherGuesses[next]);
                if (Score const tried = score(); tried < best) {
                    best = tried;
                } else {
                    set(symbol, before);
                }
            }
        }
    }

private:
    /// The conditions that fail, and how far the largest tensor is too large.
    using Score = std::pair<int64_t, int64_t>;

    void set(Atom const* symbol, int64_t length) {
        SymbolBounds& bounds = mNarrowed.at(symbol);
        bounds.optimum = std::clamp(length, bounds.range.min, bounds.range.max);
    }

    Score score() const {
        TuningPoint point;
        for (auto const& [symbol, bounds] : mNarrowed) {
            point[symbol] = bounds.optimum;
        }
        return {failuresAt(point, mConditions), std::max(largestAt(point, mCounts), kLargestGuess) - kLargestGuess};
    }

    Shape mConditions;
    Shape mCounts;
    Narrowed& mNarrowed;
    Factors mGuessed;
};

} // namespace

void completeBounds(GraphImpl const& graph, Narrowed& narrowed) {
    Factors unlimited;
    std::vector<std::pair<Atom const*, int64_t>> guesses;
    std::unordered_set<Atom const*> seen;
    for (ValueInfo const* input : listsLast(graph.inputs())) {
        for (size_t axis = 0; axis < input->shape.size(); ++axis) {
            Atom const* const symbol = asSymbol(input->shape[axis]);
            if (symbol == nullptr || !seen.insert(symbol).second) {
                continue;
            }
            SymbolBounds const bounds =
                narrowed.try_emplace(symbol, SymbolBounds{symbol->range, kNoHint}).first->second;
            if (bounds.range.max == INT64_MAX) {
                unlimited.push_back(symbol);
            }
            if (bounds.optimum == kNoHint) {
                guesses.emplace_back(symbol, usualLength(axis, input->shape.size()));
            }
        }
    }
    if (unlimited.empty() && guesses.empty()) {
        return;
    }
    Shape const conditions = conditionsOnInputs(graph);
    for (Atom const* symbol : unlimited) {
        Shape own;
        std::ranges::copy_if(conditions, std::back_inserter(own),
                             [&](Dim condition) { return std::ranges::count(symbolsOf(condition), symbol) > 0; });
        tighten(symbol, own, narrowed);
    }
    Guesser guesser(conditions, countsOf(graph), narrowed);
    for (auto const& [symbol, length] : guesses) {
        guesser.guess(symbol, length);
    }
    guesser.improve();
}

} // namespace kiln::core
