#include "parsers/common/custom.h"

#include "parsers/common/import.h"
#include "parsers/common/scope.h"

#include <kiln/abi/macro.h>

namespace kiln::parsers {

namespace {

OwnedAttribute ownedAttribute(std::string const& name, SourceAttribute attribute) {
    if (attribute.tensor && attribute.tensor->hasElements) {
        Tensor const& tensor = *attribute.tensor;
        for (int64_t index = 0; index < elementCount(tensor.shape); ++index) {
            if (isFloat(tensor.type)) {
                attribute.reals.push_back(loadElement<double>(tensor.elements.span.data(), tensor.type, index));
            } else {
                attribute.integers.push_back(loadElement<int64_t>(tensor.elements.span.data(), tensor.type, index));
            }
        }
    }
    if (!attribute.strings.empty()) {
        std::string joined;
        for (std::string const& item : attribute.strings) {
            joined += item + '\0';
        }
        return own({name.c_str(), AttributeKind::kBytes, joined.data(), joined.size() - 1});
    }
    if (!attribute.reals.empty()) {
        return own({name.c_str(), AttributeKind::kReals, attribute.reals.data(), attribute.reals.size()});
    }
    Shape const dims = toShape(attribute.integers);
    return own({name.c_str(), AttributeKind::kDims, dims.data(), dims.size()});
}

std::string customType(Dialect const& dialect, SourceNode const& node) {
    return node.type.substr(node.type.starts_with(dialect.customPrefix) ? dialect.customPrefix.size() : 0);
}

/// A node's parts in the form that crosses the binary interface.
struct Parts {
    explicit Parts(Call const& call) {
        for (size_t index = 0; index < call.inputCount(); ++index) {
            if (call.hasInput(index)) {
                inputs.push_back(call[index]);
            }
        }
        for (size_t index = 0; index < call.node().weights.size(); ++index) {
            weights.push_back(call.weight(index));
        }
        for (auto const& entry : call.node().attributes) {
            SourceAttribute const* const attribute = call.find(entry.first.c_str());
            if (attribute != nullptr && !attribute->graph) {
                owned.push_back(ownedAttribute(entry.first, *attribute));
            }
        }
        for (OwnedAttribute const& attribute : owned) {
            attributes.push_back(attribute.view());
        }
    }

    Values inputs;
    Values weights;
    std::vector<OwnedAttribute> owned;
    std::vector<Attribute> attributes;
};

/// `add` has the form of VParseClient::addCustomNode.
template <typename Add>
std::optional<Values> handOver(Call const& call, Parts const& parts, Add const& add) {
    SourceNode const& node = call.node();
    std::vector<ValueInfo const*> const inputs = infosOf(parts.inputs);
    std::vector<ValueInfo const*> const weights = infosOf(parts.weights);
    std::vector<ValueInfo const*> outputs(call.outputCount());
    std::string const type = customType(call.scope().import().dialect(), node);
    CustomNode const custom{sizeof(CustomNode), node.name.c_str(), node.domain.c_str(), type.c_str(), inputs,
                            parts.attributes,   weights,           outputs.size()};
    Checked checked;
    if (!checked(add(custom, call.raw(), outputs.data(), checked))) {
        return std::nullopt;
    }
    return Values(outputs.begin(), outputs.end());
}

/// An op named "*.Type" takes an ONNX node of any domain that has no op of its own.
std::string opFor(Call const& call) {
    Dialect const& dialect = call.scope().import().dialect();
    std::string const own = pluginOpName(dialect, call.node());
    bool const isOnnx = dialect.name == std::string_view("ONNX");
    return !isOnnx || call.raw().hasOp(own.c_str()) ? own : "*." + call.node().type;
}

} // namespace

std::string pluginOpName(Dialect const& dialect, SourceNode const& node) {
    return node.domain.empty() ? text(dialect.pluginDomain, ".", customType(dialect, node)) : node.qualifiedType();
}

std::optional<Values> lowerCustomNode(Call const& call) {
    Import& import = call.scope().import();
    std::string const op = opFor(call);
    bool const hasOp = call.raw().hasOp(op.c_str());
    if (import.hasFailed() && (hasOp || import.customOps.contains(op))) {
        fail("its inputs may be stand-ins, which foreign code must not see");
    }
    if (import.hasFailed() || (!hasOp && import.client() == nullptr)) {
        return std::nullopt;
    }

    Parts parts(call);
    std::optional<Values> outputs =
        import.client() != nullptr
            ? handOver(call, parts, std::bind_front(&VParseClient::addCustomNode, import.client()))
            : std::nullopt;
    auto const* const macro = static_cast<VMacro const*>(call.raw().queryInterface((kMacroId + op).c_str(), 1));
    if (!outputs && macro != nullptr) {
        outputs = handOver(call, parts, std::bind_front(&VMacro::addNodes, macro));
    } else if (!outputs && hasOp) {
        parts.inputs.insert(parts.inputs.end(), parts.weights.begin(), parts.weights.end());
        outputs = call.addNode(op, parts.attributes, parts.inputs).outputs();
    }
    for (size_t index = 0; outputs && index < call.outputCount(); ++index) {
        if (call.wants(index) && (index >= outputs->size() || !(*outputs)[index])) {
            fail("its plugin gives no output ", index);
        }
    }
    if (outputs) {
        import.customOps.insert(op);
    }
    return outputs;
}

} // namespace kiln::parsers
