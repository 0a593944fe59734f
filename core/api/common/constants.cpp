#include "core/api/common/constants.h"

#include <algorithm>
#include <set>

namespace kiln::api {

std::vector<std::pair<Graph, Value>> constantsWithin(Graph const& graph) {
    std::vector<std::pair<Graph, Value>> constants;
    std::set<ValueInfo const*> used;
    for (GraphOutput const& output : graph.raw().outputs()) {
        used.insert(output.value);
    }
    for (Node const node : graph.nodes()) {
        used.insert(node.info()->inputs.begin(), node.info()->inputs.end());
        for (Attribute const& attribute : node.info()->attributes) {
            if (attribute.kind == AttributeKind::kGraph) {
                std::ranges::copy(constantsWithin(*itemsOf<VGraph*>(attribute, attribute.kind)[0]),
                                  std::back_inserter(constants));
            }
        }
    }
    for (Value const value : used) {
        if (value.isConstant()) {
            constants.emplace_back(graph, value);
        }
    }
    return constants;
}

} // namespace kiln::api
