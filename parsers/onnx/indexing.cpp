// Operators that choose elements by position or by value.
#include "core/lowering/indexing.h"
#include "core/lowering/checks.h"
#include "core/lowering/control.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

int64_t axisOf(Call const& call, int64_t otherwise = 0) {
    return static_cast<int64_t>(call[0].axis(call.integer("axis", otherwise)));
}

/// With no axis given, the input is flattened, and its one axis is meant.
std::pair<Value, int64_t> flatOrAxis(Call const& call) {
    return call.has("axis") ? std::pair(call[0], axisOf(call)) : std::pair(flatten(call, call[0]), int64_t{0});
}

template <typename Schema>
Value scatter(Call const& call, Schema schema) {
    using enum ops::Combine;
    schema.checked = true;
    schema.combine = call.choice<ops::Combine>(
        "reduction",
        {{"none", kReplace}, {"add", kAdd}, {"mul", kMultiply}, {"min", kMin}, {"max", kMax}, {"mean", kAdd}});
    if (call.string("reduction", "none") != "mean") {
        return call.add(schema, call.inputs());
    }
    Type const type = call[0].type();
    Type const working = isFloat(type) ? wideFloat(type) : Type::kInt64;
    Term const sums =
        call.add(schema, {call.emit(Term(call[0]).as(working)), call[1], call.emit(Term(call[2]).as(working))});
    Value const counts = call.add(
        schema, {filled(call, call[0].shape(), 1, working), call[1], filled(call, call[2].shape(), 1, working)});
    Term const roundedDown = isFloat(type) ? sums : sums - apply(Opcode::kModulo, sums, counts);
    return call.emit((roundedDown / counts).as(type));
}

Value scatterElements(Call const& call) { return scatter(call, ops::ScatterElements{axisOf(call)}); }

Value truePositions(Graph const& graph, Value flags) { return flatten(graph, graph.add(ops::NonZero{}, {flags})); }

Value compress(Call const& call) {
    auto const [input, axis] = flatOrAxis(call);
    requireRank(call[1], 1, "the condition");
    return ops::gather(call, input, truePositions(call, sliceBetween(call, call[1], 0, 0, input.dim(axis))), axis);
}

Value oneHot(Call const& call) {
    return lowering::oneHot(call, call[0], call.dim(1), call[2], call.integer("axis", -1));
}

Value reverseSequence(Call const& call) {
    int64_t const axis = call.integer("time_axis", 0);
    return reverseSequences(call, call[0], checkLengths(call, call[1], call[0].dim(axis)),
                            call.integer("batch_axis", 1), axis);
}

Value tensorScatter(Call const& call) {
    Value const cache = call[0];
    Value const update = call[1];
    int64_t const axis = axisOf(call, -2);
    Term targets = plus(positions(call, update.dim(axis), cache.rank() - axis),
                        call.hasInput(2) ? alongAxis(call, checkNotNegative(call, call[2]), cache, 0) : Value());
    if (call.position("mode", {"linear", "circular"}) == 1) {
        targets = apply(Opcode::kModulo, targets, scalarOf(call, cache.dim(axis)));
    }
    return call.add(ops::ScatterElements{.axis = axis, .checked = true},
                    {cache, ops::expand(call, call.emit(targets), update.shape()), update});
}

Values topK(Call const& call) {
    Dim const k = call.hasInput(1) ? call.dim(1) : call.integer("k");
    return call.addNode(ops::TopK{axisOf(call, -1), k, call.flag("largest", true)}, {call[0]}).outputs();
}

Term trilu(Call const& call) {
    Value const input = call[0];
    Term const diagonal = positions(call, input.dim(-1)) - positions(call, input.dim(-2), 2);
    Value const k = scalarInput(call, 1, 0, Type::kInt64);
    return where(call.flag("upper", true) ? diagonal >= k : diagonal <= k, input, 0);
}

Value risingOrder(Graph const& graph, Value keys) {
    return graph.addNode(ops::TopK{0, keys.dim(0), false}, {keys}).output(1);
}

/// The list that has values[i] at positions[i].
Value placed(Graph const& graph, Value values, Value targets) {
    return graph.add(ops::ScatterElements{}, {values, targets, values});
}

/// Stable sorts by each column, from the last to the first.
Value lexicographicOrder(Graph const& graph, Value rows) {
    return repeat(graph, rows.dim(1), {positions(graph, rows.dim(0))}, [&](Iteration const& step) {
        Value const column = emit(step.graph, scalarOf(step.graph, rows.dim(1) - 1) - step.number);
        Value const keys = ops::gather(step.graph, step.element(rows, column, 1), step.state[0], 0);
        return Values{ops::gather(step.graph, step.state[0], risingOrder(step.graph, keys), 0)};
    })[0];
}

Values unique(Call const& call) {
    auto const [input, axis] = flatOrAxis(call);
    Value const rows = mergeAxes(call, moveAxis(call, input, axis, 0), 1);
    Value const order = lexicographicOrder(call, rows);
    Value const counting = positions(call, rows.dim(0));
    Value const sorted = ops::gather(call, rows, order, 0);
    Value const previous = ops::gather(call, sorted, call.emit(counting - 1), 0);
    Value const differs =
        reduceAxes(call, call.emit((~equal(sorted, previous)).as(Type::kInt64)), ops::Reduction::kMax, {1}, false);
    Value const startsGroup = call.emit(where(equal(counting, 0), 1, differs));

    Value firsts = ops::gather(call, order, truePositions(call, startsGroup), 0);
    Value groups = placed(call, call.emit(call.add(ops::Scan{}, {startsGroup}) - 1), order);
    if (!call.flag("sorted", true)) {
        Value const byAppearance = risingOrder(call, firsts);
        groups = ops::gather(call, placed(call, positions(call, firsts.dim(0)), byAppearance), groups, 0);
        firsts = ops::gather(call, firsts, byAppearance, 0);
    }
    Value const counts =
        call.add(ops::ScatterElements{0, ops::Combine::kAdd}, {filled(call, firsts.shape(), 0, Type::kInt64), groups,
                                                               filled(call, groups.shape(), 1, Type::kInt64)});
    return {ops::gather(call, input, firsts, axis), firsts, groups, counts};
}

constexpr Rule kRules[] = {
    {"Compress", compress, "axis"},
    {"Gather", [](Call const& c) { return ops::checkedGather(c, c[0], c[1], axisOf(c)); }, "axis"},
    {"GatherElements", [](Call const& c) { return c.add(ops::GatherElements{axisOf(c), true}, c.inputs()); }, "axis"},
    {"GatherND", [](Call const& c) { return c.add(ops::GatherNd{c.integer("batch_dims", 0), true}, c.inputs()); },
     "batch_dims"},
    {"NonZero", [](Call const& c) { return c.add(ops::NonZero{}, {c[0]}); }},
    {"OneHot", oneHot, "axis"},
    {"ReverseSequence", reverseSequence, "batch_axis time_axis"},
    {"Scatter", scatterElements, "axis"},
    {"ScatterElements", scatterElements, "axis reduction"},
    {"ScatterND", [](Call const& c) { return scatter(c, ops::ScatterNd{}); }, "reduction"},
    {"TensorScatter", tensorScatter, "axis mode"},
    {"TopK", topK, "axis k largest sorted"},
    {"Trilu", trilu, "upper"},
    {"Unique", unique, "axis sorted"},
};

} // namespace

Rules indexingRules() { return kRules; }

} // namespace kiln::parsers::onnx
