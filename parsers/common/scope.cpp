#include "parsers/common/scope.h"

#include "core/lowering/inner_values.h"
#include "parsers/common/custom.h"
#include "parsers/common/import.h"

#include <kiln/ops/movement.h>
#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::parsers {

namespace {

void checkAttributes(Call const& call, Rule const& rule) {
    std::string const known = " " + std::string(rule.attributes) + " ";
    for (auto const& [name, attribute] : call.node().attributes) {
        // The namespace only says where TensorRT should look for a plugin.
        if (known.find(" " + name + " ") == std::string::npos && call.has(name.c_str()) && name != "plugin_namespace") {
            unsupported("attribute '", name, "' is not supported");
        }
    }
}

Operands applyRule(Call const& call, Rule const& rule) {
    checkAttributes(call, rule);
    Operands outputs = rule.lower(call);
    for (size_t index = outputs.size(); index < call.outputCount(); ++index) {
        if (call.wants(index)) {
            unsupported("output ", index, " ('", call.node().outputs[index], "') is not supported");
        }
    }
    return outputs;
}

void addTensors(Operand const& operand, Values& tensors) {
    tensors.insert(tensors.end(), {operand.value, operand.packed.rows});
    if (operand.sequence) {
        tensors.insert(tensors.end(), operand.sequence->begin(), operand.sequence->end());
    }
}

Values givenTensors(Call const& call) {
    Values tensors;
    for (size_t index = 0; index < call.inputCount(); ++index) {
        addTensors(call.operand(index), tensors);
    }
    return tensors;
}

Values wantedTensors(Call const& call, Operands const& outputs) {
    Values tensors;
    for (size_t index = 0; index < outputs.size(); ++index) {
        if (call.wants(index)) {
            addTensors(outputs[index], tensors);
        }
    }
    return tensors;
}

} // namespace

Operands operandsOf(Values const& values) {
    Operands operands;
    for (Value const value : values) {
        operands.push_back({value});
    }
    return operands;
}

Scope::Scope(Import& import, Graph graph, Opsets const& opsets)
    : mImport(&import), mGraph(std::move(graph)), mOpsets(&opsets) {}

Scope Scope::inlined(Scope& parent) {
    if (parent.mDepth == kMaxDepth) {
        fail("subgraphs and functions are nested more than ", kMaxDepth, " deep");
    }
    Scope scope(*parent.mImport, parent.mGraph, *parent.mOpsets);
    scope.mParent = &parent;
    scope.mCallerAttributes = parent.mCallerAttributes;
    scope.mDepth = parent.mDepth + 1;
    return scope;
}

Scope Scope::nested(Scope& parent, Graph const& subgraph, Captures& captures, size_t index) {
    Scope scope = inlined(parent);
    scope.mGraph = subgraph;
    scope.mCaptures = &captures;
    scope.mCapturesIndex = index;
    return scope;
}

int64_t Scope::opset(std::string const& domain) const {
    auto const found = mOpsets->find(domain);
    return found != mOpsets->end() ? found->second : 0;
}

SourceAttribute const* Scope::resolve(SourceAttribute const& attribute) const {
    if (attribute.reference.empty()) {
        return &attribute;
    }
    bool const isGiven = mCallerAttributes != nullptr && mCallerAttributes->contains(attribute.reference);
    return isGiven ? &mCallerAttributes->at(attribute.reference) : nullptr;
}

void Scope::define(std::string const& name, Operand operand) { mOperands[name] = std::move(operand); }

Value Scope::capture(Value outer) {
    Value const inner = mCaptures->inside(outer, mCapturesIndex);
    mImport->noteCapture(inner, mParent->mGraph, outer);
    return inner;
}

Operand const& Scope::find(std::string const& name) {
    if (auto const own = mOperands.find(name); own != mOperands.end()) {
        return own->second;
    }
    if (mParent == nullptr) {
        fail("the model has no tensor '", name, "'");
    }
    Operand operand = mParent->find(name);
    if (mCaptures != nullptr) {
        operand.value = operand.value && operand.tensor == nullptr ? capture(operand.value) : Value();
        for (size_t index = 0; operand.sequence && index < operand.sequence->size(); ++index) {
            (*operand.sequence)[index] = capture((*operand.sequence)[index]);
        }
        for (Value* const part : {&operand.packed.rows, &operand.packed.bounds}) {
            *part = *part ? capture(*part) : Value();
        }
    }
    return mOperands[name] = std::move(operand);
}

Value Scope::value(std::string const& name, bool mayWiden) {
    Operand const& operand = find(name);
    if (operand.tensor != nullptr && (!operand.value || !operand.tensor->foreignType.empty())) {
        mOperands[name].value = mImport->constant(mGraph.named(name), *operand.tensor, mayWiden);
    }
    if (!operand.value) {
        unsupported("'", name, "' is ", operand.isSequence() ? "a sequence" : "absent", " where a tensor is needed");
    }
    return operand.value;
}

Operand Scope::operand(std::string const& name) {
    return find(name).tensor != nullptr ? Operand{value(name)} : find(name);
}

void Scope::lower(SourceGraph const& source, Names const& wanted) {
    for (auto const& [name, tensor] : source.constants) {
        mOperands.try_emplace(name, Operand{{}, &tensor});
    }
    std::vector<SourceNode const*> const order = runningOrder(source, wanted);
    lowerNodes({order.begin(), order.end()}, wanted);
}

