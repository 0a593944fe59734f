#include "core/api/plugins/v2_schema.h"

#include "core/api/plugins/v2_plugin.h"
#ifdef KILN_TENSORRT_10
#include "core/api/v10/combinations.h"
#include "core/api/v10/v3_plugin.h"
#endif

#include <kiln/ops/pointwise.h>

#include <numeric>

namespace kiln::api {
namespace {

bool isScaled(PluginSignature const& call, size_t index, DataType given) {
    return isFloat(call.type(index)) && given == DataType::kINT8;
}

/// False unless the plugin took INT8 for a floating tensor, and each of those has a range.
bool takeScales(Node node, PluginSignature const& call, VRanges& ranges, PluginTensors& tensors) {
    bool isAnyScaled = false;
    for (size_t index = 0, inputs = node.inputCount(); index < call.size(); ++index) {
        PluginTensorDesc& desc = tensors[index].desc;
        desc.scale = 1;
        if (isScaled(call, index, desc.type)) {
            Value const value = index < inputs ? node.input(index) : node.output(index - inputs);
            desc.scale = static_cast<float>(ranges.range(value.info()) / 127);
            isAnyScaled = true;
        }
    }
    return isAnyScaled && std::ranges::count(descsOf(tensors), 0.0F, &PluginTensorDesc::scale) == 0;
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

/// What is timed is a plugin that the creator makes from the stored state.
bool canBeTimed(IPluginV2 const& plugin, IPluginRegistry& creators, Environment environment) {
    if (static_cast<Creators&>(creators).findAsV2(plugin.getPluginType(), plugin.getPluginVersion(),
                                                  plugin.getPluginNamespace()) != nullptr) {
        return true;
    }
    environment.log(Severity::kWarning, "the plugin '", plugin.getPluginType(),
                    "' has no creator in the registry, so its formats and tactics cannot be timed, and the first is "
                    "taken");
    return false;
}

/// In a refit the plugin is a new one, which has not seen them yet.
std::vector<DataType> showInputTypes(V2Plugin const& plugin, PluginSignature const& call, Node node) {
    std::vector<DataType> types;
    for (Value const input : node.inputs()) {
        types.push_back(toDataType(input.type(), call.coding(types.size())));
    }
    plugin.outputType(0, types);
    return types;
}

StoredPlugin configured(IPluginV2& instance, Node node, PluginSignature const& call, PluginTensors const& tensors,
                        StoreRequest const& request) {
    V2Plugin const plugin(instance, node.inputCount());
    StoredPlugin stored;
    stored.number = request.number;
    for (size_t index = 0; index < call.size(); ++index) {
        stored.add(call.shape(index), tensors[index].desc.type, tensors[index].desc.format);
        if (request.ranges != nullptr) {
            stored.scales.push_back(tensors[index].desc.scale);
        }
    }
    plugin.configure(tensors, maxBatchOf(call));
    stored.workspaceBytes = static_cast<int64_t>(plugin.workspaceBytes(tensors, maxBatchOf(call)));
    stored.aliases = checkedAliases(plugin.aliasedInputs(), call, tensors, node.inputCount());
    plugin.initialize();
    stored.plugin = serializePlugin(instance);
    stored.tactics = plugin.tactics();
#ifdef KILN_TENSORRT_10
    V3Plugin const* const newer = V3Plugin::from(instance);
    if (char const* const id = newer != nullptr ? newer->timingCacheId() : nullptr) {
        stored.timingCacheId = id;
    }
#endif
    instance.terminate();
    return stored;
}

#ifdef KILN_TENSORRT_10
/// `tensors` has the first combination that the plugin supports with `floats`, and gets the fastest. Gives its mark.
std::string takeFastest(IPluginV2& instance, Node node, PluginSignature const& call, Environment environment,
                        StoreRequest const& request, std::vector<DataType> floats, PluginTensors& tensors) {
    std::string const precision = environment.setting("precision");
    if (node.info()->hasPrecision) {
        floats.clear();
    } else if (precision == "bf16" && !floats.empty()) {
        floats.push_back(DataType::kBF16);
    } else if (precision == "int8" && request.ranges == nullptr) {
        // Only a plugin that is calibrated in its linear form gets INT8 later.
        V2Plugin const plugin(instance, node.inputCount());
        PluginTensors quantized = tensors;
        plugin.negotiate(quantized, {DataType::kINT8, DataType::kFLOAT});
        showInputTypes(plugin, call, node);
        if (std::ranges::count(descsOf(quantized), DataType::kINT8, &PluginTensorDesc::type) >
            std::ranges::count(descsOf(tensors), DataType::kINT8, &PluginTensorDesc::type)) {
            return "";
        }
    }
    std::vector<PluginTensors> combinations;
    for (PluginTensors& combination : combinationsOf(instance, call, node.inputCount(), tensors, floats)) {
        if (request.ranges == nullptr || takeScales(node, call, *request.ranges, combination)) {
            combinations.push_back(std::move(combination));
        }
    }
    if (combinations.size() == 1 || !canBeTimed(instance, request.creators, environment)) {
        return "";
    }
    auto const configure = [&](size_t index) {
        PluginPtr const clone = cloneOf(instance);
        showInputTypes(V2Plugin(*clone, node.inputCount()), call, node);
        return configured(*clone, node, call, combinations[index], request);
    };
    auto const winner = request.tuner->choose({node, call, request, environment, combinations, configure});
    tensors = combinations[winner.index];
    return winner.mark;
}
#endif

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

Values addStoredPlugin(Graph const& graph, std::string const& op, StoredPlugin const& stored,
                       PluginSignature const& call, Values inputs) {
    auto const rescaled = [&](auto schema, Value value, size_t index) {
        return isScaled(call, index, stored.dataType(index))
                   ? graph.add(schema, {value, graph.scalar(stored.scales[index], Type::kFloat32),
                                        graph.scalar(0, Type::kInt8)})
                   : value;
    };
    for (size_t index = 0; index < inputs.size(); ++index) {
        Value const value = rescaled(ops::Quantize(), inputs[index], index);
        inputs[index] = pack(graph, ops::cast(graph, value, stored.type(index)), stored.format(index));
        if (stored.coding(index) != Coding::kPlain) {
            inputs[index] = encode(graph, inputs[index], stored.coding(index), stored.bytesShape(index));
        }
    }
    std::vector<OwnedAttribute> const owned = writeAttributes(stored);
    std::vector<Attribute> attributes(owned.size());
    std::ranges::transform(owned, attributes.begin(), &OwnedAttribute::view);
    Values outputs = graph.addNode(op, attributes, inputs).outputs();
    for (size_t output = 0, index = inputs.size(); index < call.size(); ++output, ++index) {
        TensorFormat const format = stored.format(index);
        Value packed = outputs[output];
        if (stored.coding(index) != Coding::kPlain) {
            packed = decode(graph, packed, stored.coding(index), packedShape(format, call.shape(index)));
        }
        Value const value = unpack(graph, packed, format, channelsOf(format, call.shape(index)));
        outputs[output] = ops::cast(graph, rescaled(ops::Dequantize(), value, index), call.type(index));
    }
    return outputs;
}

bool storePlugin(Node node, Graph const& graph, Environment environment, IPluginV2& instance,
                 PluginSignature const& call, StoreRequest const& request) {
    bool const prefersHalf = node.info()->hasPrecision ? node.info()->precision == Type::kFloat16
                                                       : environment.setting("precision") == "fp16";
    V2Plugin const plugin(instance, node.inputCount());
    PluginTensors tensors;
    for (size_t index = 0; index < call.size(); ++index) {
        tensors.push_back(plugin.describe(call.shape(index), call.dataType(index), TensorFormat::kLINEAR));
    }
    bool const hasHalfInput = std::ranges::count(showInputTypes(plugin, call, node), DataType::kHALF) > 0;
    using Types = std::vector<DataType>;
    Types const floats = request.ranges != nullptr      ? Types{DataType::kINT8, DataType::kFLOAT}
                         : hasHalfInput && kIsVersion10 ? Types{}
                         : prefersHalf                  ? Types{DataType::kHALF, DataType::kFLOAT}
                                                        : Types{DataType::kFLOAT};
    if (request.ranges != nullptr && !plugin.seesScales()) {
        return false;
    }
    plugin.negotiate(tensors, floats);
    if (request.ranges != nullptr && !takeScales(node, call, *request.ranges, tensors)) {
        return false;
    }
    std::string combination;
#ifdef KILN_TENSORRT_10
    if (request.tuner != nullptr && request.tuner->hasChoice() && V3Plugin::from(instance) != nullptr) {
        combination = takeFastest(instance, node, call, environment, request, floats, tensors);
    }
#endif
    StoredPlugin stored = configured(instance, node, call, tensors, request);
    stored.combination = combination;
    if (stored.tactics.size() > 1 && !canBeTimed(instance, request.creators, environment)) {
        stored.tactics.resize(1);
    }
    Values const outputs = addStoredPlugin(graph, request.storedOp, stored, call, node.inputs());
    for (size_t output = 0; output < outputs.size(); ++output) {
        graph.replace(node.output(output), outputs[output]);
    }
    return true;
}

} // namespace kiln::api
