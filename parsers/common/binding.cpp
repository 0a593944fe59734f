// Where an input decides a rank or an attribute, the nodes between them are copied onto the input's value.
#include "parsers/common/import.h"

#include <algorithm>

namespace kiln::parsers {

namespace {

/// Such chains are a few nodes long. A longer one is the model's real work.
constexpr int kMaxChain = 64;

} // namespace

void Import::noteCapture(Value inner, Graph const& parent, Value outer) {
    mOrigins.emplace(inner.info(), Origin{parent, outer});
}

Value Import::bind(Graph const& graph, Value value) {
    if (Value const constant = graph.evaluate(value)) {
        return constant;
    }
    Value const copy = hasFailed() ? Value() : substituted(graph, value, 0);
    return copy ? graph.evaluate(copy) : Value();
}

Value Import::substituted(Graph const& graph, Value value, int depth) {
    if (value.isConstant() || depth == kMaxChain) {
        return value.isConstant() ? value : Value();
    }
    if (auto const known = mSubstitutes.find(value.info()); known != mSubstitutes.end()) {
        return known->second;
    }
    if (value.isInput()) {
        return mSubstitutes[value.info()] = inputValue(graph, value);
    }
    Node const producer = value.producer();
    Values inputs = producer.inputs();
    for (Value& input : inputs) {
        input = substituted(graph, input, depth + 1);
        if (!input) {
            return mSubstitutes[value.info()] = Value();
        }
    }
    Values const outputs = producer.outputs();
    Node const copy = graph.addNode(producer.op(), producer.info()->attributes, inputs);
    return mSubstitutes[value.info()] = copy.output(std::ranges::find(outputs, value) - outputs.begin());
}

Value Import::inputValue(Graph const& graph, Value input) {
    if (auto const origin = mOrigins.find(input.info()); origin != mOrigins.end()) {
        Value const outer = bind(origin->second.graph, origin->second.value);
        return outer ? graph.constant(outer.type(), outer.shape(), outer.data()) : Value();
    }
    StringSink elements;
    if (client() == nullptr || !mTopInputs.contains(input.info()) || !isStatic(input.shape()) ||
        !client()->inputValue(*input.info(), elements)) {
        return {};
    }
    return graph.constant(input.type(), input.shape(), std::vector<char>(elements.bytes.begin(), elements.bytes.end()));
}

} // namespace kiln::parsers
