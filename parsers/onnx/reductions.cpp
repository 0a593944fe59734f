#include "core/lowering/control.h"
#include "parsers/common/scope.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

using ops::Reduction;
using enum Reduction;

Ints reducedAxes(Call const& call) {
    Ints axes = attributeOrInput(call, "axes", 1).value_or(Ints());
    return axes.empty() && !call.flag("noop_with_empty_axes") ? axesBetween(0, call[0].rank()) : axes;
}

Ints spatialAxes(Call const& call) { return axesBetween(2, call[0].rank()); }

Value reduceTerm(Call const& call, Term const& term, Reduction kind = kSum) {
    return reduceAxes(call, call.emit(term), kind, reducedAxes(call), call.flag("keepdims", true));
}

template <Reduction kKind>
Value reduce(Call const& call) {
    return reduceTerm(call, call[0], kKind);
}

/// The specification leaves the mean of nothing open. It is NaN, but for the rows that a loop looks up in a table: so
/// PyTorch exports an EmbeddingBag, whose empty bags give 0.
Term mean(Call const& call) {
    Value const result = reduce<kMean>(call);
    Value const rows = call[0];
    bool const isBag = call.scope().isSubgraph() && rows.producer().is<ops::Gather>() && reducedAxes(call) == Ints{0};
    return isBag ? where(Term(scalarOf(call, rows.dim(0))) > 0, result, 0) : result;
}

Term wide(Call const& call) { return Term(call[0]).as(wideFloat(call[0].type())); }

Term logSumExp(Call const& call) {
    Value const largest = reduceAxes(call, call.emit(wide(call)), kMax, reducedAxes(call), true);
    Value const shift = call.emit(where(apply(Opcode::kIsInf, largest), 0, largest));
    Value const sum = reduceTerm(call, exponential(wide(call) - shift));
    return (logarithm(sum) + ops::reshape(call, shift, sum.shape())).as(call[0].type());
}

/// Each round joins every prefix with the one that ends twice as far before it as in the last round.
Term logCumSumExp(Call const& call) {
    auto const axis = static_cast<int64_t>(call[0].axis(call.integer("axis", 0)));
    Dim const length = call[0].dim(axis);
    Dim rounds = 0;
    for (int64_t span = 1; span < std::min<int64_t>(rangeOf(length).max, INT32_MAX); span *= 2) {
        rounds = rounds + isLess(span, length);
    }
    Value const sums = repeat(call, rounds, {call.emit(wide(call))}, [&](Iteration const& step) {
        Graph const& body = step.graph;
        Value const own = step.state[0];
        Value const sources = emit(body, positions(body, length) - apply(Opcode::kShiftLeft, 1, step.number));
        Term const earlier = where(alongAxis(body, sources, own, axis) < 0, -INFINITY,
                                   ops::gather(body, own, emit(body, max(sources, 0)), axis));
        Term const larger = max(own, earlier);
        Term const joined = larger + apply(Opcode::kSoftplus, -magnitude(own - earlier));
        return Values{emit(body, where(apply(Opcode::kIsInf, larger), larger, joined))};
    })[0];
    return Term(sums).as(call[0].type());
}

Term globalLpPool(Call const& call) {
    double const p = call.real("p", 2);
    Value const powers = call.emit(power(magnitude(wide(call)), p));
    return power(reduceAxes(call, powers, kSum, spatialAxes(call), true), 1 / p).as(call[0].type());
}

template <Reduction kKind>
Value position(Call const& call) {
    auto const axis = static_cast<int64_t>(call[0].axis(call.integer("axis", 0)));
    Value const found = call.add(ops::Reduce{kKind, {axis}, call.flag("select_last_index")}, {call[0]});
    call.require(isAtMost(found.count(), call[0].count()), "an empty axis has no smallest or largest element");
    return call.flag("keepdims", true) ? found : squeeze(call, found, {axis});
}

template <Reduction kKind>
Value running(Call const& call) {
    auto const axis = static_cast<int64_t>(call[0].axis(call.constantInteger(1)));
    return call.add(ops::Scan{kKind, axis, call.flag("exclusive"), call.flag("reverse")}, {call[0]});
}

constexpr char const* kAttributes = "axes keepdims noop_with_empty_axes";
constexpr char const* kLimits = "Axes known at build";

constexpr Rule kRules[] = {
    {"ArgMax", position<kArgMax>, "axis keepdims select_last_index"},
    {"ArgMin", position<kArgMin>, "axis keepdims select_last_index"},
    {"CumProd", running<kProduct>, "exclusive reverse", kLimits},
    {"CumSum", running<kSum>, "exclusive reverse", kLimits},
    {"GlobalAveragePool", [](Call const& c) { return reduceAxes(c, c[0], kMean, spatialAxes(c), true); }},
    {"GlobalLpPool", globalLpPool, "p"},
    {"GlobalMaxPool", [](Call const& c) { return reduceAxes(c, c[0], kMax, spatialAxes(c), true); }},
    {"LogCumSumExp", logCumSumExp, "axis"},
    {"ReduceL1", [](Call const& c) { return reduceTerm(c, magnitude(c[0])); }, kAttributes, kLimits},
    {"ReduceL2", [](Call const& c) { return squareRoot(reduceTerm(c, wide(c) * wide(c))).as(c[0].type()); },
     kAttributes, kLimits},
    {"ReduceLogSum", [](Call const& c) { return logarithm(reduceTerm(c, wide(c))).as(c[0].type()); }, kAttributes,
     kLimits},
    {"ReduceLogSumExp", logSumExp, kAttributes, kLimits},
    {"ReduceMax", reduce<kMax>, kAttributes, kLimits},
    {"ReduceMean", mean, kAttributes, kLimits},
    {"ReduceMin", reduce<kMin>, kAttributes, kLimits},
    {"ReduceProd", reduce<kProduct>, kAttributes, kLimits},
    {"ReduceSum", reduce<kSum>, kAttributes, kLimits},
    {"ReduceSumSquare", [](Call const& c) { return reduceTerm(c, c[0] * c[0]); }, kAttributes, kLimits},
};

} // namespace

Rules reductionRules() { return kRules; }

} // namespace kiln::parsers::onnx
