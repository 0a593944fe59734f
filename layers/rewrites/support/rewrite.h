// What every rewrite needs: registration, looking at neighbours, and putting a result in place.
#pragma once

#include <kiln/sdk/plugin.h>

namespace kiln::rewrites {

/// True when the user fixed its precision or the storage of an output. No rewrite touches such a node.
bool isPinned(Node node);

/// True when its outputs follow from its inputs and attributes, and may be replaced.
bool isPure(Node node);

/// Registers `rewrite` for the nodes of `op` that are not pinned. It may leave out the environment.
template <auto rewrite>
void addRewrite(Registry registry, char const* name, char const* op, Phase phase) {
    registry.addRewrite(name, op, phase, [](Node node, Graph const& graph, Environment environment) {
        if constexpr (std::is_invocable_v<decltype(rewrite), Node, Graph const&>) {
            return !isPinned(node) && rewrite(node, graph);
        } else {
            return !isPinned(node) && rewrite(node, graph, environment);
        }
    });
}

/// The producer of `value`, when it is a Schema that a rewrite may look through. Else null.
template <typename Schema>
Node source(Value value) {
    return value && value.producer().is<Schema>() && !isPinned(value.producer()) ? value.producer() : Node();
}

/// Likewise, when only one node needs `value`, so that a fusion leaves no work to be done twice.
template <typename Schema>
Node soleSource(Value value) {
    return value && value.soleUser() ? source<Schema>(value) : Node();
}

/// True for a constant that may be folded into another.
bool isFoldable(Value value);

/// False when `value` is surely computed without `origin`. The search is bounded.
bool mayDependOn(Value value, Value origin);

/// The same op and attributes on other inputs.
Value repeat(Graph const& graph, Node node, Values const& inputs);

/// As Graph::replace, but also takes equal lengths that are spelled differently, as happens when dynamic
/// axes are broadcast in another order. Always true, for a rewrite to return.
bool replace(Graph const& graph, Value old, Value replacement);

} // namespace kiln::rewrites
