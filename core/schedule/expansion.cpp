#include "core/schedule/expansion.h"

#include <algorithm>

namespace kiln::core {
namespace {

/// A plan finds its steps by name, and the graph's own numbering differs between a build and a load.
void nameBodies(NodeImpl const& part, std::string const& stem) {
    size_t count = 0;
    for (GraphImpl* body : part.subgraphs) {
        for (NodeImpl* node : body->runningOrder()) {
            node->ownName = text(stem, "/", ++count);
            node->name = node->ownName.c_str();
            for (ValueInfo const* output : node->outputs) {
                implOf(output).rename(node->ownName);
            }
            nameBodies(*node, node->ownName);
        }
    }
}

} // namespace

std::optional<Expansion> expand(NodeImpl const& node, Target const& target) {
    GraphImpl& graph = *implOf(node.outputs[0]).graph;
    size_t const firstPart = graph.nodeCount();
    std::vector<ValueInfo const*> results(node.outputs.size());
    Checked checked;
    if (!node.symbols.empty() || !checked(node.definition->expand(node, graph, results.data(), checked))) {
        return std::nullopt;
    }
    std::vector<NodeImpl*> parts =
        GraphImpl::orderFor(results, [&](ValueInfo const& value) { return implOf(value.producer).id < firstPart; });
    std::erase_if(parts, [&](NodeImpl const* binder) { return binder->id < firstPart; });
    for (size_t number = 0; number < parts.size(); ++number) {
        nameBodies(*parts[number], text(node.name, "/", number + 1));
        if (node.hasPrecision) {
            graph.setPrecision(parts[number], node.precision);
        }
        for (ValueInfo const* output : parts[number]->outputs) {
            auto const position = static_cast<size_t>(std::ranges::find(results, output) - results.begin());
            ValueInfo const* const original = position < results.size() ? node.outputs[position] : nullptr;
            // What a fused kernel would hold in registers stays as wide as it is there.
            graph.setStorage(output, original != nullptr ? target.storageOf(*original, Side::kDevice) : output->type);
            implOf(output).rename(original != nullptr ? original->name : text(node.outputs[0]->name, "/", number + 1));
        }
    }
    return Expansion{std::move(parts), std::move(results)};
}

std::vector<NodeImpl*> replaceByParts(NodeImpl const& node, GraphImpl& graph) {
    std::vector<ValueInfo const*> results(node.outputs.size());
    Checked checked;
    graph.beginRewrite();
    if (node.symbols.empty() && checked(node.definition->expand(node, graph, results.data(), checked))) {
        for (size_t index = 0; index < results.size(); ++index) {
            checked(graph.replace(node.outputs[index], results[index], checked));
        }
    }
    std::vector<NodeImpl*> parts = graph.endRewrite();
    for (NodeImpl const* part : parts) {
        if (node.hasPrecision) {
            graph.setPrecision(part, node.precision);
        }
        for (ValueInfo const* output : part->outputs) {
            implOf(output).isInner |= output->type == Type::kFloat32 && std::ranges::count(results, output) == 0;
        }
    }
    return parts;
}

} // namespace kiln::core
