#include "core/api/lower/rules.h"
#include "core/api/lower/site.h"
#include "core/lowering/layers.h"

#include <kiln/ops/matmul.h>

#include <algorithm>
#include <cmath>

namespace kiln::api {

using namespace lowering;

namespace {

/// Over `axes`, in rising order, which need not be the last.
Value normalizeAxes(Graph const& graph, Value input, Ints const& axes, double epsilon) {
    Ints order = axesBetween(0, input.rank());
    std::ranges::stable_partition(order, [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
    int64_t const firstAxis = input.rank() - std::ssize(axes);
    if (std::ranges::is_sorted(order)) {
        return normalize(graph, input, firstAxis, epsilon);
    }
    Ints back(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) {
        back[order[axis]] = static_cast<int64_t>(axis);
    }
    return ops::transpose(graph, normalize(graph, ops::transpose(graph, input, order), firstAxis, epsilon), back);
}

} // namespace

Values rules::fullyConnected(LayerSite& site) {
    site.requireRankOfAtLeast(3);
    Graph const& graph = site.graph;
    Shape const leading = part(site.input().shape(), 0, site.input().rank() - 3);
    Dim const width = volume(site.input().shape(), leading.size());
    int64_t const outputs = site.integer(Field::kCount);
    Value const kernel = site.hasInput(1) ? ops::reshape(graph, site.input(1), {outputs, width})
                                          : site.weights(Field::kKernel, {outputs, width}, WeightsRole::kKERNEL);
    if (!kernel) {
        fail("it has no kernel weights");
    }
    Value const rows = ops::reshape(graph, site.input(), {volume(leading), width});
    Value result = ops::matmul(graph, rows, swapAxes(graph, kernel, 0, 1));
    if (Value const bias = site.weights(Field::kBias, {outputs}, WeightsRole::kBIAS)) {
        result = emit(graph, result + bias);
    }
    return {ops::reshape(graph, result, joined(leading, {outputs, 1, 1}))};
}

Values rules::matrixMultiply(LayerSite& site) {
    Values operands = site.inputs();
    Ints vectorAxes;
    for (size_t side = 0; side < 2; ++side) {
        auto const operation = site.choice<MatrixOperation>(side == 0 ? Field::kOperation : Field::kSecondOperation);
        if (operands[side].rank() - site.batchAxes < (operation == MatrixOperation::kVECTOR ? 1 : 2)) {
            fail("input ", side, " has too few dimensions: ", part(operands[side].shape(), site.batchAxes));
        }
        if (operation == MatrixOperation::kTRANSPOSE) {
            operands[side] = swapAxes(site.graph, operands[side], -2, -1);
        } else if (operation == MatrixOperation::kVECTOR) {
            operands[side] = unsqueeze(site.graph, operands[side], {vectorAxes.emplace_back(side == 0 ? -2 : -1)});
        }
    }
    if (operands[0].rank() != operands[1].rank()) {
        fail("its inputs must have as many dimensions before their matrices, but are ", operands[0].shape(), " and ",
             operands[1].shape());
    }
    // As a plain matrix, shared weights make one large product instead of a batch of small ones.
    int64_t const leading = operands[1].rank() - 2;
    if (volume(operands[1].shape(), 0, leading) == 1) {
        operands[1] = squeeze(site.graph, operands[1], axesBetween(0, leading));
    }
    return {squeeze(site.graph, ops::matmul(site.graph, operands[0], operands[1]), vectorAxes)};
}

Values rules::einsum(LayerSite& site) {
    return {lowering::einsum(site.graph, site.field(Field::kText).text, site.inputs())};
}

Values rules::reduce(LayerSite& site) {
    constexpr ops::Reduction kKinds[] = {ops::Reduction::kSum, ops::Reduction::kProduct, ops::Reduction::kMax,
                                         ops::Reduction::kMin, ops::Reduction::kMean};
    ops::Reduction const kind = kKinds[checkedIndex(site.integer(Field::kOperation), std::size(kKinds), "reduction")];
    return {reduceAxes(site.graph, site.input(), kind, site.axes(), site.integer(Field::kKeepsDimensions) != 0)};
}

Values rules::softmax(LayerSite& site) { return {ops::softmax(site.graph, site.input(), site.onlyAxis())}; }

Values rules::raggedSoftmax(LayerSite& site) {
    Values const inputs = site.inputsOfOneRank();
    Value const counts = emit(site.graph, ops::iota(site.graph, inputs[0].dim(-1)) < Term(inputs[1]).as(Type::kInt64));
    Value const shares = ops::softmax(site.graph, emit(site.graph, where(counts, inputs[0], -HUGE_VAL)), -1);
    return {emit(site.graph, where(counts, shares, 0))};
}

Values rules::normalization(LayerSite& site) {
    Graph const& graph = site.graph;
    Values const inputs = site.inputsOfOneRank();
    Shape const shape = inputs[0].shape();
    Ints axes = site.axes();
    int64_t const groups = site.integer(Field::kGroups);
    double const epsilon = site.real(Field::kEpsilon);
    if (!isFloat(toType(site.choice<DataType>(Field::kType))) || axes.empty() || groups < 1) {
        fail("it needs a floating compute precision, at least one axis and at least one group");
    }
    if (groups == 1) {
        // A parser puts the gain and the bias in the next layer.
        Value const normalized = normalizeAxes(graph, inputs[0], axes, epsilon);
        return {inputs.size() == 1 ? normalized : emit(graph, normalized * inputs[1] + inputs[2])};
    }
    site.requireRankOfAtLeast(2);
    if (!isMultipleOf(shape[1], groups) || axes[0] == 0) {
        fail(groups, " groups must divide axis 1 of ", shape, ", and the axes must leave out the batch");
    }
    // The gain and the bias have an entry for each group or for each channel.
    auto const grouped = [&](Value value) {
        Dim const outer = value.dim(1) == 1 ? 1 : groups;
        return ops::reshape(graph, value,
                            joined({value.dim(0), outer, floorDiv(value.dim(1), outer)}, part(value.shape(), 2)));
    };
    std::erase(axes, 1);
    axes.insert(axes.begin(), 1);
    for (int64_t& axis : axes) {
        ++axis;
    }
    Value const normalized = normalizeAxes(graph, grouped(inputs[0]), axes, epsilon);
    return {ops::reshape(graph, emit(graph, normalized * grouped(site.input(1)) + grouped(site.input(2))), shape)};
}

} // namespace kiln::api
