#include "tools/onnxruntime/piece.h"

#include "kiln_onnx.pb.h"
#include "tools/onnxruntime/values.h"

#include <cstring>
#include <set>

namespace kiln::ort {
namespace {

namespace proto = parsers::onnx::proto;

constexpr int32_t kStringType = 8;

ValueInfos present(ValueInfos values) {
    std::erase(values, nullptr);
    return values;
}

void checkHoldsNumbers(TensorInfo const* tensor) {
    if (tensor == nullptr || elementTypeOf(tensor) == kStringType) {
        fail("Kiln has no constants but tensors of numbers");
    }
}

void writeTensor(Value const* value, proto::Tensor& message) {
    Held<TensorInfo> const tensor = tensorInfoOf(value);
    checkHoldsNumbers(tensor.get());
    message.set_data_type(elementTypeOf(tensor.get()));
    for (int64_t const length : shapeOf(tensor.get())) {
        message.add_dims(length);
    }
    message.set_raw_data(get<void const*>(getTensorData, value), get<size_t>(getTensorSizeInBytes, value));
}

void writeConstants(ValueInfos const& constants, proto::Graph& message) {
    for (ValueInfo const* constant : constants) {
        proto::Tensor& tensor = *message.add_initializer();
        tensor.set_name(nameOf(constant));
        writeTensor(get<Value const*>(valueInfoGetInitializerValue, constant), tensor);
    }
}

void writeShape(TensorInfo const* tensor, proto::TensorShape& message) {
    Ints const shape = shapeOf(tensor);
    std::vector<char const*> symbols(shape.size());
    check(getSymbolicDimensions(tensor, symbols.data(), symbols.size()));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        proto::Dimension& length = *message.add_dim();
        shape[axis] >= 0 ? length.set_dim_value(shape[axis]) : length.set_dim_param(symbols[axis]);
    }
}

void writeValue(ValueInfo const* value, bool withShape, proto::ValueInfo& message) {
    message.set_name(nameOf(value));
    if (TensorInfo const* const tensor = tensorInfoOf(value)) {
        proto::TensorType& type = *message.mutable_type()->mutable_tensor_type();
        type.set_elem_type(elementTypeOf(tensor));
        if (withShape && hasRank(tensor)) {
            writeShape(tensor, *type.mutable_shape());
        }
    }
}

template <typename Element>
std::vector<Element> elementsOf(Attribute const* attribute, AttributeType type) {
    size_t bytes = 0;
    // It fails for want of room, and says how much it needs.
    hold<releaseStatus>(readOpAttr(attribute, type, nullptr, 0, &bytes));
    std::vector<Element> elements(bytes / sizeof(Element));
    check(bytes > 0 ? readOpAttr(attribute, type, elements.data(), bytes, &bytes) : nullptr);
    return elements;
}

void writeAttribute(Attribute const* attribute, AttributeType type, proto::Attribute& message) {
    message.set_name(get<char const*>(opAttrGetName, attribute));
    if (type == AttributeType::kInt) {
        message.set_i(elementsOf<int64_t>(attribute, type).at(0));
    } else if (type == AttributeType::kInts) {
        std::ranges::for_each(elementsOf<int64_t>(attribute, type), [&](int64_t each) { message.add_ints(each); });
    } else if (type == AttributeType::kFloat) {
        message.set_f(elementsOf<float>(attribute, type).at(0));
    } else if (type == AttributeType::kFloats) {
        std::ranges::for_each(elementsOf<float>(attribute, type), [&](float each) { message.add_floats(each); });
    } else if (type == AttributeType::kString) {
        std::vector<char> const letters = elementsOf<char>(attribute, type);
        message.set_s(letters.data(), letters.size());
    } else if (type == AttributeType::kStrings) {
        std::vector<char> const terminated = elementsOf<char>(attribute, type);
        for (size_t start = 0; start < terminated.size(); start += std::strlen(&terminated[start]) + 1) {
            message.add_strings(&terminated[start]);
        }
    } else if (type == AttributeType::kTensor) {
        writeTensor(hold<releaseValue>(get<Value*>(opAttrGetTensorAttributeAsOrtValue, attribute)).get(),
                    *message.mutable_t());
    } else {
        fail("its attribute '", message.name(), "' is of a kind that Kiln does not read");
    }
}

void writeNode(Node const* node, proto::Node& message);

void writeSubgraph(Graph const* graph, proto::Graph& message) {
    for (ValueInfo const* input : graphInputs(graph)) {
        writeValue(input, false, *message.add_input());
    }
    for (ValueInfo const* output : graphOutputs(graph)) {
        writeValue(output, false, *message.add_output());
    }
    writeConstants(graphInitializers(graph), message);
    for (Node const* node : graphNodes(graph)) {
        writeNode(node, *message.add_node());
    }
}

void writeNode(Node const* node, proto::Node& message) {
    message.set_name(get<char const*>(nodeGetName, node));
    message.set_domain(get<char const*>(nodeGetDomain, node));
    message.set_op_type(get<char const*>(nodeGetOperatorType, node));
    for (ValueInfo const* input : nodeInputs(node)) {
        message.add_input(nameOf(input));
    }
    for (ValueInfo const* output : nodeOutputs(node)) {
        message.add_output(nameOf(output));
    }
    for (Attribute const* attribute : nodeAttributes(node)) {
        if (auto const type = get<AttributeType>(opAttrGetType, attribute); type != AttributeType::kGraph) {
            writeAttribute(attribute, type, *message.add_attribute());
        }
    }
    std::vector<Graph const*> subgraphs(get<size_t>(nodeGetNumSubgraphs, node));
    std::vector<char const*> names(subgraphs.size());
    check(subgraphs.empty() ? nullptr : nodeGetSubgraphs(node, subgraphs.data(), subgraphs.size(), names.data()));
    for (size_t index = 0; index < subgraphs.size(); ++index) {
        proto::Attribute& attribute = *message.add_attribute();
        attribute.set_name(names[index]);
        writeSubgraph(subgraphs[index], *attribute.mutable_g());
    }
    // ONNX Runtime lists them in the order of a hash table, and the bytes name the cached plan.
    std::sort(message.mutable_attribute()->pointer_begin(), message.mutable_attribute()->pointer_end(),
              [](proto::Attribute const* one, proto::Attribute const* other) { return one->name() < other->name(); });
}

void writeOpsets(Graph const* graph, proto::Model& message) {
    std::vector<char const*> domains(get<size_t>(graphGetNumOperatorSets, graph));
    Ints versions(domains.size());
    check(graphGetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
    for (size_t index = 0; index < domains.size(); ++index) {
        proto::Opset& opset = *message.add_opset_import();
        opset.set_domain(domains[index]);
        opset.set_version(versions[index]);
    }
}

} // namespace

ValueInfos valuesReadBy(Node const* node) {
    ValueInfos values = present(nodeInputs(node));
    ValueInfos captured = nodeImplicitInputs(node);
    std::ranges::sort(captured, {}, nameOf);
    values.insert(values.end(), captured.begin(), captured.end());
    return values;
}

ValueInfos valuesWrittenBy(Node const* node) { return present(nodeOutputs(node)); }

void checkWritable(Node const* node) {
    proto::Node unused;
    writeNode(node, unused);
    for (ValueInfo const* value : valuesReadBy(node)) {
        if (isConstant(value)) {
            checkHoldsNumbers(tensorInfoOf(value));
        }
    }
}

Piece::Piece(Graph const* graph, Nodes nodes, ValueInfos outputs)
    : graph(graph), nodes(std::move(nodes)), outputs(std::move(outputs)) {
    std::set<std::string> known;
    for (Node const* node : this->nodes) {
        for (ValueInfo const* value : valuesReadBy(node)) {
            if (known.insert(nameOf(value)).second) {
                (isConstant(value) ? constants : inputs).push_back(value);
            }
        }
        for (ValueInfo const* value : valuesWrittenBy(node)) {
            known.insert(nameOf(value));
        }
    }
}

std::string Piece::model() const {
    proto::Model message;
    writeOpsets(graph, message);
    proto::Graph& body = *message.mutable_graph();
    for (ValueInfo const* input : inputs) {
        writeValue(input, true, *body.add_input());
    }
    for (ValueInfo const* output : outputs) {
        writeValue(output, false, *body.add_output());
    }
    writeConstants(constants, body);
    for (Node const* node : nodes) {
        writeNode(node, *body.add_node());
    }
    if (message.ByteSizeLong() > INT32_MAX) {
        fail("its weights pass the 2 GiB that one piece of a model can have");
    }
    return message.SerializeAsString();
}

std::vector<std::string> Piece::inputNames() const {
    std::vector<std::string> names;
    std::ranges::transform(inputs, std::back_inserter(names), nameOf);
    return names;
}

bool Piece::hasRanks() const {
    return std::ranges::all_of(inputs, [](ValueInfo const* input) { return hasRank(tensorInfoOf(input)); });
}

std::string withRanks(std::string const& model, std::vector<size_t> const& ranks) {
    proto::Model message;
    message.ParseFromString(model);
    for (int index = 0; index < std::ssize(ranks); ++index) {
        proto::ValueInfo& input = *message.mutable_graph()->mutable_input(index);
        proto::TensorShape& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
        if (auto const rank = static_cast<int>(ranks[index]); shape.dim_size() != rank) {
            shape.clear_dim();
            while (shape.dim_size() < rank) {
                shape.add_dim();
            }
        }
    }
    return message.SerializeAsString();
}

std::string withoutShapes(std::string const& model) {
    proto::Model message;
    message.ParseFromString(model);
    for (proto::ValueInfo& input : *message.mutable_graph()->mutable_input()) {
        input.mutable_type()->mutable_tensor_type()->clear_shape();
    }
    return message.SerializeAsString();
}

} // namespace kiln::ort
