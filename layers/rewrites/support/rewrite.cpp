#include "layers/rewrites/support/rewrite.h"

#include <kiln/ops/movement.h>

#include <unordered_set>

namespace kiln::rewrites {

bool isPinned(Node node) {
    return node.info()->hasPrecision || std::ranges::any_of(node.info()->outputs, &ValueInfo::hasStorage);
}

bool isPure(Node node) {
    auto const isSubgraph = [](Attribute const& attribute) { return attribute.kind == AttributeKind::kGraph; };
    return !node.is<ops::Random>() && node.symbols().empty() &&
           std::ranges::none_of(node.info()->attributes, isSubgraph);
}

bool isFoldable(Value value) { return value && value.isConstant() && !value.info()->hasStorage; }

bool mayDependOn(Value value, Value origin) {
    constexpr size_t kMaxVisited = 256;
    std::unordered_set<ValueInfo const*> visited;
    Values pending{value};
    while (!pending.empty()) {
        Value const next = pending.back();
        pending.pop_back();
        if (next == origin || visited.size() > kMaxVisited) {
            return true;
        }
        if (visited.insert(next.info()).second && next.producer()) {
            std::ranges::copy(next.producer().inputs(), std::back_inserter(pending));
        }
    }
    return false;
}

Value repeat(Graph const& graph, Node node, Values const& inputs) {
    return graph.named(node.name()).addNode(node.op(), node.info()->attributes, inputs).output();
}

bool replace(Graph const& graph, Value old, Value replacement) {
    auto const mayBeEqual = [](Dim left, Dim right) { return isEqual(left, right) != 0; };
    bool const fits = std::ranges::equal(old.shape(), replacement.shape(), mayBeEqual);
    graph.replace(old, fits ? ops::reshape(graph, replacement, old.shape()) : replacement);
    return true;
}

} // namespace kiln::rewrites
