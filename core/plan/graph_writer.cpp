#include "core/plan/stored_graph.h"

#include <algorithm>

namespace kiln::core {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

/// Lists expressions in the order of their first use, which is the order in which a reader can make them.
class DimTable {
public:
    explicit DimTable(FlatBufferBuilder& builder) : mBuilder(builder) {}

    stored::Dim operator()(Dim dim) {
        if (dim.isConstant()) {
            return constant(dim.value);
        }
        if (!mExpressions.contains(dim.value)) {
            stored::Dim const entry = foldDim(dim, *this);
            mExpressions.emplace(dim.value, entry);
        }
        return mExpressions.at(dim.value);
    }
    auto operator()(Span<Dim> dims) {
        std::vector<stored::Dim> converted;
        std::ranges::transform(dims, std::back_inserter(converted), [this](Dim dim) { return (*this)(dim); });
        return mBuilder.CreateVectorOfStructs(converted);
    }

    // The domain for foldDim().
    static stored::Dim constant(int64_t value) { return {value, false}; }
    stored::Dim apply(DimOp op, stored::Dim left, stored::Dim right) {
        return append(stored::CreateExpression(mBuilder, 0, 0, 0, 0, static_cast<int32_t>(op), &left, &right));
    }
    stored::Dim atom(Atom const& atom) {
        if (!mAtoms.contains(&atom)) {
            mAtoms.emplace(&atom, atom.isSymbol ? symbol(atom) : operation(atom));
        }
        return mAtoms.at(&atom);
    }

    std::vector<Offset<stored::Expression>> entries;

private:
    stored::Dim symbol(Atom const& atom) {
        return append(stored::CreateExpression(mBuilder, mBuilder.CreateString(atom.name), atom.range.min,
                                               atom.range.max, atom.optimum));
    }
    stored::Dim operation(Atom const& atom) {
        stored::Dim const left = (*this)(atom.left);
        return apply(atom.op, left, (*this)(atom.right));
    }
    stored::Dim append(Offset<stored::Expression> entry) {
        entries.push_back(entry);
        return {static_cast<int64_t>(entries.size()) - 1, true};
    }

    FlatBufferBuilder& mBuilder;
    std::unordered_map<int64_t, stored::Dim> mExpressions;
    std::unordered_map<Atom const*, stored::Dim> mAtoms;
};

// Parts are made in statements of their own: the order of arguments is unspecified, and plans are reproducible.
class GraphWriter {
public:
    GraphWriter(Catalog const& catalog, FlatBufferBuilder& builder, WeightTable& weights)
        : mCatalog(catalog), mBuilder(builder), mWeights(weights), mDims(builder) {}

    Offset<stored::Graph> write(GraphImpl const& graph, bool isTop) {
        std::vector<NodeImpl*> const order = graph.runningOrder();
        Numbers numbers;
        std::vector<Offset<stored::Value>> inputs;
        std::vector<Offset<stored::Value>> constants;
        for (ValueInfo const* input : graph.inputs()) {
            inputs.push_back(writeValue(*input, numbers));
        }
        auto const noteConstant = [&](ValueInfo const* value) {
            if (value->producer == nullptr && numbers.find(value) == nullptr) {
                constants.push_back(writeValue(*value, numbers));
            }
        };
        for (NodeImpl const* node : order) {
            std::ranges::for_each(node->inputs, noteConstant);
        }
        std::ranges::for_each(graph.outputs(), noteConstant, &GraphOutput::value);

        std::vector<Offset<stored::Node>> nodes;
        for (NodeImpl const* node : order) {
            nodes.push_back(writeNode(*node, numbers));
        }
        std::vector<Offset<stored::Output>> outputs;
        for (GraphOutput const& output : graph.outputs()) {
            outputs.push_back(stored::CreateOutputDirect(mBuilder, output.name, numbers.at(output.value)));
        }
        std::vector<Offset<stored::Requirement>> requirements;
        for (Requirement const& requirement : graph.requirements()) {
            stored::Dim const condition = mDims(requirement.condition);
            requirements.push_back(stored::CreateRequirementDirect(mBuilder, &condition, requirement.message.c_str()));
        }
        return stored::CreateGraphDirect(mBuilder, isTop ? &mDims.entries : nullptr, &inputs, &constants, &nodes,
                                         &outputs, &requirements);
    }

private:
    struct Numbers : ValueMap<uint32_t> {
        uint32_t next = 0;
    };

