// A stack of vectors is a concat of their rows, into which their producers can write directly.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>

namespace kiln::rewrites {
namespace {

bool stackAsRows(Node node, Graph const& graph) {
    int64_t const axis = node.as<ops::Concat>().axis;
    Shape const shape = node.output().shape();
    // With nothing before the axis, the parts are dense already.
    if (axis == std::ssize(shape) - 1 || volume(shape, 0, axis) == 1) {
        return false;
    }
    Values rows;
    for (Value const part : node.inputs()) {
        Shape flat(shape.begin(), shape.begin() + axis);
        flat.push_back(volume(part.shape(), axis));
        Node const reshape = source<ops::Reshape>(part);
        if (!reshape || reshape.input().shape() != flat) {
            return false;
        }
        rows.push_back(reshape.input());
    }
    return replace(graph, node.output(), ops::reshape(graph, ops::concat(graph, rows, axis), shape));
}

} // namespace

KILN_REGISTER(registry) { addRewrite<stackAsRows>(registry, "stack-as-rows", ops::Concat::op(), Phase::kFinish); }

} // namespace kiln::rewrites
