#include "core/graph/copy.h"

#include "core/graph/evaluate.h"

#include <algorithm>

namespace kiln::core {
namespace {

class Copier {
public:
    Copier(GraphImpl const& source, GraphImpl& target, DimMap& dims) : mSource(source), mTarget(target), mDims(dims) {}

    /// Into an empty graph, with its inputs and outputs.
    void copyWhole() {
        std::vector<ValueInfo const*> inputs;
        for (ValueInfo const* input : mSource.inputs()) {
            ValueImpl& copy = mTarget.makeInput(input->name, input->type, mDims(input->shape));
            if (input->hasElements) {
                copy.setElements(mDims(input->elements));
            }
            inputs.push_back(&copy);
        }
        std::vector<ValueInfo const*> const outputs = copyBody(inputs);
        for (size_t index = 0; index < outputs.size(); ++index) {
            mTarget.makeOutput(outputs[index], mSource.outputs()[index].name);
        }
    }

    std::vector<ValueInfo const*> copyBody(Span<ValueInfo const*> inputs) {
        for (size_t index = 0; index < inputs.size(); ++index) {
            pair(mSource.inputs()[index], inputs[index]);
        }
        for (NodeImpl const* node : mSource.runningOrder()) {
            copyNode(*node);
        }
        for (Requirement const& requirement : mSource.requirements()) {
            if (mDims.covers(requirement.condition)) {
                mTarget.addRequirement(mDims(requirement.condition), requirement.message);
            }
        }
        std::vector<ValueInfo const*> outputs;
        for (GraphOutput const& output : mSource.outputs()) {
            outputs.push_back(imageOf(output.value));
        }
        return outputs;
    }

private:
    void pair(ValueInfo const* original, ValueInfo const* copy) {
        mImages[original] = copy;
        implOf(copy).isInner |= implOf(original).isInner;
        if (original->hasStorage) {
            mTarget.setStorage(copy, original->storage);
        }
    }

    ValueInfo const* imageOf(ValueInfo const* value) {
        if (mImages.find(value) == nullptr) {
            if (value->data == nullptr) {
                fail("tensor '", value->name, "' was used after a rewrite had removed it");
            }
            pair(value, &mTarget.makeConstant(value->name, value->type, value->shape, implOf(value).blob));
        }
        return mImages.at(value);
    }

    GraphImpl* copySubgraph(GraphImpl const& source) {
        GraphImpl* const copy = mTarget.addSubgraph();
        DimMap inner = mDims.inner();
        Copier(source, *copy, inner).copyWhole();
        return copy;
    }

    /// A branch may well be invalid at shapes for which it is never taken. Its sibling then stands in for
    /// it, so that the node has outputs, and a run that does take it is refused.
    GraphImpl* copyBranch(NodeImpl const& node, GraphImpl const& source) {
        try {
            return copySubgraph(source);
        } catch (Error const& error) {
            if (node.subgraphs.size() != 2) {
                throw;
            }
            GraphImpl* const standIn = copySubgraph(*node.subgraphs[node.subgraphs[0] == &source ? 1 : 0]);
            standIn->refuseCalls(error.what());
            return standIn;
        }
    }

    OwnedAttribute copyAttribute(NodeImpl const& node, Attribute attribute) {
        Shape dims;
        VGraph* subgraph = nullptr;
        if (attribute.kind == AttributeKind::kDims) {
            dims = mDims(itemsOf<Dim>(attribute, attribute.kind));
            attribute.data = dims.data();
        } else if (attribute.kind == AttributeKind::kGraph) {
            subgraph = copyBranch(node, *static_cast<GraphImpl*>(itemsOf<VGraph*>(attribute, attribute.kind)[0]));
            attribute.data = static_cast<void const*>(&subgraph);
        }
        return own(attribute);
    }

