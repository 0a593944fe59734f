// Parsed models. The graph stays whole, and is copied when the network is lowered; its layers and tensors are
// handles for what a program may still do: name, mark, constrain, change and extend.
#pragma once

#include "core/api/common/handover.h"
#include "core/api/network/layer.h"

namespace kiln::api {

/// A model as it was parsed for one set of input shapes.
struct ParsedGraph {
    Owned<VGraph> graph;
    /// One for each output of the graph; null for the model's own, as every tensor has been marked after them.
    std::vector<TensorImpl*> outputs;

    void expose(Value value, TensorImpl* tensor);
};

class ImportedGraph : public ParsedGraph {
public:
    /// With the inputs that each had at first.
    using Layers = std::vector<std::pair<LayerImpl const*, std::vector<TensorImpl*>>>;

    /// What now feeds each input of the graph: its tensor, unless all its users were given another.
    std::vector<TensorImpl*> currentInputs() const;
    /// Whether the program has changed a length that the parser had worked into the nodes.
    bool isResized() const;
    /// Itself, unless it is resized: then the model is parsed again, and the tensors are found there by name.
    ParsedGraph const& current() const;

    /// One for each input of the graph.
    std::vector<TensorImpl*> inputs;
    Layers layers;
    /// The identity layers that give a value its further names.
    Layers aliases;
    /// By the names that they had at first.
    std::map<std::string, TensorImpl*> tensors;
    /// The constants that are weights of the model, and not made by the parser.
    std::map<TensorImpl const*, std::string> weightNames;
    bool keepsInt64 = false;
    Reparse reparse;

private:
    /// -1 where one varies.
    std::vector<Ints> currentLengths() const;
    ParsedGraph parseFor(std::vector<Ints> const& lengths) const;

    mutable std::vector<Ints> mResizedLengths;
    mutable ParsedGraph mResized;
};

} // namespace kiln::api
