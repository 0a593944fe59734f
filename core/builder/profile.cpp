#include "core/builder/profile.h"

#include "core/builder/free_axes.h"
#include "core/schedule/ladder.h"

#include <algorithm>

namespace kiln::core {
namespace {

std::string toText(InputRange const& range) {
    bool const isFixed = std::ranges::equal(range.min, range.max) && std::ranges::equal(range.min, range.opt);
    return isFixed ? text(range.min) : text(range.min, " to ", range.max, " with the optimum ", range.opt);
}

void narrow(ValueInfo const& input, InputRange const& given, Narrowed& narrowed) {
    Span<Dim> const dims = input.hasElements ? input.elements : input.shape;
    auto const refuse = [&](std::string const& why) {
        fail("input '", input.name, "' has the ", input.hasElements ? "values " : "shape ", dims, ", but was given ",
             toText(given), why);
    };
    if (given.min.size() != dims.size() || given.opt.size() != dims.size() || given.max.size() != dims.size()) {
        refuse("");
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) {
        SymbolBounds wanted{{given.min[axis], given.max[axis]}, given.opt[axis]};
        bool const hasHint = input.hasElements || wanted.optimum != kNoHint;
        if (hasHint && (wanted.range.min > wanted.optimum || wanted.optimum > wanted.range.max)) {
            refuse(": the optimum must lie between the minimum and the maximum");
        }
        // Calibration applies a profile again, when an axis without a limit has already got the model's own.
        if (DimRange const own = rangeOf(dims[axis]);
            wanted.range.max == INT64_MAX && wanted.range.min <= own.max && wanted.range.min >= 0) {
            wanted.range = {std::max(wanted.range.min, own.min), own.max};
            wanted.optimum = hasHint ? std::clamp(wanted.optimum, wanted.range.min, own.max) : kNoHint;
        }
        if (wanted.range.min < rangeOf(dims[axis]).min || wanted.range.max > rangeOf(dims[axis]).max) {
            refuse(text(": axis ", axis, " does not fit"));
        }
        if (Atom const* const symbol = asSymbol(dims[axis])) {
            auto& [range, optimum] = narrowed.try_emplace(symbol, wanted).first->second;
            optimum = optimum == kNoHint && !input.hasElements ? wanted.optimum : optimum;
            range = {std::max(range.min, wanted.range.min), std::min(range.max, wanted.range.max)};
            if (range.min > range.max) {
                refuse(text(": '", symbol->name, "' is shared with another axis, whose range has no length in common"));
            }
        }
    }
}

Narrowed boundsGivenBy(Profile const& profile, GraphImpl const& graph) {
    std::vector<std::string> names;
    std::unordered_map<std::string, ValueInfo const*> inputs;
    for (ValueInfo const* input : graph.inputs()) {
        inputs[names.emplace_back(input->name)] = input;
    }
    Narrowed narrowed;
    for (InputRange const& range : profile.ranges) {
        if (!inputs.contains(range.input)) {
            fail("a shape is given for '", range.input, "', but the inputs are ", names);
        }
        narrow(*inputs.at(range.input), range, narrowed);
    }
    return narrowed;
}

} // namespace

bool leavesAxesFree(Profile const& profile, GraphImpl const& graph) {
    Narrowed const narrowed = boundsGivenBy(profile, graph);
    return std::ranges::any_of(inputSymbolsOf(graph), [&](Atom const* symbol) {
        return (narrowed.contains(symbol) ? narrowed.at(symbol).range : symbol->range).max == INT64_MAX;
    });
}

std::unique_ptr<GraphImpl> specialize(GraphImpl const& graph, Profile const& profile) {
    if (graph.outputs().empty()) {
        fail("the network has no output");
    }
    Narrowed narrowed = boundsGivenBy(profile, graph);
    completeBounds(graph, narrowed);
    return copyGraph(graph, narrowed);
}

} // namespace kiln::core
