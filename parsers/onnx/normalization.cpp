// Norms, softmax, and the losses over it.
#include "core/lowering/checks.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>

namespace kiln::parsers::onnx {

namespace {

using ops::Reduction;

constexpr double kDefaultEpsilon = 1e-5;

Value widenedInput(Call const& call) { return call.emit(Term(call[0]).as(wideFloat(call[0].type()))); }

Values batchNormalization(Call const& call) {
    int64_t const axis = call[0].rank() > 1 ? 1 : 0;
    BatchStatistics statistics{call[1], call[2], call[3], call[4], call.real("epsilon", kDefaultEpsilon)};
    if (!call.flag("training_mode")) {
        return {batchNormalize(call, call[0], statistics, axis)};
    }
    Value const x = widenedInput(call);
    Ints axes = axesBetween(0, x.rank());
    std::erase(axes, axis);
    Value const mean = reduceAxes(call, x, Reduction::kMean, axes, true);
    statistics.mean = {};
    statistics.variance = reduceAxes(call, call.emit((x - mean) * (x - mean)), Reduction::kMean, axes, false);
    auto const running = [&](Value old, Value current) {
        double const momentum = call.real("momentum", 0.9);
        return call.emit((Term(old).as(x.type()) * momentum + current * (1 - momentum)).as(old.type()));
    };
    return {call.emit(Term(batchNormalize(call, call.emit(x - mean), statistics, axis)).as(call[0].type())),
            running(call[3], flatten(call, mean)), running(call[4], statistics.variance)};
}

Value instanceNormalization(Call const& call) {
    return scaleAndShift(call, normalize(call, call[0], 2, call.real("epsilon", kDefaultEpsilon)), call[1], call[2]);
}

Value inGroups(Call const& call, Value input, int64_t groups) {
    return ops::reshape(call, input,
                        joined({input.dim(0), groups, floorDiv(input.dim(1), groups)}, part(input.shape(), 2)));
}

Value groupNormalization(Call const& call) {
    Value const input = call[0];
    int64_t const groups = call.positive("num_groups");
    Value const normal = normalizeGroups(call, input, groups, call.real("epsilon", kDefaultEpsilon));
    // Before opset 21 there is one gain for each group.
    Value const gained = call.opset() < 21 ? inGroups(call, normal, groups) : normal;
    return ops::reshape(call, scaleAndShift(call, gained, call[1], call[2]), input.shape());
}

Values layerNormalization(Call const& call) {
    auto const axis = static_cast<int64_t>(call[0].axis(call.integer("axis", -1)));
    double const epsilon = call.real("epsilon", kDefaultEpsilon);
    Values outputs{layerNormalize(call, call[0], axis, epsilon, true, call[1], call.optional(2))};
    if (call.wants(1) || call.wants(2)) {
        Value const x = widenedInput(call);
        Ints const axes = axesBetween(axis, x.rank());
        Value const mean = ops::reduce(call, x, Reduction::kMean, axes);
        Value const variance = ops::reduce(call, call.emit((x - mean) * (x - mean)), Reduction::kMean, axes);
        Type const stash = typeAttribute(call, "stash_type", Type::kFloat32);
        outputs.push_back(call.emit(Term(mean).as(stash)));
        outputs.push_back(call.emit((1 / squareRoot(variance + epsilon)).as(stash)));
    }
    return outputs;
}

Value rmsNormalization(Call const& call) {
    return layerNormalize(call, call[0], call.integer("axis", -1), call.real("epsilon", kDefaultEpsilon), false,
                          call[1], {});
}

Term lpNormalization(Call const& call) {
    Value const x = widenedInput(call);
    int64_t const p = call.integer("p", 2);
    if (p != 1 && p != 2) {
        unsupported("attribute 'p' is ", p, " instead of 1 or 2");
    }
    Value const sum =
        reduceAxes(call, call.emit(p == 1 ? magnitude(x) : x * x), Reduction::kSum, {call.integer("axis", -1)}, true);
    return where(equal(sum, 0), 0, x / (p == 1 ? sum : squareRoot(sum))).as(call[0].type());
}

Term meanVarianceNormalization(Call const& call) {
    Value const x = widenedInput(call);
    Ints const axes = call.has("axes") ? call.integers("axes", axesBetween(0, x.rank())) : Ints{0, 2, 3};
    Value const centered = call.emit(x - reduceAxes(call, x, Reduction::kMean, axes, true));
    Value const variance = reduceAxes(call, call.emit(centered * centered), Reduction::kMean, axes, true);
    return (centered / (squareRoot(variance) + call.real("epsilon", 1e-9))).as(call[0].type());
}

Value localResponseNormalization(Call const& call) {
    return normalizeAcrossChannels(call, call[0], call.positive("size"), call.real("alpha", 1e-4),
                                   call.real("beta", 0.75), call.real("bias", 1));
}

/// Before opset 13 the axis stands for itself and all later ones.
template <Value (*kAlongAxis)(Graph const&, Value, int64_t)>
Value overRows(Call const& call) {
    Value const input = call[0];
    auto const axis = static_cast<int64_t>(input.axis(call.integer("axis", call.opset() < 13 ? 1 : -1)));
    return ops::reshape(call, kAlongAxis(call, call.opset() < 13 ? mergeAxes(call, input, axis) : input, axis),
                        input.shape());
}

Value logSoftmax(Graph const& graph, Value input, int64_t axis) { return graph.add(ops::Softmax{axis, true}, {input}); }

Value hardmax(Graph const& graph, Value input, int64_t axis) {
    Value const best = ops::reduce(graph, input, Reduction::kArgMax, {axis});
    return emit(graph, equal(positions(graph, input.dim(axis), input.rank() - axis), best).as(input.type()));
}

Value likelihoodLoss(Call const& call, Value logarithms) {
    Value const targets = call.emit(Term(call[1]).as(Type::kInt64));
    Value const classes = checkNotNegative(
        call, call.has("ignore_index")
                  ? call.emit(where(equal(targets, scalarOf(call, call.integer("ignore_index"))), 0, targets))
                  : targets);
    Value const picked =
        squeeze(call, call.add(ops::GatherElements{1, true}, {logarithms, unsqueeze(call, classes, {1})}), {1});
    Term weights = call.hasInput(2) ? ops::checkedGather(call, call[2], classes, 0)
                                    : filled(call, picked.shape(), 1, picked.type());
    Term losses = -(picked * weights);
    if (call.has("ignore_index")) {
        Term const ignored = equal(targets, scalarOf(call, call.integer("ignore_index")));
        weights = where(ignored, 0, weights);
        losses = where(ignored, 0, losses);
    }
    auto const sum = [&](Term const& term) {
        return reduceAxes(call, call.emit(term), Reduction::kSum, axesBetween(0, picked.rank()), false);
    };
    size_t const reduction = call.position("reduction", {"mean", "sum", "none"});
    return reduction == 0 ? call.emit(sum(losses) / sum(weights)) : reduction == 1 ? sum(losses) : call.emit(losses);
}

Values crossEntropyLoss(Call const& call) {
    Value const logarithms = logSoftmax(call, call[0], 1);
    return {likelihoodLoss(call, logarithms), logarithms};
}

constexpr Rule kRules[] = {
    {"BatchNormalization", batchNormalization, "epsilon momentum spatial training_mode"},
    {"GroupNormalization", groupNormalization, "epsilon num_groups stash_type"},
    {"Hardmax", overRows<hardmax>, "axis"},
    {"InstanceNormalization", instanceNormalization, "epsilon"},
    {"LayerNormalization", layerNormalization, "axis epsilon stash_type"},
    {"LogSoftmax", overRows<logSoftmax>, "axis"},
    {"LpNormalization", lpNormalization, "axis p"},
    {"LRN", localResponseNormalization, "alpha beta bias size"},
    {"MeanVarianceNormalization", meanVarianceNormalization, "axes epsilon"},
    {"NegativeLogLikelihoodLoss", [](Call const& c) { return likelihoodLoss(c, c[0]); }, "ignore_index reduction"},
    {"RMSNormalization", rmsNormalization, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rmsNormalization, "axis epsilon stash_type", "One output"},
    {"Softmax", overRows<ops::softmax>, "axis"},
    {"SoftmaxCrossEntropyLoss", crossEntropyLoss, "ignore_index reduction"},
};

} // namespace

Value layerNormalize(Call const& call, Value input, int64_t axis, double epsilon, bool centered, Value gain,
                     Value bias) {
    return call.emit(plus(Term(normalize(call, input, axis, epsilon, centered)).as(gain.type()) * gain, bias));
}

Value normalizeGroups(Call const& call, Value input, int64_t groups, double epsilon) {
    return ops::reshape(call, normalize(call, inGroups(call, input, groups), 2, epsilon), input.shape());
}

Rules normalizationRules() { return kRules; }

} // namespace kiln::parsers::onnx
