// With the setting "quantize.weights", products with constant weights become linear nodes of whole blocks. A plugin in
// calibrators/ then rounds those, in the same phase.
#include "layers/rewrites/support/blocked.h"

#include <kiln/ops/linear.h>
#include <kiln/ops/matmul.h>
#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

bool hasWeightsToRound(Node node, Environment environment) {
    Value const weights = node.input(1);
    return !environment.setting("quantize.weights").empty() && isFoldable(weights) && weights.rank() == 2 &&
           weights.count() != 0 && node.input().dim(-1).isConstant() &&
           (weights.type() == Type::kFloat32 || (isFloat(weights.type()) && sizeOf(weights.type()) == 2));
}

Value paddedToBlocks(Graph const& graph, Value value) {
    return paddedToDepth(graph, value, ceilDiv(value.dim(-1), WeightRows::kBlock) * WeightRows::kBlock);
}

bool replaceByLinear(Node node, Graph const& graph, Value rows, Program const& epilogue) {
    Values inputs = node.inputs();
    inputs[0] = paddedToBlocks(graph, inputs[0]);
    inputs[1] = graph.evaluate(paddedToBlocks(graph.named(inputs[1].name()), rows));
    return replace(graph, node.output(), graph.add(ops::Linear{.epilogue = epilogue}, inputs));
}

bool matMulToRows(Node node, Graph const& graph, Environment environment) {
    return hasWeightsToRound(node, environment) &&
           replaceByLinear(node, graph, ops::transpose(graph, node.input(1), {1, 0}), node.as<ops::MatMul>().epilogue);
}

bool padRows(Node node, Graph const& graph, Environment environment) {
    return hasWeightsToRound(node, environment) && !isMultipleOf(node.input().dim(-1), WeightRows::kBlock) &&
           replaceByLinear(node, graph, node.input(1), node.as<ops::Linear>().epilogue);
}

bool expectRounded(Node node, Graph const& /*graph*/, Environment environment) {
    if (hasWeightsToRound(node, environment)) {
        fail("no plugin rounds weights by '", environment.setting("quantize.rounding", "nearest"),
             "'; 'kiln plugins' lists each way as a rewrite named round-weights-NAME");
    }
    return false;
}

} // namespace

KILN_REGISTER(registry) {
    addRewrite<matMulToRows>(registry, "matmul-to-weight-rows", ops::MatMul::op(), Phase::kQuantize);
    addRewrite<padRows>(registry, "pad-weight-rows", ops::Linear::op(), Phase::kQuantize);
    addRewrite<expectRounded>(registry, "expect-rounded-weights", ops::Linear::op(), Phase::kFuse);
}

} // namespace kiln::rewrites
