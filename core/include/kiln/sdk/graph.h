// Handles to a graph, its nodes and its values. They are cheap to copy, and throw kiln::Error.
#pragma once

#include <kiln/sdk/attributes.h>

namespace kiln {

class Node;

/// Shape rules give elements to tensors of up to this many.
constexpr int64_t kMaxSymbolicElements = 64;

class Value {
public:
    Value(ValueInfo const* info = nullptr) : mInfo(info) {}

    explicit operator bool() const { return mInfo != nullptr; }
    bool operator==(Value other) const { return mInfo == other.mInfo; }
    bool operator!=(Value other) const { return mInfo != other.mInfo; }
    ValueInfo const* info() const { return mInfo; }

    std::string name() const { return mInfo->name; }
    Type type() const { return mInfo->type; }
    Shape shape() const { return {mInfo->shape.begin(), mInfo->shape.end()}; }
    int64_t rank() const { return static_cast<int64_t>(mInfo->shape.size()); }
    /// A negative axis counts from the end.
    size_t axis(int64_t number) const {
        if (number < -rank() || number >= rank()) {
            fail("axis ", number, " is out of range for the shape ", mInfo->shape);
        }
        return static_cast<size_t>(number < 0 ? number + rank() : number);
    }
    Dim dim(int64_t number) const { return mInfo->shape[axis(number)]; }
    Dim count() const { return volume(mInfo->shape); }

    bool isInput() const { return mInfo->isInput; }
    bool isOutput() const { return mInfo->isOutput; }
    bool isConstant() const { return mInfo->data != nullptr; }
    template <typename Element = void>
    Element const* data() const {
        return static_cast<Element const*>(mInfo->data);
    }
    /// An element of a constant.
    double real(int64_t index = 0) const { return loadElement<double>(mInfo->data, type(), index); }
    int64_t integer(int64_t index = 0) const { return loadElement<int64_t>(mInfo->data, type(), index); }
    bool hasElements() const { return mInfo->hasElements; }
    Shape elements() const { return {mInfo->elements.begin(), mInfo->elements.end()}; }

    inline Node producer() const;
    inline std::vector<Node> users() const;
    /// The one node that uses it, when it is no graph output and has no storage type of its own, so that
    /// a fusion may take it away. Else null.
    inline Node soleUser() const;

private:
    ValueInfo const* mInfo;
};

using Values = std::vector<Value>;

class Node {
public:
    Node(NodeInfo const* info = nullptr) : mInfo(info) {}

    explicit operator bool() const { return mInfo != nullptr; }
    bool operator==(Node other) const { return mInfo == other.mInfo; }
    bool operator!=(Node other) const { return mInfo != other.mInfo; }
    NodeInfo const* info() const { return mInfo; }

    std::string op() const { return mInfo->op; }
    std::string name() const { return mInfo->name; }
    size_t inputCount() const { return mInfo->inputs.size(); }
    size_t outputCount() const { return mInfo->outputs.size(); }
    Value input(size_t index = 0) const {
        if (index >= inputCount()) {
            fail("input ", index, " is missing");
        }
        return mInfo->inputs[index];
    }
    Value output(size_t index = 0) const { return mInfo->outputs[index]; }
    Values inputs() const { return {mInfo->inputs.begin(), mInfo->inputs.end()}; }
    Values outputs() const { return {mInfo->outputs.begin(), mInfo->outputs.end()}; }
    Span<Dim> symbols() const { return mInfo->symbols; }

    /// False for a null node.
    template <typename Schema>
    bool is() const {
        return mInfo != nullptr && std::strcmp(mInfo->op, Schema::op()) == 0;
    }
    template <typename Schema>
    Schema as() const {
        return readAttributes<Schema>(mInfo->attributes);
    }

private:
    NodeInfo const* mInfo;
};

inline Node Value::producer() const { return mInfo->producer; }
inline std::vector<Node> Value::users() const { return {mInfo->users.begin(), mInfo->users.end()}; }
inline Node Value::soleUser() const {
    NodeInfo const* sole = nullptr;
    for (NodeInfo const* user : mInfo->users) {
        if (sole != nullptr && sole != user) {
            return {};
        }
        sole = user;
    }
    return mInfo->isOutput || mInfo->hasStorage ? nullptr : sole;
}

inline std::vector<ValueInfo const*> infosOf(Values const& values) {
    std::vector<ValueInfo const*> infos;
    for (Value const value : values) {
        infos.push_back(value.info());
    }
    return infos;
}

/// See VGraph for the contracts.
class Graph {
public:
    Graph(VGraph& graph, std::string name = "") : mGraph(&graph), mName(std::move(name)) {}

