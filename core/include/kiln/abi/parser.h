// What libkiln_parsers offers: ONNX, Caffe and UFF models as graphs. Any number of parses may run at once.
#pragma once

#include <kiln/abi/graph.h>

namespace kiln {

/// kDetect goes by the contents, and names files that are no model for what they are.
enum class ModelFormat : int32_t { kDetect, kOnnx, kCaffe, kUff };

/// `bytes`, or the file at `path` when there are none. ONNX's external data is looked for beside `path`.
/// Bytes are not needed after the call; files of external data stay mapped while the graph lives.
struct ModelSource {
    char const* path;
    Span<char> bytes;
};

/// Every axis of an input, the batch included. A negative constant leaves that length as the model has
/// it, or makes it dynamic where the model only suggests one (Caffe, UFF).
struct InputShape {
    char const* input;
    Span<Dim> shape;
    /// UFF only: the graph's input is [N, C, spatial...], whatever order the model works in.
    bool channelsFirst;
};

/// A node that the parser has no rule for.
struct CustomNode {
    uint32_t size;
    char const* name;
    /// "" outside ONNX, and for its standard domain.
    char const* domain;
    /// A UFF operation comes without its leading underscore.
    char const* type;
    /// Absent optional inputs are left out.
    Span<ValueInfo const*> inputs;
    /// Integers are kDims, floats kReals, strings kBytes (a list joined by NULs), and a tensor is its
    /// elements. A UFF data type is the number of its kiln::Type.
    Span<Attribute> attributes;
    /// A Caffe layer's blobs, as constants.
    Span<ValueInfo const*> weights;
    size_t outputCount;
};

enum class ProblemKind : int32_t { kUnreadable, kInvalidGraph, kInvalidNode, kUnsupportedNode };

struct ParseProblem {
    uint32_t size;
    ProblemKind kind;
    /// The node's position in the model's top graph; -1, with an empty name and type, when there is none.
    int64_t index;
    char const* node;
    char const* type;
    /// A whole sentence, which names the node too.
    char const* message;
};

/// Implemented by the program. Frozen.
class VParseClient {
public:
    /// Asked only for an input that decides a rank or an attribute. Writes its elements, row-major and of
    /// the input's type, or gives false. It stays an input, but the graph is only right for that value.
    virtual bool inputValue(ValueInfo const& input, VByteSink& elements) noexcept = 0;
    /// Adds what `node` means to `graph` and writes node.outputCount values. False with no error declines,
    /// and the op named "domain.Type" is tried. Asked first for every Caffe layer, for ParseRequest::overriddenTypes
    /// and for a node with the attribute plugin_namespace, and else only for nodes without a rule.
    virtual bool addCustomNode(CustomNode const& node, VGraph& graph, ValueInfo const** outputs,
                               VErrorSink& error) noexcept = 0;
    /// Once for each tensor name that the top graph's inputs and nodes define, after a successful parse.
    virtual void tensor(char const* name, ValueInfo const* value) noexcept = 0;
    /// Once for each reason of a failed parse. The error sink then gets all of them as one report.
    virtual void problem(ParseProblem const& problem) noexcept = 0;
    virtual void warn(char const* message) noexcept = 0;

protected:
    ~VParseClient() = default;
};

/// The elements of an ONNX initializer, as its raw_data would hold them.
struct GivenInitializer {
    char const* name;
    Span<char> bytes;
};

/// All but `size` and `model` may be left empty.
struct ParseRequest {
    uint32_t size;
    ModelFormat format;
    ModelSource model;
    /// The .caffemodel of a Caffe model.
    ModelSource weights;
    /// Names that the model has no input for are ignored, with a warning.
    Span<InputShape> shapes;
    /// Caffe and UFF: unless 0, the first axis of the inputs that `shapes` does not name.
    Dim batch;
    /// Tensors to give instead of the model's own outputs. Only the nodes that they need are read.
    Span<char const*> outputs;
    /// Tensors to give besides.
    Span<char const*> extraOutputs;
    VParseClient* client;
    /// INT64 inputs and outputs of the graph are INT32; the work between them stays as it is.
    bool bindsInt64AsInt32;
    /// Caffe and UFF: weights are rounded to FP16. The graph stays in FP32.
    bool roundsWeightsToHalf;
    /// Takes the number of nodes in the model's top graph, as soon as the model has been read.
    size_t* nodeCount;
    /// ONNX: `shapes` win over the constant lengths that the model states, instead of having to agree with them.
    bool overridesShapes;
    /// The client is asked first for the nodes of these types, although the parser has rules for them.
    Span<char const*> overriddenTypes;
    /// ONNX: unless null, inputs and outputs of the type int4 are accepted as INT8, and each write gives the name of
    /// one.
    VByteSink* int4Tensors;
    /// ONNX: they take the place of the model's own elements, which need not be there.
    Span<GivenInitializer> initializers;
};

/// Takes a tensor that lives for the call.
class VTensorSink {
public:
    virtual void take(char const* name, Type type, Span<int64_t> shape, void const* elements) noexcept = 0;

protected:
    ~VTensorSink() = default;
};

} // namespace kiln

extern "C" {

/// Adds the model's inputs, nodes and outputs to `graph`, which is of no use after a failure.
KILN_EXPORT bool kilnParseModel(kiln::ParseRequest const* request, kiln::VGraph* graph,
                                kiln::VErrorSink* error) noexcept;
/// Reads an ONNX TensorProto (.pb) or a Caffe blob (.binaryproto).
KILN_EXPORT bool kilnParseTensor(kiln::ModelFormat format, kiln::ModelSource const* source, kiln::VTensorSink* tensor,
                                 kiln::VErrorSink* error) noexcept;
/// True when the format has a rule for operators of this type. Other ONNX domains are written "domain.Type".
KILN_EXPORT bool kilnSupportsOperator(kiln::ModelFormat format, char const* type) noexcept;
}
