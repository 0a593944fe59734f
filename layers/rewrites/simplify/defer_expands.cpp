// Works on the small tensor and expands the result, so that masks and positions stay small.
#include "layers/rewrites/support/axes.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/indexing.h>
#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

Value beforePointwise(Node node, Graph const& graph) {
    Values inputs = node.inputs();
    for (Value& input : inputs) {
        if (Node const expand = source<ops::Expand>(input)) {
            input = expand.input();
        }
    }
    return inputs == node.inputs() ? Value() : repeat(graph, node, inputs);
}

Value beforeReshape(Node node, Graph const& graph) {
    Node const expand = source<ops::Expand>(node.input());
    auto const shape =
        expand ? reshapedOperand(expand.input().shape(), node.input().shape(), node.output().shape()) : std::nullopt;
    return shape ? ops::reshape(graph, expand.input(), *shape) : Value();
}

Value beforeTranspose(Node node, Graph const& graph) {
    Node const expand = source<ops::Expand>(node.input());
    return expand ? transposeOperand(graph, expand.input(), node.as<ops::Transpose>().order) : Value();
}

Value beforeGather(Node node, Graph const& graph) {
    Node const expand = source<ops::Expand>(node.input(1));
    if (!expand) {
        return {};
    }
    Value const indices = ops::reshape(graph, expand.input(), padded(expand.input().shape(), node.input(1).rank()));
    return repeat(graph, node, {node.input(0), indices});
}

bool deferExpand(Node node, Graph const& graph) {
    Value small;
    if (node.is<ops::Pointwise>()) {
        small = beforePointwise(node, graph);
    } else if (node.is<ops::Reshape>()) {
        small = beforeReshape(node, graph);
    } else if (node.is<ops::Transpose>()) {
        small = beforeTranspose(node, graph);
    } else if (node.is<ops::Gather>()) {
        small = beforeGather(node, graph);
    }
    return small && replace(graph, node.output(), ops::expand(graph, small, node.output().shape()));
}

} // namespace

KILN_REGISTER(registry) { addRewrite<deferExpand>(registry, "defer-expands", "", Phase::kSimplify); }

} // namespace kiln::rewrites
