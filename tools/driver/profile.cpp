#include "tools/driver/profile.h"

#include <algorithm>

namespace kiln::driver {
namespace {

ShapeRange parseRange(std::string const& stated, int64_t least) {
    Strings parts = split(stated, ":");
    if (parts.size() <= 1) {
        parts.assign(3, stated);
    }
    if (parts.size() != 3) {
        fail("a range has three parts, MIN:OPT:MAX, not ", parts.size());
    }
    ShapeRange range{parseLengths(parts[0]), parseLengths(parts[1]), parseLengths(parts[2])};
    if (range.min.size() != range.opt.size() || range.max.size() != range.opt.size()) {
        fail("MIN, OPT and MAX must have the same number of axes");
    }
    for (size_t axis = 0; axis < range.opt.size(); ++axis) {
        if (range.min[axis] < least) {
            fail("axis ", axis, " has a negative length; for a free one give MIN:OPT:MAX");
        }
        if (range.min[axis] > range.opt[axis] || range.opt[axis] > range.max[axis]) {
            fail("axis ", axis, " does not keep MIN <= OPT <= MAX");
        }
    }
    return range;
}

ShapeRanges parseRanges(Strings const& entries, int64_t least) {
    ShapeRanges ranges;
    for (std::string const& entry : entries) {
        about(text("'", entry, "'"), [&] {
            size_t const equals = entry.rfind('=');
            if (equals == std::string::npos || equals == 0) {
                fail("expected NAME=1x3x224x224 or NAME=MIN:OPT:MAX");
            }
            if (!ranges.emplace(entry.substr(0, equals), parseRange(entry.substr(equals + 1), least)).second) {
                fail("that input is given twice");
            }
        });
    }
    return ranges;
}

/// The range of each free length that has one, by the number of its symbol.
using SymbolRanges = std::map<int64_t, ShapeRange>;

SymbolRanges statedSymbols(VGraph const& graph, ShapeRanges const& shapes) {
    SymbolRanges symbols;
    for (Value const input : graph.inputs()) {
        auto const stated = shapes.find(input.name());
        for (int64_t axis = 0; stated != shapes.end() && axis < input.rank(); ++axis) {
            auto const& [min, opt, max] = stated->second;
            if (!input.dim(axis).isConstant()) {
                symbols[input.dim(axis).value] = {{min.at(axis)}, {opt.at(axis)}, {max.at(axis)}};
            }
        }
    }
    return symbols;
}

ShapeRange deduceRange(Workbench const& bench, Value input, SymbolRanges const& symbols, bool assumesOnes) {
    ShapeRange range;
    bool isKnown = true;
    for (Dim const dim : input.shape()) {
        bool const isStated = !dim.isConstant() && symbols.contains(dim.value);
        Ints const fixed = {dim.isConstant() ? dim.value : 1};
        ShapeRange const axis = isStated ? symbols.at(dim.value) : ShapeRange{fixed, fixed, fixed};
        range.min.push_back(axis.min[0]);
        range.opt.push_back(axis.opt[0]);
        range.max.push_back(axis.max[0]);
        isKnown = isKnown && (isStated || dim.isConstant());
    }
    if (!isKnown) {
        std::string const problem = text("input '", input.name(), "' has the shape ", input.shape());
        std::string const advice = text("give --shape ", input.name(), "=SHAPE or ", input.name(), "=MIN:OPT:MAX");
        if (!assumesOnes) {
            fail(problem, "; ", advice);
        }
        bench.log(Severity::kWarning, text(problem, "; taking ", range.opt, ". For another, ", advice));
    }
    return range;
}

} // namespace

Ints parseLengths(std::string const& joined) {
    Ints numbers;
    for (std::string const& number : split(joined, "xX")) {
        numbers.push_back(parseNumber<int64_t>(number));
    }
    return numbers;
}

ShapeRanges parseShapes(Strings const& entries) { return parseRanges(entries, 0); }
ShapeRanges parseValues(Strings const& entries) { return parseRanges(entries, INT64_MIN); }

Ints fixedLengths(ShapeRange const& range) {
    Ints lengths;
    for (size_t axis = 0; axis < range.min.size(); ++axis) {
        lengths.push_back(range.min[axis] == range.max[axis] ? range.min[axis] : -1);
    }
    return lengths;
}

ShapeRanges makeProfile(Workbench const& bench, VGraph const& graph, StatedRanges const& stated) {
    SymbolRanges const symbols = statedSymbols(graph, stated.shapes);
    ShapeRanges profile;
    for (Value const input : graph.inputs()) {
        std::string const name = input.name();
        if (isShapeInput(input)) {
            if (!stated.values.contains(name)) {
                fail("the values of input '", name, "' decide shapes; give --values ", name, "=VALUES or ", name,
                     "=MIN:OPT:MAX");
            }
            profile[name] = stated.values.at(name);
        } else if (stated.shapes.contains(name)) {
            profile[name] = stated.shapes.at(name);
        } else if (!isStatic(input.shape())) {
            profile[name] = deduceRange(bench, input, symbols, stated.assumesOnes);
        }
    }
    return profile;
}

} // namespace kiln::driver
