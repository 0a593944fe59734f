#include "core/graph/checks.h"

#include <kiln/abi/faults.h>

#include <algorithm>

namespace kiln::core {
namespace {

bool asksForCheck(Attribute const& attribute) { return std::strcmp(attribute.name, kCheckedAttribute) == 0; }

void dropChecks(GraphImpl const& graph) {
    for (NodeImpl* const node : graph.runningOrder()) {
        // An op with a domain takes its attributes from a model, where the name may mean anything.
        if (std::strchr(node->op, '.') == nullptr) {
            std::erase_if(node->attributeViews, asksForCheck);
            node->attributes = node->attributeViews;
        }
        for (GraphImpl const* const subgraph : node->subgraphs) {
            dropChecks(*subgraph);
        }
    }
}

} // namespace

bool isChecked(NodeInfo const& node) { return std::ranges::any_of(node.attributes, asksForCheck); }

void applyFaultSetting(GraphImpl const& graph, EnvironmentImpl const& environment) {
    std::string const choice = environment.value("data-faults", "error");
    if (choice == "zeros") {
        dropChecks(graph);
    } else if (choice != "error") {
        fail("the setting 'data-faults' is '", choice, "'; it must be error or zeros");
    }
}

} // namespace kiln::core