bool Scope::takesNodes() const try {
    ops::reshape(mGraph, mGraph.scalar(0, Type::kFloat32), {1});
    return true;
} catch (Error const&) {
    return false;
}

Operands Scope::call(SourceGraph const& source, Operands const& arguments) {
    if (arguments.size() != source.inputs.size()) {
        fail("a graph with ", source.inputs.size(), " inputs is given ", arguments.size());
    }
    for (size_t index = 0; index < arguments.size(); ++index) {
        define(source.inputs[index].name, arguments[index]);
    }
    lower(source, source.outputs);
    Operands outputs;
    for (std::string const& name : source.outputs) {
        outputs.push_back(find(name));
    }
    return outputs;
}

Values Scope::callWithTensors(SourceGraph const& source, Values const& arguments) {
    call(source, operandsOf(arguments));
    Values outputs;
    for (std::string const& name : source.outputs) {
        outputs.push_back(value(name));
    }
    return outputs;
}

bool Scope::lowerNode(SourceNode const& node) {
    if (mDepth == 0) {
        mImport->enter(node);
    }
    Call const call(*this, node);
    Operands outputs;
    bool succeeded = true;
    try {
        outputs = outputsOf(call);
    } catch (Error const& error) {
        succeeded = false;
        mImport->reject(call, error, mDepth > 0);
        // A stand-in lets the later nodes be checked too, for one report of them all.
        auto const first = mOperands.find(node.inputs.empty() ? "" : node.inputs[0]);
        bool const hasFirst = first != mOperands.end() && first->second.value;
        outputs.assign(node.outputs.size(), {hasFirst ? first->second.value : mGraph.scalar(0, Type::kFloat32)});
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
        if (call.wants(index)) {
            mImport->name(mGraph, outputs[index], node.outputs[index]);
            define(node.outputs[index], outputs[index]);
        }
    }
    return succeeded;
}

Operands Scope::outputsOf(Call const& call) {
    std::string const type = call.node().qualifiedType();
    if (auto const function = mImport->model().functions.find(type); function != mImport->model().functions.end()) {
        return callFunction(call, function->second);
    }
    Rule const* const rule = mImport->dialect().find(type);
    if (rule == nullptr || mImport->mayOverride(call.node())) {
        if (std::optional<Values> const outputs = lowerCustomNode(call)) {
            markInnerValues(call, givenTensors(call), *outputs);
            return operandsOf(*outputs);
        }
    }
    if (rule == nullptr) {
        for (auto const& [start, reason] : mImport->dialect().refusals) {
            if (type.starts_with(start)) {
                fail(reason);
            }
        }
        Rule const* const standIn = mImport->dialect().findPluginNode(type);
        if (standIn == nullptr) {
            unsupported("Kiln has no rule for this operator");
        }
        return applyInFloat32(call, *standIn);
    }
    try {
        return applyInFloat32(call, *rule);
    } catch (Unsupported const& refusal) {
        try {
            if (std::optional<Values> const outputs = lowerCustomNode(call)) {
                return operandsOf(*outputs);
            }
        } catch (Unsupported const&) {
            // That a plugin cannot be given its inputs says less than the rule did.
            throw refusal;
        }
        throw;
    }
}

Operands Scope::applyInFloat32(Call const& call, Rule const& rule) {
    Operands outputs = applyRule(call, rule);
    // The nodes of a subgraph are operators of their own.
    if (std::ranges::any_of(call.node().attributes, [&](auto const& entry) {
            SourceAttribute const* const attribute = resolve(entry.second);
            return attribute != nullptr && attribute->graph;
        })) {
        return outputs;
    }
    Values const inputs = givenTensors(call);
    if (roundsOnItsWay(inputs, wantedTensors(call, outputs))) {
        Values const resumed = resumedInputs(inputs, wantedTensors(call, outputs));
        Scope wide = inlined(*this);
        for (std::string const& name : call.node().inputs) {
            Value const input = name.empty() ? Value() : find(name).value;
            // A cache that is updated in place must stay as it is. Its operator widens what it reads of it.
            if (input && isHalf(input.type()) && std::ranges::count(resumed, input) == 0) {
                wide.define(name, {ops::cast(call, input, Type::kFloat32)});
            }
        }
        Operands const exact = rule.lower(Call(wide, call.node()));
        for (size_t index = 0; index < outputs.size(); ++index) {
            if (Value& output = outputs[index].value; output) {
                output = ops::cast(call, exact[index].value, output.type());
            }
        }
    }
    markInnerValues(call, inputs, wantedTensors(call, outputs));
    return outputs;
}

Operands Scope::callFunction(Call const& call, SourceFunction const& function) {
    SourceAttributes attributes = function.defaults;
    for (auto const& [name, attribute] : call.node().attributes) {
        if (SourceAttribute const* const given = resolve(attribute)) {
            attributes[name] = *given;
        }
    }
    Operands arguments;
    for (size_t index = 0; index < std::max(function.body.inputs.size(), call.inputCount()); ++index) {
        arguments.push_back(call.operand(index));
    }
    Scope body = inlined(*this);
    body.mParent = nullptr;
    body.mOpsets = &function.opsets;
    body.mCallerAttributes = &attributes;
    return body.call(function.body, arguments);
}

} // namespace kiln::parsers