    /// Sizes that had to be read during the run may now follow from the shapes.
    bool skipsRead(NodeImpl const& node, ValueInfo const* input) {
        ValueInfo const* const known = input->hasElements ? input : evaluateConstant(implOf(input));
        if (known == nullptr || !known->hasElements) {
            return false;
        }
        mDims.bind(node.symbols, known->elements);
        pair(node.outputs[0], known);
        return true;
    }

    void copyNode(NodeImpl const& node) {
        std::vector<ValueInfo const*> inputs;
        for (ValueInfo const* input : node.inputs) {
            inputs.push_back(imageOf(input));
        }
        if (std::strcmp(node.op, kReadOp) == 0 && skipsRead(node, inputs[0])) {
            return;
        }
        std::vector<OwnedAttribute> attributes;
        for (Attribute const& attribute : node.attributes) {
            attributes.push_back(copyAttribute(node, attribute));
        }
        NodeImpl& copy = mTarget.makeNode(node.op, node.stem, inputs, std::move(attributes));
        if (copy.outputs.size() != node.outputs.size()) {
            fail(labelOf(node), " changed its number of outputs");
        }
        if (node.hasPrecision) {
            mTarget.setPrecision(&copy, node.precision);
        }
        for (size_t index = 0; index < node.outputs.size(); ++index) {
            ValueInfo const* const original = node.outputs[index];
            implOf(copy.outputs[index]).rename(original->name);
            pair(original, copy.outputs[index]);
            // The copy may need fewer symbols, so its outputs tell best what became of each.
            for (size_t axis = 0; axis < original->shape.size(); ++axis) {
                if (std::ranges::count(node.symbols, original->shape[axis]) > 0) {
                    mDims.bind(original->shape[axis], Value(copy.outputs[index]).dim(static_cast<int64_t>(axis)));
                }
            }
        }
        mDims.bind(node.symbols, copy.symbols);
    }

    GraphImpl const& mSource;
    GraphImpl& mTarget;
    DimMap& mDims;
    ValueMap<ValueInfo const*> mImages;
};

} // namespace

std::vector<ValueInfo const*> inlineGraph(GraphImpl const& source, GraphImpl& target, Span<ValueInfo const*> inputs) {
    if (inputs.size() != source.inputs().size()) {
        fail("a graph with ", source.inputs().size(), " inputs was given ", inputs.size());
    }
    DimMap dims(source.dims(), target.dims());
    for (size_t index = 0; index < inputs.size(); ++index) {
        ValueInfo const& formal = *source.inputs()[index];
        ValueImpl& actual = implOf(inputs[index]);
        std::string const mismatch = text("input '", formal.name, "' is ", formal.type, " ", formal.shape,
                                          ", but was given ", actual.type, " ", actual.shape);
        target.addRequirement(formal.type == actual.type && formal.shape.size() == actual.shape.size(), mismatch);
        dims.bind(formal.shape, actual.shape);
        for (size_t axis = 0; axis < formal.shape.size(); ++axis) {
            target.addRequirement(isEqual(dims(formal.shape[axis]), actual.shape[axis]), mismatch);
        }
        if (formal.hasElements) {
            dims.bind(formal.elements, elementsFor(actual));
        }
    }
    return Copier(source, target, dims).copyBody(inputs);
}

std::unique_ptr<GraphImpl> copyGraph(GraphImpl const& source,
                                     std::unordered_map<Atom const*, SymbolBounds> const& narrowed) {
    auto target = std::make_unique<GraphImpl>(source.opFinder());
    target->expectNodes(source.nodeCount());
    DimMap dims(source.dims(), target->dims());
    for (ValueInfo const* input : source.inputs()) {
        for (Span<Dim> const list : {input->shape, input->elements}) {
            for (Dim const dim : list) {
                if (auto const bounds = narrowed.find(asSymbol(dim)); bounds != narrowed.end()) {
                    dims.declare(*bounds->first, bounds->second);
                }
            }
        }
    }
    Copier(source, *target, dims).copyWhole();
    return target;
}

} // namespace kiln::core
