// From UFF's protobuf messages to a Model. The order of input i's axes becomes the attribute "order<i>".
#include "kiln_uff.pb.h"
#include "parsers/common/node_count.h"
#include "parsers/common/wire.h"
#include "parsers/formats.h"

#include <algorithm>

namespace kiln::parsers::uff {

namespace {

constexpr int kAnyRank = -1;

std::optional<Type> typeOf(int64_t code) {
    switch (code) {
    case 0x10008: return Type::kInt8;
    case 0x10020: return Type::kInt32;
    case 0x10040: return Type::kInt64;
    case 0x20010: return Type::kFloat16;
    case 0x20020: return Type::kFloat32;
    default: return std::nullopt;
    }
}

Ints listOf(proto::Integers const& list) { return {list.val().begin(), list.val().end()}; }

SourceAttribute attributeOf(proto::Data const& data) {
    switch (data.kind_case()) {
    case proto::Data::kS: return {.strings = {data.s()}};
    case proto::Data::kBlob: return {.strings = {data.blob()}};
    case proto::Data::kSList: return {.strings = {data.s_list().val().begin(), data.s_list().val().end()}};
    case proto::Data::kD: return {.reals = {data.d()}};
    case proto::Data::kDList: return {.reals = {data.d_list().val().begin(), data.d_list().val().end()}};
    case proto::Data::kB: return {.integers = {data.b() ? 1 : 0}};
    case proto::Data::kBList: return {.integers = listOf(data.b_list())};
    case proto::Data::kI: return {.integers = {data.i()}};
    case proto::Data::kIList: return {.integers = listOf(data.i_list())};
    case proto::Data::kDtype:
        return {.integers = {typeOf(data.dtype()) ? static_cast<int64_t>(*typeOf(data.dtype())) : -1}};
    default: return {};
    }
}

class Reader {
public:
    explicit Reader(proto::MetaGraph const& file) {
        for (proto::Entry const& entry : file.referenced_data()) {
            mReferenced[entry.key()] = &entry.value();
        }
    }

    void add(proto::Node const& node) try {
        if (node.operation() == "Const") {
            graph.constants[node.id()] = readConstant(node);
        } else if (node.operation() == "Input") {
            graph.inputs.push_back(readInput(node));
        } else {
            graph.nodes.push_back(readNode(node));
        }
        if (node.operation() == "MarkOutput") {
            graph.outputs.insert(graph.outputs.end(), node.inputs().begin(), node.inputs().end());
        }
    } catch (Error const& error) {
        fail("node '", node.id(), "' (", node.operation(), "): ", error.what());
    }

    SourceGraph graph;

private:
    proto::Data const& resolve(proto::Data const& data) const {
        if (data.has_ref() && !mReferenced.contains(data.ref())) {
            fail("the file lacks the data '", data.ref(), "'");
        }
        return data.has_ref() ? *mReferenced.at(data.ref()) : data;
    }

    proto::Data const& field(proto::Node const& node, char const* name) const {
        auto const found = std::ranges::find(node.fields(), name, &proto::Entry::key);
        return found != node.fields().end() ? resolve(found->value()) : proto::Data::default_instance();
    }

    Tensor readConstant(proto::Node const& node) const {
        int64_t const code = field(node, "dtype").dtype();
        if (!typeOf(code)) {
            return {.foreignType = text("number ", code), .hasElements = false};
        }
        return makeTensor(*typeOf(code), listOf(field(node, "shape").i_list()),
                          Bytes::adopt(field(node, "values").blob()));
    }

    SourceInput readInput(proto::Node const& node) const {
        int64_t const code = field(node, "dtype").dtype();
        SourceInput input{node.id(), typeOf(code).value_or(Type::kFloat32)};
        input.foreignType = typeOf(code) || code == 0 ? "" : text("number ", code);
        // Here an empty shape is an unknown one.
        for (int64_t const length : field(node, "shape").i_list().val()) {
            (input.shape ? *input.shape : input.shape.emplace()).push_back({length});
        }
        return input;
    }

    SourceNode readNode(proto::Node const& message) const {
        SourceNode node{
            message.id(), "", message.operation(), {message.inputs().begin(), message.inputs().end()}, {message.id()}};
        for (proto::Entry const& entry : message.fields()) {
            proto::Data const& data = resolve(entry.value());
            if (!data.has_dim_orders_list()) {
                node.attributes[entry.key()] = attributeOf(data);
            }
            for (int input = 0; input < data.dim_orders_list().val_size(); ++input) {
                auto const& orders = data.dim_orders_list().val(input).orders();
                auto const general = std::ranges::find(orders, kAnyRank, &proto::Order::rank);
                if (!orders.empty()) {
                    node.attributes[text("order", input)].integers =
                        listOf((general != orders.end() ? *general : orders[0]).axes());
                }
            }
        }
        return node;
    }

    std::map<std::string, proto::Data const*> mReferenced;
};

void countNodes(Span<char> file) {
    int64_t count = 0;
    forFields(file, [&](int outer, Span<char> graph) {
        if (outer == proto::MetaGraph::kGraphsFieldNumber) {
            forFields(graph, [&](int inner, Span<char> /*node*/) {
                count += inner == proto::Graph::kNodesFieldNumber ? 1 : 0;
                limitNodeCount(count);
            });
        }
    });
}

bool worksChannelsFirst(SourceNode const& node) {
    auto const order = node.attributes.find("order0");
    return order != node.attributes.end() && order->second.integers.size() > 2 && order->second.integers[1] == 1;
}

} // namespace

Model readModel(Source const& source) {
    countNodes(source.bytes.span);
    proto::MetaGraph file;
    source.decode(file, "a UFF model");
    if (file.version() != 1 || file.graphs_size() != 1) {
        fail(source.label(), " is not a UFF model of version 1 with one graph");
    }
    Reader reader(file);
    for (proto::Node const& node : file.graphs(0).nodes()) {
        reader.add(node);
    }
    Model model{std::move(reader.graph)};
    if (model.graph.outputs.empty()) {
        model.graph.outputs = unreadTensors(model.graph);
    }
    bool const channelsLast = std::ranges::none_of(model.graph.nodes, worksChannelsFirst);
    for (SourceInput& input : model.graph.inputs) {
        input.channelsLast = channelsLast;
    }
    return model;
}

} // namespace kiln::parsers::uff
