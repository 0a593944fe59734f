#include "parsers/common/node_count.h"

namespace kiln::parsers {

namespace {

constexpr int64_t kMaxNodes = 250'000;

class NodeCounter {
public:
    explicit NodeCounter(Model const& model) : mModel(model) {}

    int64_t count(SourceGraph const& graph, int depth) {
        if (depth > kMaxDepth) {
            fail("the model's functions call themselves, or they and its subgraphs are nested more than ", kMaxDepth,
                 " deep");
        }
        if (auto const known = mCounts.find(&graph); known != mCounts.end()) {
            return known->second;
        }
        int64_t sum = 0;
        for (SourceNode const& node : graph.nodes) {
            auto const function = mModel.functions.find(node.qualifiedType());
            sum += 1 + (function != mModel.functions.end() ? count(function->second.body, depth + 1) : 0);
            for (auto const& [name, attribute] : node.attributes) {
                sum += attribute.graph ? count(*attribute.graph, depth + 1) : 0;
            }
            limitNodeCount(sum);
        }
        return mCounts[&graph] = sum;
    }

private:
    Model const& mModel;
    std::map<SourceGraph const*, int64_t> mCounts;
};

} // namespace

void limitNodeCount(int64_t count) {
    if (count > kMaxNodes) {
        fail("the model has more than ", kMaxNodes, " nodes, with those of its functions");
    }
}

void limitNodeCount(Model const& model) { NodeCounter(model).count(model.graph, 0); }

} // namespace kiln::parsers
