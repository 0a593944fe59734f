#include "core/api/network/network.h"
#include "core/api/network/node_fields.h"

#include <algorithm>
#include <set>

namespace kiln::api {

void ParsedGraph::expose(Value value, TensorImpl* tensor) {
    outputs.resize(graph->outputs().size());
    Graph(*graph).output(value, text("\n", outputs.size()));
    outputs.push_back(tensor);
}

std::vector<TensorImpl*> ImportedGraph::currentInputs() const {
    std::map<TensorImpl const*, std::set<TensorImpl*>> fed;
    for (auto const& [layer, originals] : layers) {
        for (size_t slot = 0; slot < layer->inputs.size(); ++slot) {
            if (originals[slot]->producer == nullptr) {
                fed[originals[slot]].insert(layer->inputs[slot]);
            }
        }
    }
    std::vector<TensorImpl*> current;
    for (TensorImpl* const input : inputs) {
        current.push_back(fed[input].size() == 1 ? *fed[input].begin() : input);
    }
    return current;
}

std::vector<Ints> ImportedGraph::currentLengths() const {
    std::vector<Ints> lengths;
    for (TensorImpl const* const feeder : currentInputs()) {
        size_t const index = lengths.size();
        lengths.push_back(feeder == inputs[index] ? feeder->lengths : knownLengths(graph->inputs()[index]->shape));
    }
    return lengths;
}

bool ImportedGraph::isResized() const {
    auto const fits = [](ValueInfo const* formal, Ints const& lengths) {
        return std::ranges::equal(formal->shape, lengths,
                                  [](Dim parsed, int64_t length) { return !parsed.isConstant() || parsed == length; });
    };
    return reparse && !std::ranges::equal(graph->inputs(), currentLengths(), fits);
}

ParsedGraph const& ImportedGraph::current() const {
    if (!isResized()) {
        return *this;
    }
    if (std::vector<Ints> lengths = currentLengths(); lengths != mResizedLengths) {
        mResized = parseFor(lengths);
        mResizedLengths = std::move(lengths);
    }
    return mResized;
}

ParsedGraph ImportedGraph::parseFor(std::vector<Ints> const& lengths) const {
    ParsedGraph parsed{inputs[0]->network.importer.createGraph()};
    Graph const fresh(*parsed.graph);
    std::map<std::string, Shape> shapes;
    for (size_t index = 0; index < inputs.size(); ++index) {
        Shape& shape = shapes[graph->inputs()[index]->name];
        for (int64_t const length : lengths[index]) {
            shape.push_back(length < 0 ? fresh.symbol() : length);
        }
    }
    std::map<std::string, Value> values = reparse(shapes, *parsed.graph);
    for (GraphOutput const& output : parsed.graph->outputs()) {
        values[output.name] = output.value;
    }
    // What lies within an operator has no name in the model, so it must also be the same type of layer.
    auto const offer = [&](Value value, LayerType type) {
        auto const tensor = tensors.find(value.name());
        if (tensor != tensors.end() && tensor->second->producer != nullptr && tensor->second->producer->type == type) {
            values.emplace(value.name(), value);
        }
    };
    for (Node const node : fresh.nodes()) {
        for (Value const input : node.inputs()) {
            offer(input, input.producer() ? layerTypeOf(input.producer()) : LayerType::kCONSTANT);
        }
    }
    for (auto const& [name, tensor] : tensors) {
        if (tensor->producer != nullptr && values.contains(name)) {
            parsed.expose(values.at(name), tensor);
        }
    }
    return parsed;
}

} // namespace kiln::api
