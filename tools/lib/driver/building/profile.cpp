#include "tools/lib/driver/building/profile.h"

#include <algorithm>

namespace kiln::driver {
namespace {

/// InputRange's word for an optimum that the builder is to guess.
constexpr int64_t kNoHint = -1;

struct AxisRange {
    int64_t min = kOpen;
    int64_t opt = kOpen;
    int64_t max = kNoLimit;
};

AxisRange axisOf(ShapeRange const& range, size_t axis) { return {range.min[axis], range.opt[axis], range.max[axis]}; }

/// What an input's range is about.
Shape numbersOf(Value input) { return isShapeInput(input) ? input.elements() : input.shape(); }

ShapeRange const* rangeIn(StatedProfile const& profile, Value input) {
    ShapeRanges const& ranges = isShapeInput(input) ? profile.values : profile.shapes;
    auto const found = ranges.find(input.name());
    return found != ranges.end() ? &found->second : nullptr;
}

class ProfileMaker {
public:
    ProfileMaker(Workbench const& bench, VGraph const& graph) : mBench(bench), mGraph(graph) {}

    void state(StatedProfile const& stated) {
        eachFreeAxis(stated, [&](Dim dim, AxisRange const& given) {
            AxisRange& range = mRanges.try_emplace(dim.value, given).first->second;
            AxisRange const before = range;
            range = {std::max(range.min, given.min), range.opt != kOpen ? range.opt : given.opt,
                     std::min(range.max, given.max)};
            if (range.min > range.max) {
                fail("the axes named '", dim, "' are given ranges that have no length in common");
            }
            range.opt = range.opt != kOpen ? std::clamp(range.opt, range.min, range.max) : kOpen;
            if (before.min != given.min || before.max != given.max) {
                mBench.log(Severity::kWarning, text("the axes named '", dim,
                                                    "' are given different ranges, so the "
                                                    "engine only takes ",
                                                    rangeText(Ints{range.min}, Ints{range.max})));
            }
        });
    }

    void fillIn(StatedProfile const& seen) {
        eachFreeAxis(seen, [&](Dim dim, AxisRange const& given) {
            AxisRange& range = mRanges.try_emplace(dim.value, given).first->second;
            if (range.opt == kOpen && given.opt != kOpen) {
                range.opt = std::clamp(given.opt, range.min, range.max);
            }
        });
    }

    ShapeRanges finish(StatedProfile const& stated) const {
        ShapeRanges profile;
        for (Value const input : mGraph.inputs()) {
            ShapeRange const* const own = rangeIn(stated, input);
            Shape const dims = numbersOf(input);
            auto const hasRange = [&](Dim dim) { return !dim.isConstant() && mRanges.contains(dim.value); };
            if (own != nullptr && own->min.size() != dims.size()) {
                profile[input.name()] = *own; // For the builder to refuse.
            } else if (own != nullptr || std::ranges::any_of(dims, hasRange)) {
                for (size_t axis = 0; axis < dims.size(); ++axis) {
                    append(dims[axis],
                           hasRange(dims[axis]) ? mRanges.at(dims[axis].value)
                           : own != nullptr     ? axisOf(*own, axis)
                                                : AxisRange(),
                           isShapeInput(input), profile[input.name()]);
                }
            }
        }
        return profile;
    }

private:
    template <typename Visit>
    void eachFreeAxis(StatedProfile const& profile, Visit const& visit) const {
        for (Value const input : mGraph.inputs()) {
            ShapeRange const* const range = rangeIn(profile, input);
            Shape const dims = numbersOf(input);
            for (size_t axis = 0; range != nullptr && range->min.size() == dims.size() && axis < dims.size(); ++axis) {
                if (!dims[axis].isConstant()) {
                    visit(dims[axis], axisOf(*range, axis));
                }
            }
        }
    }

    static void append(Dim dim, AxisRange const& axis, bool isValue, ShapeRange& range) {
        int64_t const min = range.min.emplace_back(axis.min != kOpen ? axis.min : rangeOf(dim).min);
        int64_t const max = range.max.emplace_back(axis.max == kNoLimit && dim.isConstant() ? dim.value : axis.max);
        // Among values, -1 is one like any other.
        int64_t const guess = dim.isConstant() || isValue ? std::max(min, std::min(optimumOf(dim), max)) : kNoHint;
        range.opt.push_back(axis.opt != kOpen ? axis.opt : guess);
    }

    Workbench const& mBench;
    VGraph const& mGraph;
    /// By the number of the symbol.
    std::map<int64_t, AxisRange> mRanges;
};

} // namespace

StatedProfile profileOf(Arrays const& arrays, bool isHint) {
    auto const rangeFor = [&](Ints const& numbers) {
        return isHint ? ShapeRange{Ints(numbers.size(), kOpen), numbers, Ints(numbers.size(), kNoLimit)}
                      : ShapeRange{numbers, numbers, numbers};
    };
    StatedProfile profile;
    for (auto const& [name, array] : arrays) {
        profile.shapes[name] = rangeFor(array.shape);
        if (!isFloat(array.type) && array.count() <= kMaxSymbolicElements) {
            profile.values[name] = rangeFor(array.integers());
        }
    }
    return profile;
}

ShapeRanges makeProfile(Workbench const& bench, VGraph const& graph, StatedProfile const& stated,
                        StatedProfiles const& seen) {
    for (Value const input : graph.inputs()) {
        if (!isShapeInput(input) && stated.values.contains(input.name())) {
            bench.log(Severity::kWarning,
                      text("the values of input '", input.name(), "' decide no shape, so their range has no effect"));
        }
    }
    ProfileMaker maker(bench, graph);
    maker.state(stated);
    for (StatedProfile const& profile : seen) {
        maker.fillIn(profile);
    }
    return maker.finish(stated);
}

} // namespace kiln::driver
