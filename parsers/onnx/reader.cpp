// From ONNX's protobuf messages to a Model.
#include "kiln_onnx.pb.h"
#include "parsers/formats.h"
#include "parsers/onnx/survey.h"
#include "parsers/onnx/tensor_reader.h"
#include "parsers/onnx/text_forms.h"
#include "parsers/onnx/types.h"

namespace kiln::parsers::onnx {

namespace {

constexpr int64_t kFirstOpset = 7;
constexpr int64_t kLastOpset = 29;

template <typename Item>
using Repeated = google::protobuf::RepeatedPtrField<Item>;

std::string domainName(std::string const& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string withOverload(std::string const& type, std::string const& overload) {
    return overload.empty() ? type : type + ":" + overload;
}

Opsets readOpsets(Repeated<proto::Opset> const& imports, Opsets opsets) {
    for (proto::Opset const& opset : imports) {
        opsets[domainName(opset.domain())] = opset.version();
    }
    if (opsets.contains("") && (opsets[""] < kFirstOpset || opsets[""] > kLastOpset)) {
        fail("the model is of opset ", opsets[""], ", but Kiln reads ", kFirstOpset, " to ", kLastOpset,
             "; convert it with onnx.version_converter");
    }
    return opsets;
}

SourceInput readInput(proto::ValueInfo const& info) {
    proto::TensorType const& tensor = info.type().tensor_type();
    DataType const type = dataType(tensor.elem_type());
    SourceInput input{info.name(), type.type.value_or(Type::kFloat32)};
    if (!type.isNative()) {
        input.foreignType = info.type().has_tensor_type() ? type.name : "sequence, map or optional";
    }
    if (tensor.has_shape()) {
        input.shape.emplace();
        for (proto::Dimension const& dim : tensor.shape().dim()) {
            input.shape->push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
        }
    }
    return input;
}

class Reader {
public:
    Reader(std::string const& path, Span<GivenInitializer> initializers) : mTensors(path) {
        for (GivenInitializer const& given : initializers) {
            mGiven[given.name] = given.bytes;
        }
    }

    void requireGivenWereUsed() const {
        if (!mGiven.empty()) {
            fail("the model has no initializer named '", mGiven.begin()->first, "'");
        }
    }

    SourceGraph readGraph(proto::Graph& message) {
        SourceGraph graph;
        for (proto::Tensor& tensor : *message.mutable_initializer()) {
            if (auto const given = mGiven.extract(tensor.name())) {
                tensor.clear_data_location();
                tensor.mutable_raw_data()->assign(given.mapped().begin(), given.mapped().end());
            }
            graph.constants[tensor.name()] = mTensors.read(tensor);
        }
        for (proto::SparseTensor& sparse : *message.mutable_sparse_initializer()) {
            graph.constants[sparse.values().name()] = mTensors.read(sparse);
        }
        for (proto::ValueInfo const& input : message.input()) {
            // Old exporters list every weight as an input too.
            (graph.constants.contains(input.name()) ? graph.optionalInputs : graph.inputs).push_back(readInput(input));
        }
        for (proto::ValueInfo const& output : message.output()) {
            graph.outputs.push_back(output.name());
            if (DataType const type = dataType(output.type().tensor_type().elem_type()); type.foreignBits != 0) {
                graph.foreignOutputs[output.name()] = type.name;
            }
        }
        graph.nodes = readNodes(*message.mutable_node());
        return graph;
    }

    SourceFunction readFunction(proto::Function& message, Opsets const& modelOpsets) {
        SourceFunction function{.opsets = readOpsets(message.opset_import(), modelOpsets),
                                .defaults = readAttributes(*message.mutable_attribute_proto())};
        for (std::string const& input : message.input()) {
            function.body.inputs.push_back({input});
        }
        function.body.outputs.assign(message.output().begin(), message.output().end());
        function.body.nodes = readNodes(*message.mutable_node());
        return function;
    }

private:
    std::vector<SourceNode> readNodes(Repeated<proto::Node>& messages) {
        std::vector<SourceNode> nodes;
        nodes.reserve(messages.size());
        for (proto::Node& node : messages) {
            nodes.push_back({node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name(),
                             domainName(node.domain()),
                             withOverload(node.op_type(), node.overload()),
                             {node.input().begin(), node.input().end()},
                             {node.output().begin(), node.output().end()},
                             readAttributes(*node.mutable_attribute())});
        }
        return nodes;
    }

    SourceAttributes readAttributes(Repeated<proto::Attribute>& messages) {
        SourceAttributes attributes;
        for (proto::Attribute& message : messages) {
            SourceAttribute& attribute = attributes[message.name()];
            attribute.integers.assign(message.ints().begin(), message.ints().end());
            attribute.reals.assign(message.floats().begin(), message.floats().end());
            attribute.strings.assign(message.strings().begin(), message.strings().end());
            attribute.reference = message.ref_attr_name();
            // Writers that follow proto3 leave a zero out; the oldest ones leave the type out.
            if (message.has_type() ? message.type() == proto::Attribute::INT : message.has_i()) {
                attribute.integers = {message.i()};
            } else if (message.has_type() ? message.type() == proto::Attribute::FLOAT : message.has_f()) {
                attribute.reals = {message.f()};
            } else if (message.has_type() ? message.type() == proto::Attribute::STRING : message.has_s()) {
                attribute.strings = {message.s()};
            } else if (message.has_t()) {
                attribute.tensor = mTensors.read(*message.mutable_t());
            } else if (message.has_sparse_tensor()) {
                attribute.tensor = mTensors.read(*message.mutable_sparse_tensor());
            } else if (message.has_g()) {
                attribute.graph = std::make_shared<SourceGraph>(readGraph(*message.mutable_g()));
            }
        }
        return attributes;
    }

    TensorReader mTensors;
    /// Those that have not been met yet.
    std::map<std::string, Span<char>> mGiven;
};

} // namespace

Model readModel(Source const& given, Span<GivenInitializer> initializers) {
    Source const source = inBinaryForm(given);
    Survey const withinLimit(source.bytes.span);
    proto::Model message;
    source.decode(message, "an ONNX model");
    if (!message.has_graph() || message.opset_import_size() == 0) {
        fail(source.label(), " is not an ONNX model: it has no ", message.has_graph() ? "opset" : "graph");
    }
    Reader reader(source.path, initializers);
    Model model{.opsets = readOpsets(message.opset_import(), {})};
    model.graph = reader.readGraph(*message.mutable_graph());
    for (proto::Function& function : *message.mutable_functions()) {
        SourceNode const caller{.domain = domainName(function.domain()),
                                .type = withOverload(function.name(), function.overload())};
        model.functions[caller.qualifiedType()] = reader.readFunction(function, model.opsets);
    }
    reader.requireGivenWereUsed();
    return model;
}

Names externalFiles(Source const& source) {
    Survey const survey(inBinaryForm(source).bytes.span);
    Names paths;
    for (std::string const& location : survey.locations()) {
        paths.push_back(externalPath(source.path, location));
    }
    return paths;
}

NamedTensor readTensor(Source const& source) {
    proto::Tensor message;
    source.decode(message, "an ONNX tensor");
    return {message.name(), TensorReader(source.path).read(message)};
}

} // namespace kiln::parsers::onnx
