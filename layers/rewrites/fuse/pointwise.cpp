// A pointwise node takes in the pointwise nodes that only it needs.
#include "layers/rewrites/support/formula.h"
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/pointwise.h>

namespace kiln::rewrites {
namespace {

bool fusePointwise(Node node, Graph const& graph) {
    for (Value const input : node.inputs()) {
        Node const inner = soleSource<ops::Pointwise>(input);
        if (!inner) {
            continue;
        }
        Formula const part = formulaOf(inner);
        Formula const fused = substitute(formulaOf(node), input, part);
        bool const isBroadcast = optimumOf(input.count()) < optimumOf(node.output().count());
        if (fused.fitsKernel() && (!isBroadcast || isCheap(part.program))) {
            return replaceWithFormula(graph, node, fused);
        }
    }
    return false;
}

} // namespace

KILN_REGISTER(registry) { addRewrite<fusePointwise>(registry, "fuse-pointwise", ops::Pointwise::op(), Phase::kFuse); }

} // namespace kiln::rewrites
