// Adding to a graph.
#include "core/graph/graph.h"

#include "core/graph/copy.h"
#include "core/graph/evaluate.h"
#include "core/graph/inference.h"
#include "core/graph/limits.h"

#include <algorithm>

namespace kiln::core {
namespace {

void checkTensor(std::string const& name, Type type, Span<Dim> shape) {
    if (static_cast<uint32_t>(type) >= kTypeCount) {
        fail("tensor '", name, "' has the unknown type ", static_cast<int>(type));
    }
    if (shape.size() > kMaxRank) {
        fail("tensor '", name, "' has ", shape.size(), " axes; the limit is ", kMaxRank);
    }
    // An empty axis does not excuse the others: their product is still a stride.
    auto leastBytes = static_cast<int64_t>(sizeOf(type));
    for (Dim const dim : shape) {
        if (rangeOf(dim).max < 0) {
            fail("tensor '", name, "' has a negative length: ", shape);
        }
        leastBytes = applyToConstants(DimOp::kMultiply, leastBytes, std::max<int64_t>(rangeOf(dim).min, 1));
    }
    if (leastBytes > kMaxTensorBytes) {
        fail("tensor '", name, "' of shape ", shape, " is over the limit of ", kMaxTensorBytes, " bytes");
    }
}

} // namespace

GraphImpl::GraphImpl(OpFinder findOp) : mFamily(std::make_shared<Family>()) { mFamily->findOp = std::move(findOp); }

GraphImpl::GraphImpl(std::shared_ptr<Family> family, int depth) : mFamily(std::move(family)), mDepth(depth) {}

void GraphImpl::release() noexcept {
    if (!isSubgraph()) {
        delete this;
    }
}

GraphImpl* GraphImpl::addSubgraph() noexcept {
    return mSubgraphs.emplace_back(new GraphImpl(mFamily, mDepth + 1)).get();
}

Dim GraphImpl::symbol(char const* name) noexcept {
    if (*name == '\0') {
        return dims().addSymbol("", kAnyLength, 1);
    }
    auto const [entry, isNew] = mFamily->namedSymbols.try_emplace(name);
    if (isNew) {
        entry->second = dims().addSymbol(name, kAnyLength, 1);
    }
    return entry->second;
}

void GraphImpl::checkDims(Span<Dim> given) const {
    if (std::ranges::any_of(given, [this](Dim dim) { return !dim.isConstant() && dim.pool != &dims(); })) {
        fail(given, " has a size that belongs to another graph");
    }
}

ValueImpl& GraphImpl::member(ValueInfo const* value) const {
    if (value == nullptr) {
        fail("a tensor is null");
    }
    if (implOf(value).graph != this) {
        fail("tensor '", value->name, "' belongs to another graph");
    }
    return implOf(value);
}

ValueImpl& GraphImpl::makeValue(std::string const& name, Type type, Span<Dim> shape) {
    checkDims(shape);
    checkTensor(name, type, shape);
    ValueImpl& value = mValues.emplace_back();
    value.size = sizeof(ValueInfo);
    value.graph = this;
    value.id = mValues.size() - 1;
    value.type = type;
    value.rename(name);
    value.ownShape.assign(shape.begin(), shape.end());
    value.shape = value.ownShape;
    return value;
}

ValueImpl& GraphImpl::makeInput(std::string const& name, Type type, Span<Dim> shape) {
    if (!isSubgraph()) {
        if (mInputNames.contains(name)) {
            fail("two inputs are named '", name, "'");
        }
        if (std::ranges::any_of(shape, [](Dim dim) { return !dim.isConstant() && asSymbol(dim) == nullptr; })) {
            fail("input '", name, "' has the shape ", shape, ", but each length must be a constant or a symbol");
        }
    }
    ValueImpl& value = makeValue(name, type, shape);
    value.isInput = true;
    mInputs.push_back(&value);
    mInputNames.insert(name);
    return value;
}

ValueImpl& GraphImpl::makeConstant(std::string const& name, Type type, Span<Dim> shape, Blob blob) {
    ValueImpl& value = makeFolded(name, type, shape, std::move(blob));
    folding().allowFor(value.constantBytes());
    return value;
}

ValueImpl& GraphImpl::makeFolded(std::string const& name, Type type, Span<Dim> shape, Blob blob) {
    ValueImpl& value = makeValue(name, type, shape);
    int64_t const count = toInt(volume(shape));
    bool const isUsable = blob != nullptr && reinterpret_cast<uintptr_t>(blob.get()) % sizeOf(type) == 0;
    value.blob = isUsable ? std::move(blob) : copyToBlob(blob.get(), value.constantBytes());
    value.data = value.blob.get();
    if (!isFloat(type) && count <= kMaxSymbolicElements) {
        Shape elements;
        for (int64_t index = 0; index < count; ++index) {
            elements.emplace_back(Value(&value).integer(index));
        }
        value.setElements(std::move(elements));
    }
    return value;
}

void GraphImpl::giveName(NodeImpl& node, std::string const& name) {
    auto& names = mFamily->names;
    auto const known = names.find(name);
    node.stem = known != names.end() ? known->second.stem : name;
    node.ownName = node.stem;
    while (!names.try_emplace(node.ownName, Family::Name{node.stem, 1}).second) {
        node.ownName = text(node.stem, "#", ++names[node.stem].uses);
    }
    node.name = node.ownName.c_str();
}

void GraphImpl::adoptAttributes(NodeImpl& node, std::vector<OwnedAttribute> attributes) {
    node.ownAttributes = std::move(attributes);
    for (OwnedAttribute const& owned : node.ownAttributes) {
        node.attributeViews.push_back(owned.view());
        if (owned.kind == AttributeKind::kGraph) {
            auto* const subgraph = static_cast<GraphImpl*>(detail::onlyItem<VGraph*>(owned.view(), owned.kind));
            if (subgraph == nullptr || subgraph->mFamily != mFamily || subgraph->mDepth <= mDepth) {
                fail("attribute '", owned.name, "' is no subgraph of this graph");
            }
            node.subgraphs.push_back(subgraph);
        }
    }
    node.attributes = node.attributeViews;
    checkDims(attributeDims(node));
    findBinders(node, node);
}

/// Notes the nodes of this graph whose symbols `user` needs. That is `node`, or lies within it.
void GraphImpl::findBinders(NodeImpl& node, NodeImpl const& user) {
    if (mBinders.empty()) {
        return;
    }
    Shape used = attributeDims(user);
    for (GraphImpl const* subgraph : user.subgraphs) {
        for (ValueInfo const* input : subgraph->mInputs) {
            used.insert(used.end(), input->shape.begin(), input->shape.end());
        }
        for (NodeImpl const* inner : subgraph->runningOrder()) {
            findBinders(node, *inner);
        }
    }
    for (Dim const dim : used) {
        for (Atom const* symbol : symbolsOf(dim)) {
            auto const binder = mBinders.find(symbol);
            if (binder != mBinders.end() && std::ranges::count(node.binders, binder->second) == 0) {
                node.binders.push_back(binder->second);
                ++binder->second->dependents;
            }
        }
    }
}

NodeImpl& GraphImpl::makeNode(std::string const& op, std::string const& name, Span<ValueInfo const*> inputs,
                              std::vector<OwnedAttribute> attributes) {
    VOp const* const definition = findOp(op);
    if (definition == nullptr) {
        fail("node '", name, "': no plugin defines the op '", op, "'");
    }
    if (mDepth > kMaxSubgraphDepth) {
        fail("the graph is over the limit of ", kMaxSubgraphDepth, " nested subgraphs");
    }
    if (++mFamily->nodeCount > kMaxNodes) {
        fail("the graph is over the limit of ", kMaxNodes, " nodes");
    }
    NodeImpl& node = mNodes.emplace_back();
    node.size = sizeof(NodeInfo);
    node.id = mNodes.size() - 1;
    node.definition = definition;
    node.op = definition->name();
    node.isRemoved = true;
    giveName(node, name.empty() ? op : name);
    try {
        for (ValueInfo const* input : inputs) {
            node.ownInputs.push_back(&member(input));
        }
        node.inputs = node.ownInputs;
        adoptAttributes(node, std::move(attributes));
        Inferred inferred = infer(node, dims());
        for (Requirement const& requirement : inferred.requirements) {
            addRequirement(requirement.condition, text(labelOf(node), ": ", requirement.message));
        }
        for (Inferred::Output& output : inferred.outputs) {
            size_t const index = node.ownOutputs.size();
            ValueImpl& value =
                makeValue(index == 0 ? node.ownName : text(node.ownName, ":", index), output.type, output.shape);
            if (output.elements) {
                value.setElements(std::move(*output.elements));
            }
            value.producer = &node;
            node.ownOutputs.push_back(&value);
        }
        node.ownSymbols = std::move(inferred.symbols);
    } catch (Error const& error) {
        fail(labelOf(node), ": ", error.what());
    }
    node.outputs = node.ownOutputs;
    node.symbols = node.ownSymbols;
    node.isRemoved = false;
    for (Dim const symbol : node.symbols) {
        mBinders[asSymbol(symbol)] = &node;
    }
    node.userPositions.resize(node.inputs.size());
    for (uint32_t port = 0; port < node.inputs.size(); ++port) {
        node.joinUsers(port);
    }
    return node;
}

void GraphImpl::makeOutput(ValueInfo const* value, std::string const& name) {
    ValueImpl& output = member(value);
    auto const [stored, isNew] = mOutputNames.insert(name);
    if (!isNew && !isSubgraph()) {
        fail("two outputs are named '", name, "'");
    }
    output.isOutput = true;
    output.outputNumbers.push_back(mOutputs.size());
    mOutputs.push_back({stored->c_str(), value});
}

void GraphImpl::addRequirement(Dim condition, std::string const& message) {
    checkDims({&condition, 1});
    if (condition == 0) {
        fail(message);
    }
    if (!condition.isConstant() && mRequired.insert(condition.value).second) {
        mRequirements.push_back({condition, message});
        // It can only be checked if the nodes that tell its sizes run, whether or not an output needs them.
        for (Atom const* symbol : symbolsOf(condition)) {
            if (auto const binder = mBinders.find(symbol); binder != mBinders.end()) {
                ++binder->second->dependents;
            }
        }
        if (optimumOf(condition) == 0) {
            mConflicting.insert(symbolsOf(condition).begin(), symbolsOf(condition).end());
        }
    }
}

ValueInfo const* GraphImpl::addInput(char const* name, Type type, Span<Dim> shape, VErrorSink& error) noexcept {
    return guard(error, [&] { return &makeInput(name, type, shape); });
}

ValueInfo const* GraphImpl::addConstant(char const* name, Type type, Span<Dim> shape, void const* data, VObject* owner,
                                        VErrorSink& error) noexcept {
    return guard(error, [&] {
        std::shared_ptr<VObject> const kept = Owned<VObject>(owner);
        checkTensor(name, type, shape);
        size_t const bytes = static_cast<size_t>(toInt(volume(shape))) * sizeOf(type);
        if (data == nullptr && bytes > 0) {
            fail("constant '", name, "' has no data");
        }
        return &makeConstant(name, type, shape,
                             kept ? Blob(kept, static_cast<char const*>(data)) : copyToBlob(data, bytes));
    });
}

NodeInfo const* GraphImpl::addNode(char const* op, char const* name, Span<ValueInfo const*> inputs,
                                   Span<Attribute> attributes, VErrorSink& error) noexcept {
    return guard(error, [&] {
        std::vector<OwnedAttribute> owned;
        std::ranges::transform(attributes, std::back_inserter(owned), own);
        return &makeNode(op, name, inputs, std::move(owned));
    });
}

bool GraphImpl::markOutput(ValueInfo const* value, char const* name, VErrorSink& error) noexcept {
    return guard(error, [&] { return makeOutput(value, name), true; });
}

bool GraphImpl::addCopyOf(VGraph const& source, Span<ValueInfo const*> inputs, ValueInfo const** outputs,
                          VErrorSink& error) noexcept {
    return guard(error, [&] {
        for (ValueInfo const* input : inputs) {
            member(input);
        }
        std::ranges::copy(inlineGraph(static_cast<GraphImpl const&>(source), *this, inputs), outputs);
        return true;
    });
}

void GraphImpl::setStorage(ValueInfo const* value, Type type) noexcept {
    if (isFloat(value->type) && isFloat(type)) {
        implOf(value).storage = type;
        implOf(value).hasStorage = true;
    }
}

void GraphImpl::setPrecision(NodeInfo const* node, Type type) noexcept {
    implOf(node).precision = type;
    implOf(node).hasPrecision = true;
}

bool GraphImpl::require(Dim condition, char const* message, VErrorSink& error) noexcept {
    return guard(error, [&] { return addRequirement(condition, message), true; });
}

ValueInfo const* GraphImpl::evaluate(ValueInfo const* value, VErrorSink& error) noexcept {
    return guard(error, [&] { return evaluateConstant(member(value)); });
}

Span<Dim> GraphImpl::readElements(ValueInfo const* value, VErrorSink& error) noexcept {
    return guard(error, [&] { return elementsFor(member(value)); });
}

} // namespace kiln::core
