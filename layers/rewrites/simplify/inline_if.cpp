// An "if" whose condition is known becomes the branch that it takes.
#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/control.h>

namespace kiln::rewrites {
namespace {

bool inlineIf(Node node, Graph const& graph) {
    Values captures = node.inputs();
    Value const condition = captures.front();
    if (!condition.isConstant() || !node.symbols().empty()) {
        return false;
    }
    captures.erase(captures.begin());
    auto const branches = node.as<ops::If>();
    Values const results =
        graph.addCopyOf(condition.integer() != 0 ? *branches.thenBranch : *branches.elseBranch, captures);
    for (size_t index = 0; index < results.size(); ++index) {
        replace(graph, node.output(index), results[index]);
    }
    return true;
}

} // namespace

KILN_REGISTER(registry) { addRewrite<inlineIf>(registry, "inline-if", ops::If::op(), Phase::kSimplify); }

} // namespace kiln::rewrites
