#include "core/api/plugins/v2_schema.h"

#include "core/api/plugins/v2_plugin.h"

#include <kiln/ops/pointwise.h>

#include <numeric>

namespace kiln::api {
namespace {

bool isScaled(PluginSignature const& call, PluginTensors const& tensors, size_t index) {
    return isFloat(call.type(index)) && tensors[index].desc.type == DataType::kINT8;
}

/// Also writes them to `tensors`. Empty unless the plugin took INT8 for a floating tensor, and each of those has a
/// range.
Reals takeScales(Node node, PluginSignature const& call, VRanges& ranges, PluginTensors& tensors) {
    Reals scales;
    bool isAnyScaled = false;
    for (size_t index = 0, inputs = node.inputCount(); index < call.size(); ++index) {
        if (isScaled(call, tensors, index)) {
            Value const value = index < inputs ? node.input(index) : node.output(index - inputs);
            tensors[index].desc.scale = static_cast<float>(ranges.range(value.info()) / 127);
            isAnyScaled = true;
        }
        scales.push_back(tensors[index].desc.scale);
    }
    return isAnyScaled && std::ranges::count(scales, 0) == 0 ? scales : Reals();
}

Ints checkedAliases(Ints aliases, PluginSignature const& call, PluginTensors const& tensors, size_t inputs) {
    for (size_t output = 0; output < aliases.size(); ++output) {
        if (aliases[output] < 0) {
            continue;
        }
        size_t const input = checkedIndex(aliases[output], inputs, "aliased input");
        PluginTensorDesc const& from = tensors[input].desc;
        PluginTensorDesc const& to = tensors[inputs + output].desc;
        if (from.type != to.type || from.format != to.format ||
            volume(call.shape(input)) != volume(call.shape(inputs + output)) ||
            std::ranges::count(aliases, aliases[output]) > 1) {
            fail("output ", output, " of the plugin is aliased to input ", input,
                 ", so it needs its type, format and size, and must be the only one");
        }
    }
    return aliases;
}

/// A tactic is timed on a plugin that the creator makes from the stored state.
Ints timableTactics(Ints tactics, PluginNote const& plugin, IPluginRegistry& creators, Environment environment) {
    if (tactics.size() > 1 && static_cast<Creators&>(creators).findAsV2(plugin.type.c_str(), plugin.version.c_str(),
                                                                        plugin.space.c_str()) == nullptr) {
        environment.log(Severity::kWarning, "the plugin '", plugin.type,
                        "' has no creator in the registry, so its tactics cannot be timed, and the first is taken");
        tactics.resize(1);
    }
    return tactics;
}

} // namespace

void PluginSignature::add(Shape const& shape, DataType type, TensorFormat format) {
    if (codingOf(type) != Coding::kPlain) {
        codings.resize(types.size());
        codings.push_back(static_cast<int64_t>(codingOf(type)));
    }
    types.push_back(static_cast<int64_t>(heldType(type)));
    ranks.push_back(std::ssize(shape));
    lengths.insert(lengths.end(), shape.begin(), shape.end());
    formats += text(traitsOf(format).name, "\n");
}

Shape PluginSignature::shape(size_t index) const {
    int64_t const rank = ranks.at(index);
    int64_t const first = std::accumulate(ranks.begin(), ranks.begin() + static_cast<ptrdiff_t>(index), int64_t{0});
    Shape found;
    for (int64_t axis = 0; axis < rank; ++axis) {
        found.push_back(lengths.at(first + axis));
    }
    return found;
}

Shape PluginSignature::bytesShape(size_t index) const {
    Dim const count = volume(packedShape(format(index), shape(index)));
    return {coding(index) == Coding::kInt4 ? floorDiv(count, 2) : count};
}

TensorFormat PluginSignature::format(size_t index) const {
    size_t start = 0;
    for (; index > 0; --index) {
        start = formats.find('\n', start) + 1;
    }
    return formatNamed(formats.substr(start, formats.find('\n', start) - start));
}

int32_t maxBatchOf(PluginSignature const& signature) {
    Shape const first = signature.shape(0);
    return first.empty() ? 1 : static_cast<int32_t>(std::min<int64_t>(rangeOf(first[0]).max, INT32_MAX));
}

PluginSignature signatureOf(IPluginV2& plugin, Values const& operands, std::vector<Coding> const& codings) {
    V2Plugin const adapter(plugin, operands.size());
    PluginSignature call;
    std::vector<Shape> shapes;
    std::vector<DataType> types;
    for (Value const operand : operands) {
        if (!kIsVersion10 && (operand.type() == Type::kBool || operand.type() == Type::kUInt8)) {
            fail("a plugin takes no ", operand.type(), " tensor; add a cast layer");
        }
        types.push_back(toDataType(operand.type(), codings.empty() ? Coding::kPlain : codings[types.size()]));
        call.add(shapes.emplace_back(operand.shape()), types.back());
    }
    // A plugin may keep its types for when it works its shapes out.
    std::vector<DataType> outputTypes;
    while (outputTypes.size() < outputCountOf(plugin)) {
        outputTypes.push_back(adapter.outputType(outputTypes.size(), types));
    }
    for (Shape const& shape : adapter.outputShapes(shapes)) {
        call.add(shape, outputTypes[call.size() - operands.size()]);
    }
    return call;
}

bool storePlugin(Node node, Graph const& graph, Environment environment, IPluginV2& instance,
                 PluginSignature const& call, StoreRequest const& request) {
    VRanges* const ranges = request.ranges;
    bool const prefersHalf = node.info()->hasPrecision ? node.info()->precision == Type::kFloat16
                                                       : environment.setting("precision") == "fp16";
    V2Plugin const plugin(instance, node.inputCount());
    PluginTensors tensors;
    for (size_t index = 0; index < call.size(); ++index) {
        tensors.push_back(plugin.describe(call.shape(index), call.dataType(index), TensorFormat::kLINEAR));
    }
    StoredPlugin stored;
    stored.number = request.number;
    std::vector<DataType> inputTypes;
    for (Value const input : node.inputs()) {
        inputTypes.push_back(toDataType(input.type(), call.coding(inputTypes.size())));
    }
    // In a refit the plugin is a new one, which has not seen them yet.
    plugin.outputType(0, inputTypes);
    if (ranges == nullptr && std::ranges::count(inputTypes, DataType::kHALF) > 0 && kIsVersion10) {
        plugin.negotiate(tensors, {});
    } else if (ranges == nullptr) {
        plugin.negotiate(tensors,
                         prefersHalf ? std::vector{DataType::kHALF, DataType::kFLOAT} : std::vector{DataType::kFLOAT});
    } else if (plugin.seesScales()) {
        plugin.negotiate(tensors, {DataType::kINT8, DataType::kFLOAT});
        stored.scales = takeScales(node, call, *ranges, tensors);
    }
    if (ranges != nullptr && stored.scales.empty()) {
        return false;
    }
    auto const rescaled = [&](auto schema, Value value, size_t index) {
        return isScaled(call, tensors, index)
                   ? graph.add(schema, {value, graph.scalar(stored.scales[index], Type::kFloat32),
                                        graph.scalar(0, Type::kInt8)})
                   : value;
    };
    plugin.configure(tensors, maxBatchOf(call));
    stored.workspaceBytes = static_cast<int64_t>(plugin.workspaceBytes(tensors, maxBatchOf(call)));
    stored.aliases = checkedAliases(plugin.aliasedInputs(), call, tensors, node.inputCount());
    plugin.initialize();
    stored.plugin = serializePlugin(instance);
    stored.tactics = timableTactics(plugin.tactics(), stored.plugin, request.creators, environment);
    instance.terminate();

    Values inputs = node.inputs();
    for (size_t index = 0; index < call.size(); ++index) {
        stored.add(call.shape(index), tensors[index].desc.type, tensors[index].desc.format);
        if (index < inputs.size()) {
            Value const value = rescaled(ops::Quantize(), inputs[index], index);
            inputs[index] = pack(graph, ops::cast(graph, value, stored.type(index)), stored.format(index));
            if (stored.coding(index) != Coding::kPlain) {
                inputs[index] = encode(graph, inputs[index], stored.coding(index), stored.bytesShape(index));
            }
        }
    }
    std::vector<OwnedAttribute> const owned = writeAttributes(stored);
    std::vector<Attribute> attributes(owned.size());
    std::ranges::transform(owned, attributes.begin(), &OwnedAttribute::view);
    Node const made = graph.addNode(request.storedOp, attributes, inputs);
    for (size_t output = 0, index = inputs.size(); index < call.size(); ++output, ++index) {
        TensorFormat const format = stored.format(index);
        Value packed = made.output(output);
        if (stored.coding(index) != Coding::kPlain) {
            packed = decode(graph, packed, stored.coding(index), packedShape(format, call.shape(index)));
        }
        Value const value = unpack(graph, packed, format, channelsOf(format, call.shape(index)));
        graph.replace(node.output(output),
                      ops::cast(graph, rescaled(ops::Dequantize(), value, index), call.type(index)));
    }
    return true;
}

} // namespace kiln::api
