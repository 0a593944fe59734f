// A parsed model is copied whole. Each layer that the program has changed is then made again, and replaces its node.
#include "core/api/common/constants.h"
#include "core/api/lower/site.h"

#include <kiln/ops/pointwise.h>

#include <algorithm>

namespace kiln::api {
namespace {

/// The parser has worked the model's shapes into its nodes, so only the precision of a tensor may differ.
Value standingFor(Graph const& graph, Value given, Value parsed) {
    if (isFloat(given.type()) != isFloat(parsed.type()) ||
        (given.shape() != parsed.shape() && given.shape() != lowering::joined({1}, parsed.shape()))) {
        fail("a parsed model's tensors must keep their types and shapes, but ", parsed.type(), " ", parsed.shape(),
             " became ", given.type(), " ", given.shape());
    }
    return ops::cast(graph, ops::reshape(graph, given, parsed.shape()), parsed.type());
}

void requireNoCycle(LayerImpl const& layer) {
    std::set<LayerImpl const*> seen;
    for (std::vector pending{&layer}; !pending.empty();) {
        LayerImpl const* const user = pending.back();
        pending.pop_back();
        for (LayerImpl const* const each : user->withItsBoundary()) {
            for (TensorImpl const* const input : each->inputs) {
                if (input != nullptr && input->producer != nullptr && seen.insert(input->producer).second) {
                    pending.push_back(input->producer);
                }
            }
        }
    }
    if (seen.contains(&layer)) {
        fail("it depends on its own output");
    }
}

std::set<std::string> namesCopiedIntoSubgraphs(VGraph& model) {
    std::set<std::string> names;
    for (auto const& [graph, constant] : constantsWithin(model)) {
        if (&graph.raw() != &model) {
            names.insert(constant.name());
        }
    }
    return names;
}

} // namespace

void Scope::copyImported(ImportedGraph const& imported) {
    ParsedGraph const& parsed = imported.current();
    Values inputs;
    for (TensorImpl const* const tensor : imported.currentInputs()) {
        Value const formal = parsed.graph->inputs()[inputs.size()];
        Graph const named = graph.named(tensor->name);
        // An input that the model does not use may have been removed.
        if (tensor->producer == nullptr && !tensor->isNetworkInput()) {
            Shape shape = formal.shape();
            std::ranges::replace_if(shape, [](Dim dim) { return !dim.isConstant(); }, 1);
            inputs.push_back(lowering::filled(named, shape, 0, formal.type()));
        } else {
            Value const given = get(*tensor).value;
            // Only a build knows the calibration cache.
            if (!lowering.isPreview() && tensor->type == Type::kInt8 &&
                isFloat(given.type()) != isFloat(formal.type())) {
                fail("the INT8 tensor '", tensor->name, "' feeds a model's ", formal.type(), " input, so it ",
                     tensor->range ? "must not have a dynamic range"
                                   : "needs a dynamic range, or kINT8 and its scale in the calibration cache");
            }
            inputs.push_back(ops::cast(named, given, formal.type()));
        }
    }
    Values const copies = graph.addCopyOf(*parsed.graph, inputs);
    for (size_t index = 0; index < parsed.outputs.size(); ++index) {
        TensorImpl const* const tensor = parsed.outputs[index];
        if (tensor == nullptr) {
            continue;
        }
        Value value = mCopies[tensor] = copies[index];
        if (auto const name = imported.weightNames.find(tensor);
            name != imported.weightNames.end() && value.isConstant() && !tensor->producer->isEdited) {
            lowering.noteWeights(graph, value, *tensor->producer, WeightsRole::kCONSTANT, name->second);
        }
        if (tensor->producer->type == LayerType::kCONSTANT) {
            value = lowering::withRank(graph, value, value.rank() + tensor->network.batchAxes());
        }
        bool const narrows = value.type() == Type::kInt64 && !imported.keepsInt64;
        bind(*tensor, {value, narrows ? Type::kInt32 : toType(toDataType(value.type()))});
    }
    for (ImportedGraph::Layers const* const list : {&imported.layers, &imported.aliases}) {
        for (auto const& [layer, originals] : *list) {
            constrainCopy(*layer);
        }
    }
}

void Scope::constrainCopy(LayerImpl const& layer) {
    Values results;
    for (TensorImpl const& output : layer.outputs) {
        if (!mCopies.contains(&output)) {
            return;
        }
        results.push_back(get(output).value);
    }
    Node const node = results[0].producer();
    lowering.constrain(layer, graph, node ? node.inputs() : Values(), results);
}

Values Scope::editedOutputs(LayerImpl const& layer) {
    Type const shown = get(layer.outputs[0]).type;
    applyRule(layer);
    Lowered const result = get(layer.outputs[0]);
    if (result.type != shown) {
        fail("a parsed model's tensors must keep their types, but ", shown, " became ", result.type);
    }
    return {result.value};
}

Values Scope::rewiredOutputs(LayerImpl const& layer) {
    Graph const named = graph.named(layer.name);
    Node const node = mCopies.at(&layer.outputs[0]).producer();
    Values inputs = node.inputs();
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
        inputs[slot] = standingFor(named, get(*layer.inputs.at(slot)).value, inputs[slot]);
    }
    Values const outputs = named.addNode(node.op(), node.info()->attributes, inputs).outputs();
    lowering.constrain(layer, graph, inputs, outputs);
    return outputs;
}

void Scope::applyEdits(ImportedGraph const& imported) {
    std::map<TensorImpl const*, TensorImpl*> fed;
    for (TensorImpl* const current : imported.currentInputs()) {
        fed.emplace(imported.inputs[fed.size()], current);
    }
    auto const copiedWith = [&](TensorImpl* original) { return fed.contains(original) ? fed.at(original) : original; };
    bool const isResized = imported.isResized();
    ImportedGraph::Layers layers = imported.layers;
    layers.insert(layers.end(), isResized ? imported.aliases.begin() : imported.aliases.end(), imported.aliases.end());
    std::set<std::string> const copied = namesCopiedIntoSubgraphs(*imported.graph);
    std::vector<std::pair<Value, Value>> replacements;
    for (auto const& [layer, originals] : layers) {
        if (!layer->isEdited && std::ranges::equal(layer->inputs, originals, {}, {}, copiedWith)) {
            continue;
        }
        try {
            if (isResized) {
                fail("a parsed model's layers cannot be changed together with a constant dimension of its inputs");
            }
            requireNoCycle(*layer);
            get(layer->outputs[0]);
            if (mCopies.at(&layer->outputs[0]).hasElements()) {
                fail("it comes from a parser and may decide shapes, so it cannot be changed");
            }
            if (auto const name = imported.weightNames.find(&layer->outputs[0]);
                name != imported.weightNames.end() && copied.contains(name->second)) {
                fail("the body of an If or Loop has its own copy of these weights, so only a refit can change them");
            }
            Values const results = layer->isEdited ? editedOutputs(*layer) : rewiredOutputs(*layer);
            for (size_t index = 0; index < results.size(); ++index) {
                Value const parsed = mCopies.at(&layer->outputs[index]);
                replacements.emplace_back(parsed, standingFor(graph.named(layer->name), results[index], parsed));
            }
        } catch (Error const& error) {
            fail("after the change to ", layer->label(), ": ", error.what());
        }
    }
    // Only now, so that the new nodes, too, use what replaces their inputs.
    for (auto const& [parsed, replacement] : replacements) {
        graph.replace(parsed, replacement);
        for (auto& other : replacements) {
            other.second = other.second == parsed ? replacement : other.second;
        }
    }
}

} // namespace kiln::api
