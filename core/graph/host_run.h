// One call of an op's reference, outside any engine.
#pragma once

#include "core/graph/dim_values.h"
#include "core/graph/graph.h"

namespace kiln::core {

struct HostTensor {
    TensorShape shape;
    Blob data;
};

/// The outputs, dense and row-major. Nothing when they are too large, or when the reference keeps state
/// in its site, as a source of noise does: then they are no constants.
std::optional<std::vector<HostTensor>> runReference(NodeImpl const& node, std::vector<HostTensor> const& inputs,
                                                    DimValues& values);

/// A constant in another floating type or dense, unblocked layout.
Blob convertConstant(ValueImpl const& constant, Type type, Layout layout);

/// The node of a conversion that core adds by itself.
class ConversionNode {
public:
    ConversionNode(std::string name, ValueInfo const* value);
    ConversionNode(ConversionNode const&) = delete;
    ConversionNode& operator=(ConversionNode const&) = delete;

    NodeInfo info{};

private:
    std::string mName;
    ValueInfo const* mValue;
};

VOp const& convertOp(GraphImpl const& graph);

} // namespace kiln::core
