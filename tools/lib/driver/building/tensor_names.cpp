#include "tools/lib/driver/building/tensor_names.h"

#include <kiln/ops/control.h>

#include <algorithm>
#include <set>

namespace kiln::driver {
namespace {

/// Without the "#2" or "#2:1" that tells apart the nodes of one layer, and that may differ at other shapes.
std::string stemOf(std::string const& name) {
    size_t const mark = name.find_last_not_of("0123456789:");
    return mark != std::string::npos && name[mark] == '#' ? name.substr(0, mark) : name;
}

void keep(VGraph& graph, Value value) {
    graph.setStorage(value.info(), Type::kFloat32);
    if (value.producer()) {
        graph.setPrecision(value.producer().info(), Type::kFloat32);
    }
    for (Node const user : value.users()) {
        graph.setPrecision(user.info(), Type::kFloat32);
        for (VGraph* subgraph : subgraphsOf(user)) {
            for (size_t port = 1; port < user.inputCount(); ++port) {
                // In both If and Loop, the node has one more input in front than its subgraph.
                if (Value const inside = subgraph->inputs()[port - 1];
                    user.input(port) == value && !inside.info()->hasStorage) {
                    keep(*subgraph, inside);
                }
            }
        }
    }
}

/// A kept result is an input of the next iteration, which may in turn hand it on as another result.
void keepCarried(ops::Loop const& loop) {
    for (bool hasGrown = true; std::exchange(hasGrown, false);) {
        for (int64_t index = 1; index <= loop.carried; ++index) {
            if (loop.body->outputs()[index].value->hasStorage && !loop.body->inputs()[index]->hasStorage) {
                keep(*loop.body, loop.body->inputs()[index]);
                hasGrown = true;
            }
        }
    }
}

template <typename Predicate>
void keepWhere(VGraph& graph, Predicate const& isWanted) {
    for (Node const node : Graph(graph).nodes()) {
        for (VGraph* subgraph : subgraphsOf(node)) {
            keepWhere(*subgraph, isWanted);
        }
        if (node.is<ops::Loop>()) {
            keepCarried(node.as<ops::Loop>());
        }
        for (Value const output : node.outputs()) {
            if (output.type() == Type::kFloat32 && isWanted(output)) {
                keep(graph, output);
            }
        }
    }
}

} // namespace

std::vector<VGraph*> subgraphsOf(Node node) {
    if (node.is<ops::If>()) {
        return {node.as<ops::If>().thenBranch, node.as<ops::If>().elseBranch};
    }
    return node.is<ops::Loop>() ? std::vector{node.as<ops::Loop>().body} : std::vector<VGraph*>();
}

std::vector<Node> variableNodes(VGraph const& graph) {
    std::vector<Node> nodes;
    std::set<NodeInfo const*> found;
    for (NodeInfo const* node : graph.nodes()) {
        if (std::ranges::any_of(node->inputs, [&](ValueInfo const* input) {
                return input->isInput || found.contains(input->producer);
            })) {
            found.insert(node);
            nodes.emplace_back(node);
        }
    }
    return nodes;
}

TensorNames::TensorNames(ParsedModel const& parsed) {
    std::set<std::string> layers;
    for (auto const& [name, value] : parsed.tensors) {
        mOfTopGraph.try_emplace(value.info(), name);
        if (value.producer()) {
            layers.insert(stemOf(value.producer().name()));
        }
    }
    for (NodeInfo const* node : parsed.graph->nodes()) {
        for (ValueInfo const* output : node->outputs) {
            if (layers.contains(stemOf(node->name)) && std::string_view(output->name).starts_with(node->name)) {
                mOfTopGraph.try_emplace(output, "");
            }
        }
    }
}

std::string TensorNames::of(Value value) const {
    auto const listed = mOfTopGraph.find(value.info());
    return listed != mOfTopGraph.end() ? listed->second : stemOf(value.name());
}

void keepInFp32(ParsedModel const& parsed, Strings const& names) {
    if (names.empty()) {
        return;
    }
    std::set<std::string> const wanted(names.begin(), names.end());
    std::set<std::string> found;
    auto const isWanted = [&](std::string const& name) { return wanted.contains(name) && (found.insert(name), true); };
    for (auto const& [name, value] : parsed.tensors) {
        if (value.type() == Type::kFloat32 && isWanted(name)) {
            keep(*parsed.graph, value);
        }
    }
    TensorNames const tensorNames(parsed);
    keepWhere(*parsed.graph, [&](Value value) {
        std::string const name = tensorNames.of(value);
        // An inlined branch's result has two names: its own, and that of the If's output.
        bool const isByOwnName = !name.empty() && isWanted(value.name());
        return isWanted(name) || isByOwnName;
    });
    for (std::string const& name : names) {
        if (!found.contains(name)) {
            fail("cannot keep '", name, "' in FP32: the model has no float32 tensor of that name");
        }
    }
}

} // namespace kiln::driver
