// Linear algebra.
#include "core/lowering/control.h"
#include "parsers/onnx/operators.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/matmul.h>

namespace kiln::parsers::onnx {

namespace {

Term gemm(Call const& call) {
    auto const matrix = [&](size_t index, char const* transposes) {
        if (index == 1 || call.opset() < 29) {
            requireRank(call[index], 2, "a matrix");
        }
        return call.flag(transposes) && call[index].rank() > 1 ? swapAxes(call, call[index], -2, -1) : call[index];
    };
    // Integers are scaled as reals, since a factor may be a fraction.
    auto const times = [&](Value value, double factor) {
        Type const working = isFloat(value.type()) || factor == 1 ? value.type() : Type::kFloat64;
        return call.emit(scaled(Term(value).as(working), factor).as(value.type()));
    };
    Value const product = times(matrixProduct(call, matrix(0, "transA"), matrix(1, "transB")), call.real("alpha", 1));
    double const beta = call.real("beta", 1);
    return plus(product, call.hasInput(2) && beta != 0 ? times(call[2], beta) : Value());
}

/// Every group multiplies all the tokens, which takes less memory than a copy of the weights for each token.
Term groupedMatMul(Call const& call) {
    requireRank(call[0], 2, "the input");
    requireRank(call[1], 3, "the weights");
    requireRank(call[2], 2, "the group indices");
    Value const products = ops::matmul(call, call[0], call.flag("transB") ? swapAxes(call, call[1], 1, 2) : call[1]);
    Value const chosen =
        call.add(ops::GatherNd{1, true}, {swapAxes(call, products, 0, 1), unsqueeze(call, call[2], {2})});
    return plus(chosen, call.hasInput(3) ? ops::gather(call, call[3], call[2], 0) : Value());
}

/// One step of Gaussian elimination with row pivoting, on the state (matrices [B, n, n], determinants [B, 1, 1]).
Values eliminateColumn(Iteration const& step) {
    Graph const& graph = step.graph;
    Value const k = ops::reshape(graph, step.number, {1});
    Value const rows = positions(graph, step.state[0].dim(1), 2);
    Value const candidates = emit(graph, where(rows >= k, magnitude(ops::gather(graph, step.state[0], k, 2)), -1));
    Value const best = ops::reduce(graph, candidates, ops::Reduction::kArgMax, {1});
    Value const order = emit(graph, where(equal(rows, k), best, where(equal(rows, best), k, rows)));
    Value const swapped =
        graph.add(ops::GatherElements{1}, {step.state[0], ops::expand(graph, order, step.state[0].shape())});

    Value const pivotRow = ops::gather(graph, swapped, k, 1);
    Value const pivot = ops::gather(graph, pivotRow, k, 2);
    Term const factors = where((rows > k) & ~equal(pivot, 0), ops::gather(graph, swapped, k, 2) / pivot, 0);
    return {emit(graph, swapped - factors * pivotRow),
            emit(graph, step.state[1] * where(equal(best, k), pivot, -Term(pivot)))};
}

Term determinant(Call const& call) {
    Value const input = call[0];
    call.require(isEqual(input.dim(-2), input.dim(-1)), text("the matrices of ", input.shape(), " must be square"));
    Value const matrices = mergeAxes(call, call.emit(Term(input).as(wideFloat(input.type()))), 0, input.rank() - 2);
    Value const ones = filled(call, {matrices.dim(0), 1, 1}, 1, matrices.type());
    Value const results = repeat(call, input.dim(-1), {matrices, ones}, eliminateColumn)[1];
    return Term(ops::reshape(call, results, part(input.shape(), 0, input.rank() - 2))).as(input.type());
}

constexpr Rule kRules[] = {
    {"Det", determinant},
    {"Einsum", [](Call const& c) { return einsum(c, c.string("equation"), c.inputs()); }, "equation"},
    {"Gemm", gemm, "alpha beta transA transB"},
    {"GroupedMatMul", groupedMatMul, "transB", "Every group multiplies every token"},
    {"MatMul", [](Call const& c) { return matrixProduct(c, c[0], c[1]); }},
};

} // namespace

Rules productRules() { return kRules; }

} // namespace kiln::parsers::onnx