    VGraph& raw() const { return *mGraph; }
    /// The same graph, giving `name` to the nodes and constants that are added through it.
    Graph named(std::string name) const { return {*mGraph, std::move(name)}; }
    Graph subgraph() const { return {*mGraph->addSubgraph(), mName}; }
    Dim symbol(std::string const& name = "") const { return mGraph->symbol(name.c_str()); }

    Value input(std::string const& name, Type type, Shape const& shape) const {
        Checked checked;
        return checked(mGraph->addInput(name.c_str(), type, shape, checked));
    }
    void output(Value value, std::string const& name) const {
        Checked checked;
        checked(mGraph->markOutput(value.info(), name.c_str(), checked));
    }

    Value constant(Type type, Shape const& shape, void const* data, VObject* owner = nullptr) const {
        Checked checked;
        return checked(mGraph->addConstant(mName.c_str(), type, shape, data, owner, checked));
    }
    /// Takes over a vector of elements of `type`, without a copy.
    template <typename Element>
    Value constant(Type type, Shape const& shape, std::vector<Element> elements) const {
        if (volume(shape) * static_cast<int64_t>(sizeOf(type)) !=
            static_cast<int64_t>(elements.size() * sizeof(Element))) {
            fail("a ", type, " constant of shape ", shape, " got ", elements.size() * sizeof(Element), " bytes");
        }
        auto* const holder = new Holder<std::vector<Element>>(std::move(elements));
        return constant(type, shape, holder->held.data(), holder);
    }
    Value scalar(double number, Type type) const {
        double element = 0;
        storeElement(&element, type, 0, number);
        return constant(type, {}, &element);
    }

    Node addNode(std::string const& op, Span<Attribute> attributes, Values const& inputs) const {
        Checked checked;
        return checked(mGraph->addNode(op.c_str(), mName.c_str(), infosOf(inputs), attributes, checked));
    }
    template <typename Schema>
    Node addNode(Schema const& schema, Values const& inputs) const {
        std::vector<OwnedAttribute> const owned = writeAttributes(schema);
        std::vector<Attribute> attributes;
        attributes.reserve(owned.size());
        for (OwnedAttribute const& attribute : owned) {
            attributes.push_back(attribute.view());
        }
        return addNode(Schema::op(), attributes, inputs);
    }
    /// Adds a node and gives its first output.
    template <typename Schema>
    Value add(Schema const& schema, Values const& inputs) const {
        return addNode(schema, inputs).output();
    }
    Values addCopyOf(VGraph const& source, Values const& inputs) const {
        std::vector<ValueInfo const*> outputs(source.outputs().size());
        Checked checked;
        checked(mGraph->addCopyOf(source, infosOf(inputs), outputs.data(), checked));
        return {outputs.begin(), outputs.end()};
    }

    void require(Dim condition, std::string const& message) const {
        Checked checked;
        checked(mGraph->require(condition, message.c_str(), checked));
    }
    /// Null when it does not follow from constants alone.
    Value evaluate(Value value) const {
        Checked checked;
        return checked(mGraph->evaluate(value.info(), checked));
    }
    Shape readElements(Value value) const {
        Checked checked;
        Span<Dim> const elements = checked(mGraph->readElements(value.info(), checked));
        return {elements.begin(), elements.end()};
    }
    void replace(Value old, Value replacement) const {
        Checked checked;
        checked(mGraph->replace(old.info(), replacement.info(), checked));
    }
    std::vector<Node> nodes() const {
        Span<NodeInfo const*> const order = mGraph->nodes();
        return {order.begin(), order.end()};
    }

private:
    VGraph* mGraph;
    std::string mName;
};

} // namespace kiln
