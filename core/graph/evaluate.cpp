#include "core/graph/evaluate.h"

#include "core/graph/cancellation.h"
#include "core/graph/host_run.h"
#include "core/graph/inference.h"

#include <algorithm>

namespace kiln::core {
namespace {

/// The inputs of the graph that `value` depends on other than through what `isGiven`; at most `limit`.
std::vector<ValueImpl*> inputsBehind(ValueImpl& value, bool (*isGiven)(ValueInfo const&), size_t limit) {
    std::vector<ValueImpl*> found;
    std::unordered_set<ValueInfo const*> seen;
    std::vector<ValueInfo const*> pending{&value};
    while (!pending.empty() && found.size() < limit) {
        ValueInfo const* const next = pending.back();
        pending.pop_back();
        if (isGiven(*next) || !seen.insert(next).second) {
            continue;
        }
        if (next->producer == nullptr) {
            found.push_back(&implOf(next));
        } else {
            pending.insert(pending.end(), next->producer->inputs.begin(), next->producer->inputs.end());
        }
    }
    return found;
}

bool hasData(ValueInfo const& value) { return value.data != nullptr; }
bool isKnown(ValueInfo const& value) { return value.data != nullptr || value.hasElements; }

bool canHaveElements(ValueInfo const& value) {
    return !isFloat(value.type) && isStatic(value.shape) && toInt(volume(value.shape)) <= kMaxSymbolicElements;
}

/// Makes shape inputs of the inputs behind `value`, if that gives it elements.
bool bindToShapeInputs(ValueImpl& value) {
    std::vector<ValueImpl*> changed = inputsBehind(value, isKnown, SIZE_MAX);
    if (value.graph->isSubgraph() || changed.empty() ||
        !std::ranges::all_of(changed, [](ValueImpl const* input) { return canHaveElements(*input); })) {
        return false;
    }
    DimPool& dims = value.graph->dims();
    for (ValueImpl* input : changed) {
        Shape elements;
        for (int64_t index = 0; index < toInt(volume(input->shape)); ++index) {
            elements.push_back(dims.addSymbol(text(input->name, "[", index, "]"), kAnyInteger, 1));
        }
        input->setElements(std::move(elements));
    }
    ValueInfo const* const wanted = &value;
    // These nodes may never run, so what they would refuse, such as a divisor of 0, is checked with the shapes.
    std::vector<Requirement> requirements;
    for (NodeImpl const* node : GraphImpl::orderFor({&wanted, 1}, isKnown)) {
        Inferred inferred = infer(*node, dims);
        for (auto const& [condition, message] : inferred.requirements) {
            if (node->symbols.empty()) {
                requirements.push_back({condition, text(labelOf(*node), ": ", message)});
            }
        }
        for (size_t index = 0; node->symbols.empty() && index < node->outputs.size(); ++index) {
            if (inferred.outputs[index].elements && !node->outputs[index]->hasElements) {
                changed.push_back(&implOf(node->outputs[index]));
                changed.back()->setElements(std::move(*inferred.outputs[index].elements));
            }
        }
    }
    if (!value.hasElements) {
        std::ranges::for_each(changed, &ValueImpl::dropElements);
        return false;
    }
    for (auto const& [condition, message] : requirements) {
        value.graph->addRequirement(condition, message);
    }
    return true;
}

} // namespace

ValueInfo const* evaluateConstant(ValueImpl& value) {
    if (hasData(value)) {
        return value.producer == nullptr && !value.isInput
                   ? &value
                   : &value.graph->makeFolded(value.ownName, value.type, value.shape, value.blob);
    }
    if (!inputsBehind(value, hasData, 1).empty()) {
        return nullptr;
    }
    DimValues values;
    std::unordered_map<ValueInfo const*, HostTensor> results;
    auto const known = [&](Dim dim) { return values.knows(dim); };
    ValueInfo const* const wanted = &value;
    std::vector<NodeImpl*> const order = GraphImpl::orderFor({&wanted, 1}, hasData);
    std::unordered_map<ValueInfo const*, size_t> usesLeft;
    for (NodeImpl const* node : order) {
        std::ranges::for_each(node->inputs, [&](ValueInfo const* input) { ++usesLeft[input]; });
    }
    for (NodeImpl const* node : order) {
        throwIfCancelled();
        if (!node->definition->hasReference() || !node->subgraphs.empty() ||
            !std::ranges::all_of(attributeDims(*node), known)) {
            return nullptr;
        }
        std::vector<HostTensor> inputs;
        for (ValueInfo const* input : node->inputs) {
            if (hasData(*input)) {
                inputs.push_back({linearShape(input->type, toInts(input->shape)), implOf(input).blob});
            } else if (results.contains(input)) {
                inputs.push_back(results.at(input));
                if (--usesLeft[input] == 0 && input != wanted) {
                    results.erase(input);
                }
            } else {
                return nullptr;
            }
        }
        std::optional<std::vector<HostTensor>> outputs;
        try {
            outputs = runReference(*node, inputs, values);
        } catch (Error const& error) {
            fail(labelOf(*node), ": ", error.what());
        }
        if (!outputs) {
            return nullptr;
        }
        for (size_t index = 0; index < outputs->size(); ++index) {
            results[node->outputs[index]] = (*outputs)[index];
        }
    }
    HostTensor const& result = results.at(&value);
    return &value.graph->makeFolded(value.ownName, value.type, toShape(dimsOf(result.shape)), result.data);
}

Span<Dim> elementsFor(ValueImpl& value) {
    if (value.hasElements) {
        return value.elements;
    }
    if (ValueInfo const* const constant = evaluateConstant(value); constant != nullptr && constant->hasElements) {
        return constant->elements;
    }
    if (!canHaveElements(value)) {
        fail("tensor '", value.name, "' is used as a shape, but it is ", value.type, " ", value.shape,
             ": a shape has a fixed number of integers, at most ", kMaxSymbolicElements);
    }
    if (bindToShapeInputs(value)) {
        return value.elements;
    }
    for (NodeInfo const* user : value.users) {
        if (std::strcmp(user->op, kReadOp) == 0) {
            return user->symbols;
        }
    }
    ValueInfo const* const input = &value;
    return value.graph->makeNode(kReadOp, text("read ", value.name), {&input, 1}, {}).symbols;
}

} // namespace kiln::core
