#include "core/plan/stored_graph.h"

namespace kiln::core {
namespace {

void expect(bool isSound) {
    if (!isSound) {
        fail("the file is damaged: its graph is malformed");
    }
}

template <typename Table>
Table const& present(Table const* table) {
    expect(table != nullptr);
    return *table;
}

template <typename Enum>
Enum enumOf(int32_t number, Enum last) {
    expect(number >= 0 && number <= static_cast<int32_t>(last));
    return static_cast<Enum>(number);
}

Type typeOf(int32_t number) { return enumOf(number, static_cast<Type>(kTypeCount - 1)); }

/// Nodes are added as any parser adds them, so their shape rules check what the file says.
class GraphReader {
public:
    GraphReader(stored::Graph const& top, Bytes const& weights, Platform const& platform, DimPool& pool)
        : mEntries(present(top.dims())), mWeights(weights), mPlatform(platform), mPool(pool) {}

    void read(stored::Graph const& source, GraphImpl& graph) {
        Values values;
        for (stored::Value const* input : *source.inputs()) {
            ValueImpl& value = graph.makeInput(input->name()->str(), typeOf(input->type()), dimsOf(input->shape()));
            if (input->elements() != nullptr) {
                value.setElements(dimsOf(input->elements()));
            }
            keep(*input, value, values);
        }
        for (stored::Value const* constant : *source.constants()) {
            Type const type = typeOf(constant->type());
            Shape const shape = dimsOf(constant->shape());
            auto const bytes = static_cast<size_t>(toInt(volume(shape) * static_cast<int64_t>(sizeOf(type))));
            keep(*constant, graph.makeConstant("", type, shape, mWeights.part(constant->offset(), bytes).data), values);
        }
        for (stored::Node const* node : *source.nodes()) {
            readNode(*node, graph, values);
        }
        for (stored::Output const* output : *source.outputs()) {
            graph.makeOutput(valueAt(values, output->value()), output->name()->str());
        }
        for (stored::Requirement const* requirement : *source.requirements()) {
            Dim const condition = dimOf(*requirement->condition());
            std::string const message = requirement->message()->str();
            condition == 0 ? graph.refuseCalls(message) : graph.addRequirement(condition, message);
        }
    }

private:
    using Values = std::vector<ValueInfo const*>;

    static ValueInfo const* valueAt(Values const& values, uint32_t number) {
        expect(number < values.size());
        return values[number];
    }

    static void keep(stored::Value const& source, ValueImpl& value, Values& values) {
        value.rename(source.name()->str());
        value.isInner = source.storage() == kInnerStorage;
        if (source.storage() >= 0) {
            value.graph->setStorage(&value, typeOf(source.storage()));
        }
        values.push_back(&value);
    }

    Dim madeDim(stored::Dim const& dim) const {
        expect(!dim.is_expression() || static_cast<uint64_t>(dim.value()) < mDims.size());
        return dim.is_expression() ? mDims[static_cast<size_t>(dim.value())] : Dim(dim.value());
    }

    void makeDims(uint64_t count) {
        expect(count <= mEntries.size());
        while (mDims.size() < count) {
            stored::Expression const& entry = *mEntries[static_cast<uint32_t>(mDims.size())];
            expect(entry.min() <= entry.max());
            mDims.push_back(entry.name() != nullptr
                                ? mPool.addSymbol(entry.name()->str(), {entry.min(), entry.max()}, entry.optimum())
                                : mPool.apply(enumOf(entry.op(), DimOp::kBroadcast), madeDim(present(entry.left())),
                                              madeDim(present(entry.right()))));
        }
    }

    Dim dimOf(stored::Dim const& dim) {
        makeDims(dim.is_expression() ? static_cast<uint64_t>(dim.value()) + 1 : 0);
        return madeDim(dim);
    }

    Shape dimsOf(flatbuffers::Vector<stored::Dim const*> const* dims) {
        Shape shape;
        for (stored::Dim const* dim : alignedList(dims)) {
            shape.push_back(dimOf(*dim));
        }
        return shape;
    }

    OwnedAttribute readAttribute(stored::Attribute const& source, GraphImpl& graph) {
        AttributeKind const kind = enumOf(source.kind(), AttributeKind::kGraph);
        auto const from = [&](auto const& items) {
            return own({source.name()->c_str(), kind, items.data(), items.size()});
        };
        switch (kind) {
        case AttributeKind::kDims: return from(dimsOf(source.dims()));
        case AttributeKind::kReals: return from(alignedList(source.reals()));
        case AttributeKind::kBytes: return from(present(source.bytes()));
        case AttributeKind::kProgram: {
            Program program;
            for (stored::Instruction const* step : alignedList(source.program())) {
                program.push_back({static_cast<Opcode>(step->opcode()),
                                   typeOf(step->type()),
                                   {step->first(), step->second(), step->third()},
                                   0,
                                   step->integer(),
                                   step->real()});
            }
            return from(program);
        }
        case AttributeKind::kGraph: break;
        }
        GraphImpl* const subgraph = graph.addSubgraph();
        read(present(source.graph()), *subgraph);
        return from(std::vector<VGraph*>{subgraph});
    }

    void checkOp(stored::Node const& source, GraphImpl const& graph) const {
        VOp const* const op = graph.findOp(source.op()->str());
        if (op == nullptr || op->version() < source.version()) {
            fail("node '", source.name()->str(), "' needs the op '", source.op()->str(), "' of the plugin '",
                 source.plugin()->str(), "'", op != nullptr ? text(" in version ", source.version()) : "",
                 ", which is not in ", mPlatform.folders());
        }
    }

    void readNode(stored::Node const& source, GraphImpl& graph, Values& values) {
        checkOp(source, graph);
        Values inputs;
        for (uint32_t const number : *source.inputs()) {
            inputs.push_back(valueAt(values, number));
        }
        std::vector<OwnedAttribute> attributes;
        for (stored::Attribute const* attribute : *source.attributes()) {
            attributes.push_back(readAttribute(*attribute, graph));
        }
        NodeImpl const& node = graph.makeNode(source.op()->str(), source.name()->str(), inputs, std::move(attributes));
        expect(node.outputs.size() == source.outputs()->size() && node.symbols.size() == source.symbol_count());
        if (source.precision() >= 0) {
            graph.setPrecision(&node, typeOf(source.precision()));
        }
        if (!node.symbols.empty()) {
            makeDims(source.first_symbol());
            expect(mDims.size() == source.first_symbol());
            mDims.insert(mDims.end(), node.symbols.begin(), node.symbols.end());
        }
        for (uint32_t index = 0; index < node.outputs.size(); ++index) {
            keep(*source.outputs()->Get(index), implOf(node.outputs[index]), values);
        }
    }

    flatbuffers::Vector<flatbuffers::Offset<stored::Expression>> const& mEntries;
    Bytes const& mWeights;
    Platform const& mPlatform;
    DimPool& mPool;
    Shape mDims;
};

} // namespace

void restoreGraph(stored::Graph const& source, Bytes const& weights, Platform const& platform, GraphImpl& graph) {
    GraphReader(source, weights, platform, graph.dims()).read(source, graph);
}

} // namespace kiln::core
