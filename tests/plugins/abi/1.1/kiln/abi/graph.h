// The graph, as parsers, layers and tactics see it. Core implements and owns all of it.
#pragma once

#include <kiln/abi/dim.h>
#include <kiln/abi/program.h>

namespace kiln {

class VGraph;
struct NodeInfo;

/// `data` points at `count` items: Dim, double, char, Instruction, or one VGraph*.
enum class AttributeKind : int32_t { kDims, kReals, kBytes, kProgram, kGraph };

struct Attribute {
    char const* name;
    AttributeKind kind;
    void const* data;
    size_t count;
};

/// Stays at its address while its graph lives. Spans and names hold until the graph next changes.
struct ValueInfo {
    uint32_t size;
    Type type;
    char const* name;
    Span<Dim> shape;
    NodeInfo const* producer;    ///< Null for inputs and constants.
    Span<NodeInfo const*> users; ///< One entry for each use.
    void const* data;            ///< Row-major contents when they are constant, else null.
    Span<Dim> elements;          ///< Contents of a small integer or bool tensor, when `hasElements`.
    Type storage;                ///< The type it must be kept in, when `hasStorage`.
    bool hasElements;
    bool hasStorage;
    bool isInput;
    bool isOutput;
};

struct NodeInfo {
    uint32_t size;
    char const* op;
    char const* name;
    Span<ValueInfo const*> inputs;
    Span<ValueInfo const*> outputs;
    Span<Attribute> attributes;
    Span<Dim> symbols; ///< Sizes that only running this node tells.
    Type precision;    ///< The type it must compute in, when `hasPrecision`.
    bool hasPrecision;
};

struct GraphOutput {
    char const* name;
    ValueInfo const* value;
};

/// The one op that core itself adds: its output equals its input, in another type or layout.
constexpr char const* kConvertOp = "convert";
/// The op behind VGraph::readElements: it passes its input on, and has a symbol for each element.
constexpr char const* kReadOp = "read";

class VGraph : public VObject {
public:
    /// A size known at run time, at least 0. One name gives one symbol; "" gives a new one.
    virtual Dim symbol(char const* name) noexcept = 0;
    /// A dimension of an input of the top graph is a constant or a bare symbol. That of a subgraph may
    /// be any expression, or a new symbol that each call binds.
    virtual ValueInfo const* addInput(char const* name, Type type, Span<Dim> shape, VErrorSink& error) noexcept = 0;
    /// Copies `data` when `owner` is null. Else keeps the pointer, and releases `owner` when done with it.
    virtual ValueInfo const* addConstant(char const* name, Type type, Span<Dim> shape, void const* data, VObject* owner,
                                         VErrorSink& error) noexcept = 0;
    /// Copies the attributes and runs the op's shape rule. A name that is taken gets a suffix.
    virtual NodeInfo const* addNode(char const* op, char const* name, Span<ValueInfo const*> inputs,
                                    Span<Attribute> attributes, VErrorSink& error) noexcept = 0;
    /// Any value, under any number of names.
    virtual bool markOutput(ValueInfo const* value, char const* name, VErrorSink& error) noexcept = 0;
    /// For a kGraph attribute. It shares this graph's symbols and lifetime, and none of its values.
    virtual VGraph* addSubgraph() noexcept = 0;
    /// Copies what `source`'s outputs need into this graph, with `inputs` for its inputs, and writes one
    /// value for each of its outputs.
    virtual bool addCopyOf(VGraph const& source, Span<ValueInfo const*> inputs, ValueInfo const** outputs,
                           VErrorSink& error) noexcept = 0;

    virtual Span<ValueInfo const*> inputs() const noexcept = 0;
    virtual Span<GraphOutput> outputs() const noexcept = 0;
    /// The nodes that the outputs need, in running order. Holds until the next call.
    virtual Span<NodeInfo const*> nodes() const noexcept = 0;
    virtual bool hasOp(char const* op) const noexcept = 0;

    virtual void setName(ValueInfo const* value, char const* name) noexcept = 0;
    /// Keeps a floating value in `type`, whatever the build's precision.
    virtual void setStorage(ValueInfo const* value, Type type) noexcept = 0;
    virtual void setPrecision(NodeInfo const* node, Type type) noexcept = 0;
    /// Runs are refused with `message` unless `condition` is non-zero. Fails now if it never is.
    virtual bool require(Dim condition, char const* message, VErrorSink& error) noexcept = 0;

    /// Computes a value from constants, through the ops' references. Null, with no error, when it also
    /// depends on something else.
    virtual ValueInfo const* evaluate(ValueInfo const* value, VErrorSink& error) noexcept = 0;
    /// The elements of a small integer tensor of constant shape, for use in attributes. Where they are
    /// not known yet, the inputs behind them become shape inputs, or else they are read during the run.
    virtual Span<Dim> readElements(ValueInfo const* value, VErrorSink& error) noexcept = 0;

    /// Makes all users of `old`, and the outputs that name it, take `replacement`, of the same type and
    /// shape. Users that the running rewrite added are left alone. Nodes left unused are removed after it.
    virtual bool replace(ValueInfo const* old, ValueInfo const* replacement, VErrorSink& error) noexcept = 0;

protected:
    ~VGraph() = default;
};

} // namespace kiln
