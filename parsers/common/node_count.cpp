#include "parsers/common/node_count.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>

namespace kiln::parsers {

namespace {

constexpr int64_t kMaxNodes = 250'000;

/// Calls visit(contents) for each submessage in that field.
template <typename Visit>
void forSubmessages(Span<char> message, int field, Visit const& visit) {
    using Wire = google::protobuf::internal::WireFormatLite;
    google::protobuf::io::CodedInputStream stream(reinterpret_cast<uint8_t const*>(message.data()),
                                                  static_cast<int>(std::min<size_t>(message.size(), INT_MAX)));
    uint32_t const wanted = Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED);
    for (uint32_t tag = stream.ReadTag(); tag != 0; tag = stream.ReadTag()) {
        int bytes = 0;
        if (!(tag == wanted ? stream.ReadVarintSizeAsInt(&bytes) && stream.Skip(bytes)
                            : Wire::SkipField(&stream, tag))) {
            return;
        }
        if (tag == wanted) {
            visit(Span<char>(message.data() + stream.CurrentPosition() - bytes, bytes));
        }
    }
}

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

void limitNodeCount(Span<char> file, int graphField, int nodeField) {
    int64_t count = 0;
    forSubmessages(file, graphField, [&](Span<char> graph) {
        forSubmessages(graph, nodeField, [&](Span<char> /*node*/) { limitNodeCount(++count); });
    });
}

void limitNodeCount(Model const& model) { NodeCounter(model).count(model.graph, 0); }

} // namespace kiln::parsers
