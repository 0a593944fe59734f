#include "tools/lib/driver/building/own_symbols.h"

#include <algorithm>

namespace kiln::driver {
namespace {

/// Its minimum, optimum and maximum in each profile. Empty unless all of them state it.
Ints rangesOf(StatedProfiles const& profiles, std::string const& input, size_t axis) {
    Ints numbers;
    for (StatedProfile const& profile : profiles) {
        auto const stated = profile.shapes.find(input);
        if (stated == profile.shapes.end() || axis >= stated->second.opt.size()) {
            return {};
        }
        numbers.insert(numbers.end(), {stated->second.min[axis], stated->second.opt[axis], stated->second.max[axis]});
    }
    return numbers;
}

} // namespace

OwnSymbols ownSymbolsFor(VGraph const& parsed, StatedProfiles const& profiles) {
    using Axes = std::vector<OwnSymbols::key_type>;
    // By whether the parser found a constant, and then by the length that it found.
    std::map<std::pair<bool, int64_t>, std::map<Ints, Axes>> groups;
    for (Value const input : parsed.inputs()) {
        Shape const shape = input.shape();
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            Ints const ranges = rangesOf(profiles, input.name(), axis);
            if (!ranges.empty()) {
                groups[{shape[axis].isConstant(), shape[axis].value}][ranges].emplace_back(input.name(), axis);
            }
        }
    }
    OwnSymbols symbols;
    for (auto const& [length, byRanges] : groups) {
        for (auto const& [ranges, axes] : byRanges) {
            bool const varies = std::ranges::count(ranges, ranges[0]) != std::ssize(ranges);
            for (auto const& axis : byRanges.size() > 1 && varies ? axes : Axes()) {
                symbols[axis] = text(axes[0].first, "[", axes[0].second, "]");
            }
        }
    }
    return symbols;
}

} // namespace kiln::driver