    Offset<stored::Value> writeValue(ValueInfo const& value, Numbers& numbers) {
        numbers[&value] = numbers.next++;
        auto const name = mBuilder.CreateString(value.name);
        int32_t const storage = value.hasStorage         ? static_cast<int32_t>(value.storage)
                                : implOf(&value).isInner ? kInnerStorage
                                                         : -1;
        if (value.producer != nullptr) {
            return stored::CreateValue(mBuilder, name, storage);
        }
        auto const shape = mDims(value.shape);
        auto const elements = value.isInput && value.hasElements ? mDims(value.elements) : 0;
        size_t const offset =
            value.isInput ? 0 : mWeights.add({static_cast<char const*>(value.data), implOf(&value).constantBytes()});
        return stored::CreateValue(mBuilder, name, storage, static_cast<int32_t>(value.type), shape, elements, offset);
    }

    Offset<stored::Attribute> writeAttribute(Attribute const& attribute) {
        auto const name = mBuilder.CreateString(attribute.name);
        auto const kind = static_cast<int32_t>(attribute.kind);
        switch (attribute.kind) {
        case AttributeKind::kDims:
            return stored::CreateAttribute(mBuilder, name, kind, mDims(itemsOf<Dim>(attribute, attribute.kind)));
        case AttributeKind::kReals:
            return stored::CreateAttribute(
                mBuilder, name, kind, 0,
                mBuilder.CreateVector(static_cast<double const*>(attribute.data), attribute.count));
        case AttributeKind::kBytes:
            return stored::CreateAttribute(mBuilder, name, kind, 0, 0,
                                           storeBytes(mBuilder, itemsOf<char>(attribute, attribute.kind)));
        case AttributeKind::kProgram: {
            std::vector<stored::Instruction> program;
            for (Instruction const& step : itemsOf<Instruction>(attribute, attribute.kind)) {
                program.emplace_back(static_cast<int32_t>(step.opcode), static_cast<int32_t>(step.type),
                                     step.operands[0], step.operands[1], step.operands[2], step.integer, step.real);
            }
            return stored::CreateAttribute(mBuilder, name, kind, 0, 0, 0, mBuilder.CreateVectorOfStructs(program));
        }
        case AttributeKind::kGraph: break;
        }
        auto const& subgraph = *static_cast<GraphImpl*>(itemsOf<VGraph*>(attribute, attribute.kind)[0]);
        return stored::CreateAttribute(mBuilder, name, kind, 0, 0, 0, 0, write(subgraph, false));
    }

    Offset<stored::Node> writeNode(NodeImpl const& node, Numbers& numbers) {
        std::vector<uint32_t> inputs;
        for (ValueInfo const* input : node.inputs) {
            inputs.push_back(numbers.at(input));
        }
        std::vector<Offset<stored::Attribute>> attributes;
        for (Attribute const& attribute : node.attributes) {
            attributes.push_back(writeAttribute(attribute));
        }
        auto const firstSymbol = static_cast<uint32_t>(mDims.entries.size());
        for (Dim const symbol : node.symbols) {
            mDims(symbol);
        }
        std::vector<Offset<stored::Value>> outputs;
        for (ValueInfo const* output : node.outputs) {
            outputs.push_back(writeValue(*output, numbers));
        }
        return stored::CreateNodeDirect(mBuilder, node.op, node.definition->version(),
                                        mCatalog.providerOf(*node.definition).c_str(), node.stem.c_str(),
                                        node.hasPrecision ? static_cast<int32_t>(node.precision) : -1, &inputs,
                                        &attributes, &outputs, firstSymbol, static_cast<uint32_t>(node.symbols.size()));
    }

    Catalog const& mCatalog;
    FlatBufferBuilder& mBuilder;
    WeightTable& mWeights;
    DimTable mDims;
};

} // namespace

Offset<stored::Graph> storeGraph(GraphImpl const& graph, Catalog const& catalog, FlatBufferBuilder& builder,
                                 WeightTable& weights) {
    return GraphWriter(catalog, builder, weights).write(graph, true);
}

} // namespace kiln::core
