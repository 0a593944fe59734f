// Runs an op's shape rule.
#pragma once

#include "core/graph/graph.h"

namespace kiln::core {

struct Inferred {
    struct Output {
        Type type;
        Shape shape;
        std::optional<Shape> elements;
    };

    std::vector<Output> outputs;
    Shape symbols;
    std::vector<Requirement> requirements;
};

Inferred infer(NodeImpl const& node, DimPool& dims);

} // namespace kiln::core
