#include "core/schedule/ladder.h"

#include <algorithm>

namespace kiln::core {
namespace {

constexpr size_t kMostPointsEachWay = 8;
constexpr size_t kMostMoves = 64;
/// In elements of the largest tensor. Below the first, launches take all the time; above the second, a GPU is full.
constexpr int64_t kSmallTensor = int64_t{1} << 14;
constexpr int64_t kLargeTensor = int64_t{1} << 26;
constexpr int64_t kLargeTensorOnHost = int64_t{1} << 23;
/// Lengths without a limit are taken to grow this many times at first. Batches grow further than texts and pictures.
constexpr double kUsualGrowth = 4;
constexpr double kUsualBatchGrowth = 64;

/// Collects those that vary with the input shapes and with nothing else.
class DistinctDims {
public:
    explicit DistinctDims(GraphImpl const& graph) {
        std::ranges::copy(inputSymbolsOf(graph), std::inserter(mSymbols, mSymbols.end()));
    }

    void add(Dim dim) {
        auto const isOfInputs = [this](Atom const* symbol) { return mSymbols.contains(symbol); };
        if (!dim.isConstant() && mSeen.insert(dim.value).second && std::ranges::all_of(symbolsOf(dim), isOfInputs)) {
            dims.push_back(dim);
        }
    }

    Shape dims;

private:
    std::unordered_set<Atom const*> mSymbols;
    std::unordered_set<int64_t> mSeen;
};

/// Doubles or halves one length at a time.
class Walker {
public:
    Walker(GraphImpl const& graph, int64_t largeTensor)
        : mSymbols(inputSymbolsOf(graph)), mConditions(conditionsOnInputs(graph)), mCounts(countsOf(graph)),
          mLargeTensor(largeTensor) {
        for (ValueInfo const* input : graph.inputs()) {
            if (input->shape.size() > 1) {
                mBatches.insert(asSymbol(input->shape[0]));
            }
        }
    }

    std::vector<TuningPoint> walk(bool upwards) const {
        TuningPoint point;
        for (Atom const* symbol : mSymbols) {
            point[symbol] = symbol->optimum;
        }
        std::vector<TuningPoint> path;
        while (path.size() < kMostMoves && (upwards || largestAt(point, mCounts) > kSmallTensor) &&
               move(point, upwards)) {
            path.push_back(point);
        }
        return path;
    }

private:
    /// The values of a shape input that has no range could mean anything, so they stay.
    static int64_t moved(Atom const* symbol, int64_t length, bool upwards) {
        if (symbol->range.min < 0) {
            return length;
        }
        return upwards
                   ? std::min(std::max<int64_t>(applyToConstants(DimOp::kMultiply, length, 2), 1), symbol->range.max)
                   : std::min(length, std::max({length / 2, symbol->range.min, int64_t{1}}));
    }

    /// The length with the most of its way ahead moves first. Downwards that is always a batch, because one sample
    /// of the usual length is a far more common call than many short ones.
    double wayAhead(Atom const* symbol, int64_t length, bool upwards) const {
        auto const positive = [](int64_t number) { return static_cast<double>(std::max<int64_t>(number, 1)); };
        if (!upwards) {
            return mBatches.contains(symbol) ? HUGE_VAL : positive(length) / positive(symbol->range.min);
        }
        double const usualEnd =
            positive(symbol->optimum) * (mBatches.contains(symbol) ? kUsualBatchGrowth : kUsualGrowth);
        return (symbol->range.max == INT64_MAX ? usualEnd : positive(symbol->range.max)) / positive(length);
    }

    bool move(TuningPoint& point, bool upwards) const {
        Factors order = mSymbols;
        std::ranges::stable_sort(order, std::greater(),
                                 [&](Atom const* symbol) { return wayAhead(symbol, point.at(symbol), upwards); });
        auto const tryMoving = [&](Factors const& symbols) {
            TuningPoint next = point;
            for (Atom const* symbol : symbols) {
                next[symbol] = moved(symbol, point.at(symbol), upwards);
            }
            bool const works = next != point && failuresAt(next, mConditions) == 0 &&
                               (!upwards || largestAt(next, mCounts) <= mLargeTensor);
            return works && (point = std::move(next), true);
        };
        // Lengths that must stay equal can only move together.
        order.resize(std::min(order.size(), kMostPointsEachWay));
        return std::ranges::any_of(order, [&](Atom const* symbol) { return tryMoving({symbol}); }) ||
               tryMoving(mSymbols);
    }

    Factors mSymbols;
    Shape mConditions;
    Shape mCounts;
    std::unordered_set<Atom const*> mBatches;
    int64_t mLargeTensor;
};

} // namespace

Factors inputSymbolsOf(GraphImpl const& graph) {
    Factors symbols;
    std::unordered_set<Atom const*> seen{nullptr};
    for (ValueInfo const* input : graph.inputs()) {
        for (Span<Dim> const dims : {input->shape, input->elements}) {
            for (Dim const dim : dims) {
                if (seen.insert(asSymbol(dim)).second) {
                    symbols.push_back(asSymbol(dim));
                }
            }
        }
    }
    return symbols;
}

Shape conditionsOnInputs(GraphImpl const& graph) {
    DistinctDims conditions(graph);
    for (Requirement const& requirement : graph.requirements()) {
        conditions.add(requirement.condition);
    }
    for (ValueInfo const* value : graph.computedValues()) {
        for (Dim const length : value->shape) {
            if (rangeOf(length).min < 0) {
                conditions.add(isAtMost(0, length));
            }
        }
    }
    return conditions.dims;
}

Shape countsOf(GraphImpl const& graph) {
    DistinctDims counts(graph);
    for (ValueInfo const* value : graph.computedValues()) {
        counts.add(volume(value->shape));
    }
    return counts.dims;
}

int64_t largestAt(TuningPoint const& point, Shape const& counts) {
    AtPoint const scope(&point);
    return counts.empty() ? 0 : optimumOf(std::ranges::max(counts, {}, optimumOf));
}

int64_t failuresAt(TuningPoint const& point, Shape const& conditions) {
    AtPoint const scope(&point);
    return std::ranges::count(conditions, 0, optimumOf);
}

std::vector<std::shared_ptr<TuningPoint const>> ladderOf(GraphImpl const& graph, bool isHost) {
    std::vector<std::shared_ptr<TuningPoint const>> points;
    if (inputSymbolsOf(graph).empty()) {
        return points;
    }
    Walker const walker(graph, isHost ? kLargeTensorOnHost : kLargeTensor);
    for (bool const upwards : {false, true}) {
        std::vector<TuningPoint> path = walker.walk(upwards);
        size_t const stride =
            std::max<size_t>(isHost ? 2 : 1, (path.size() + kMostPointsEachWay - 1) / kMostPointsEachWay);
        for (size_t moves = 1; moves <= path.size(); ++moves) {
            if (moves % stride == 0 || moves == path.size()) {
                points.push_back(std::make_shared<TuningPoint const>(std::move(path[moves - 1])));
            }
        }
    }
    return points;
}

} // namespace kiln::core
